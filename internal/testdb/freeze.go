package testdb

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// Freeze stops a private server's processes with SIGSTOP, until thaw is called or the test ends.
func (s *Server) Freeze(t testing.TB) (thaw func()) {
	t.Helper()
	check(t, s.process.Signal(syscall.SIGSTOP))
	frozen := append(childrenOf(s.process.Pid), s.process.Pid)
	signalAll := func(signal syscall.Signal) {
		for _, pid := range frozen {
			_ = syscall.Kill(pid, signal) // A session may have just ended.
		}
	}
	signalAll(syscall.SIGSTOP)
	thaw = sync.OnceFunc(func() { signalAll(syscall.SIGCONT) })
	t.Cleanup(thaw)
	return thaw
}

// childrenOf is needed because PostgreSQL gives each of its processes a group of its own.
func childrenOf(parent int) (children []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, path := range paths {
		var pid int
		if status, _ := os.ReadFile(path); strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", parent)) {
			if _, err := fmt.Sscanf(path, "/proc/%d/status", &pid); err == nil {
				children = append(children, pid)
			}
		}
	}
	return children
}
