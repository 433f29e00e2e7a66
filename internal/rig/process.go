package rig

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Process is a started program whose output is kept.
type Process struct {
	cmd            *exec.Cmd
	stdout, output transcript
	done           chan struct{}
	err            error
	peakRSS        atomic.Int64
}

// Start starts any program.
func Start(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, done: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = io.MultiWriter(&p.stdout, &p.output), &p.output
	endWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		p.err = cmd.Wait()
		close(p.done)
	}()
	go p.watchMemory()
	return p, nil
}

// watchMemory samples because the figure that wait4 gives includes the parent's memory.
func (p *Process) watchMemory() {
	for p.Running() {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
		_, line, _ := strings.Cut(string(status), "VmHWM:")
		var kilobytes int64
		if _, err := fmt.Sscan(line, &kilobytes); err == nil {
			p.peakRSS.Store(kilobytes << 10)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// ID is the process's id.
func (p *Process) ID() int { return p.cmd.Process.Pid }

// Done is closed when the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Running reports whether the process has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Wait returns nil after exit 0, and otherwise an error with the end of the output.
func (p *Process) Wait() error {
	<-p.done
	if p.err == nil {
		return nil
	}
	output := p.Output()
	return fmt.Errorf("%s: %w\n%s", p, p.err, output[max(0, len(output)-2000):])
}

// ExitCode waits for the end. It is -1 if a signal caused that.
func (p *Process) ExitCode() int {
	<-p.done
	return p.cmd.ProcessState.ExitCode()
}

// Signal sends a signal unless the process has ended.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill is kill -9, and waits for the end.
func (p *Process) Kill() {
	p.Signal(os.Kill)
	<-p.done
}

// Stdout is what the process has written to standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Output is what it has written to either stream so far.
func (p *Process) Output() string { return p.output.String() }

// PeakRSS is the most memory it has held, in bytes. It is 0 except on Linux.
func (p *Process) PeakRSS() int64 { return p.peakRSS.Load() }

// CPU waits for the end and returns the processor time used.
func (p *Process) CPU() time.Duration {
	<-p.done
	return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
}

func (p *Process) String() string {
	return strings.Join(append([]string{filepath.Base(p.cmd.Path)}, p.cmd.Args[1:]...), " ")
}

type transcript struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (t *transcript) Write(text []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.buffer.Write(text)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.buffer.String()
}
