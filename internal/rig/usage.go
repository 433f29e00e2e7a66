package rig

import (
	"time"

	"github.com/prometheus/procfs"
)

// CPUSoFar is the processor time of a process that is still running.
func (p *Process) CPUSoFar() (time.Duration, error) {
	stat, err := p.stat()
	return time.Duration(stat.CPUTime() * float64(time.Second)), err
}

// RSS is the memory, in bytes, that a running process has resident now.
func (p *Process) RSS() (int, error) {
	stat, err := p.stat()
	return stat.ResidentMemory(), err
}

func (p *Process) stat() (procfs.ProcStat, error) {
	process, err := procfs.NewProc(p.cmd.Process.Pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return process.Stat()
}
