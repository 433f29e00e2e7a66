package rig

import (
	"time"

	"github.com/prometheus/procfs"
)

// CPUSoFar is the processor time of a process that is still running.
func (p *Process) CPUSoFar() (time.Duration, error) {
	process, err := procfs.NewProc(p.cmd.Process.Pid)
	if err != nil {
		return 0, err
	}
	stat, err := process.Stat()
	return time.Duration(stat.CPUTime() * float64(time.Second)), err
}
