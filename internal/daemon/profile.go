package daemon

import (
	"fmt"
	"os"
	"runtime/pprof"
	"sync/atomic"
)

// profiling makes the first profile the only one, since a job may run pipelines.
var profiling atomic.Bool

// StartProfile writes a CPU profile to the file that TAILRACE_CPU_PROFILE names, if it names one.
func StartProfile() (stop func(), err error) {
	path := os.Getenv("TAILRACE_CPU_PROFILE")
	if path == "" || profiling.Swap(true) {
		return func() {}, nil
	}
	file, err := os.Create(path)
	if err == nil {
		err = pprof.StartCPUProfile(file)
	}
	if err != nil {
		return nil, fmt.Errorf("start the CPU profile: %w", err)
	}
	return func() {
		pprof.StopCPUProfile()
		_ = file.Close() // A profile that is cut short harms nothing else.
	}, nil
}
