//go:build faults

package fault

import (
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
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

// Patience shortens a timeout to a thirtieth, but not below a second, if TAILRACE_HASTE is set.
func Patience(timeout time.Duration) time.Duration {
	if os.Getenv("TAILRACE_HASTE") == "" {
		return timeout
	}
	return max(timeout/30, time.Second)
}
