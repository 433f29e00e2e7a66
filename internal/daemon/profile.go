package daemon

import (
	"fmt"
	"os"
	"runtime/pprof"
)

// StartProfile writes a CPU profile to the file that TAILRACE_CPU_PROFILE names, if it names one.
func StartProfile() (stop func(), err error) {
	path := os.Getenv("TAILRACE_CPU_PROFILE")
	if path == "" {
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
