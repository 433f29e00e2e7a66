//go:build faults

package fault

import (
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
)

var (
	fatalPoint, fatalVisit, _ = strings.Cut(os.Getenv("TAILRACE_KILL_AT"), ":")
	visits                    atomic.Int64
)

// Reach kills the process on the Nth visit of a point if TAILRACE_KILL_AT is "point:N".
func Reach(point Point) {
	if string(point) == fatalPoint && strconv.FormatInt(visits.Add(1), 10) == fatalVisit {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
}
