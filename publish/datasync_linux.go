package publish

import (
	"errors"
	"os"
	"syscall"
)

func (f diskFile) SyncData() error {
	for {
		if err := syscall.Fdatasync(int(f.Fd())); !errors.Is(err, syscall.EINTR) {
			return os.NewSyscallError("fdatasync", err)
		}
	}
}
