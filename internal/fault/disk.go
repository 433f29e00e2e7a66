package fault

import (
	"errors"
	"fmt"
	"syscall"
)

// FullDisk reports whether a write failed for want of space, and if so adds the remedy to its error.
func FullDisk(err error) (full bool, explained error) {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG) {
		return true, fmt.Errorf("%w: free space on that disk or enlarge it, but delete nothing from the state directory", err)
	}
	return false, err
}
