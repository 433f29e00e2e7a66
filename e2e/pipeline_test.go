package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"tailrace/internal/fault"
	"tailrace/internal/oracle"
	"tailrace/internal/rig"
)

// patience is how long a test waits for anything. It bounds failures and measures nothing.
var patience, _ = time.ParseDuration(cmp.Or(os.Getenv("TAILRACE_TEST_PATIENCE"), "90s"))

// pipeline is a source, its targets, and the processes that a test has started on them.
type pipeline struct {
	*rig.Pipeline
	t         *testing.T
	source    *database
	targets   []*database
	processes []*rig.Process
	daemon    *rig.Process
	// options says how to compare the target of an engine.
	options map[string]oracle.Options
}

// newPipeline names each subscriber after its engine.
func newPipeline(t *testing.T, source *database, capture string, targets ...*database) *pipeline {
	t.Helper()
	path, err := binary()
	check(t, err)
	p := &pipeline{Pipeline: rig.NewPipeline(path, t.TempDir(), source.url, capture), t: t, source: source, options: map[string]oracle.Options{}}
	for _, target := range targets {
		p.subscribe(target)
	}
	t.Cleanup(func() {
		for _, process := range p.processes {
			process.Kill()
		}
		if output := p.output(); t.Failed() {
			t.Logf("the end of Tailrace's output:\n%s", output[max(0, len(output)-6000):])
		}
	})
	return p
}

func (p *pipeline) subscribe(target *database) {
	p.targets = append(p.targets, target)
	p.Subscribe(target.engine, target.url)
}

func (p *pipeline) spawn(args ...string) *rig.Process {
	p.t.Helper()
	if p.daemon != nil && (args[0] == "verify" || args[0] == "reload" || args[0] == "tail") {
		// Until the daemon has the state directory, these would take it themselves.
		p.eventually(func() error {
			if status, err := p.Status(); !status.Running {
				return errors.Join(err, errors.New("the daemon is not running"))
			}
			return nil
		})
	}
	process, err := p.Start(args...)
	check(p.t, err)
	p.processes = append(p.processes, process)
	return process
}

func (p *pipeline) awaitExit(process *rig.Process) int {
	p.t.Helper()
	select {
	case <-process.Done():
	case <-time.After(patience):
		p.dumpGoroutines(process)
		p.t.Fatalf("%s is still running after %s", process, patience)
	}
	return process.ExitCode()
}

// dumpGoroutines ends a process that seems stuck, and keeps its stacks in a file.
func (p *pipeline) dumpGoroutines(process *rig.Process) {
	p.t.Helper()
	process.Signal(syscall.SIGQUIT)
	<-process.Done()
	path := filepath.Join(p.t.ArtifactDir(), "stuck.txt")
	check(p.t, os.WriteFile(path, []byte(process.Output()), 0o600))
	p.t.Logf("with -artifacts, the stacks stay in %s", path)
}

// expect runs a command to its end, checks its exit code, and returns its output.
func (p *pipeline) expect(code int, args ...string) string {
	p.t.Helper()
	process := p.spawn(args...)
	if got := p.awaitExit(process); got != code {
		p.t.Fatalf("%s exited with %d, want %d", process, got, code)
	}
	return process.Output()
}

// once catches up with `run --once`, after which the targets must be right with no waiting.
func (p *pipeline) once() {
	p.t.Helper()
	p.expect(0, "run", "--once")
	check(p.t, p.compare(p.targets...))
}

func (p *pipeline) start() {
	p.t.Helper()
	p.daemon = p.spawn("run")
}

// stop is Ctrl-C.
func (p *pipeline) stop() {
	p.t.Helper()
	p.requireRunning()
	p.daemon.Signal(os.Interrupt)
	if code := p.awaitExit(p.daemon); code != 0 {
		p.t.Fatalf("the daemon exited with %d after Ctrl-C, want 0", code)
	}
	p.daemon = nil
}

func (p *pipeline) kill() {
	p.t.Helper()
	p.requireRunning()
	p.daemon.Kill()
	p.daemon = nil
}

func (p *pipeline) requireRunning() {
	p.t.Helper()
	if p.daemon != nil && !p.daemon.Running() {
		p.t.Fatalf("the daemon ended by itself with %d", p.daemon.ExitCode())
	}
}

// eventually waits until condition returns nil.
func (p *pipeline) eventually(condition func() error) {
	p.t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 20 * time.Millisecond; ; pause = min(pause*3/2, 500*time.Millisecond) {
		time.Sleep(pause)
		p.requireRunning()
		err := condition()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			status, _ := p.Status()
			p.t.Fatalf("after %s: %v\nstatus: %+v", patience, err, status)
		}
	}
}

// converge waits until the daemon has made the given targets, or else all, equal to the source.
func (p *pipeline) converge(targets ...*database) {
	p.t.Helper()
	if len(targets) == 0 {
		targets = p.targets
	}
	for _, target := range targets {
		p.eventually(func() error { return p.compare(target) })
	}
}

// awaitFlow waits until each target has more of a bank's history than the source has now.
func (p *pipeline) awaitFlow() {
	p.t.Helper()
	sofar := p.source.number(p.t, "SELECT count(*) FROM pgbench_history")
	for _, target := range p.targets {
		p.eventually(target.holds(fmt.Sprintf("SELECT CASE WHEN count(*) > %d THEN 1 ELSE 0 END FROM %s", sofar, target.name(p.source, "pgbench_history")), 1))
	}
}

func (p *pipeline) compare(targets ...*database) error {
	var differences []error
	for _, target := range targets {
		err := p.source.read(func(source *oracle.Database) error {
			return target.read(func(copied *oracle.Database) error {
				return oracle.CompareOpen(p.t.Context(), source, copied, p.options[target.engine])
			})
		})
		if err != nil {
			differences = append(differences, fmt.Errorf("target %s: %w", target.engine, err))
		}
	}
	return errors.Join(differences...)
}

// output is all that the test's processes have printed, less stack dumps and the test's name in paths.
func (p *pipeline) output() string {
	var all strings.Builder
	for _, process := range p.processes {
		printed, _, _ := strings.Cut(process.Output(), "SIGQUIT: quit")
		fmt.Fprintf(&all, "$ %s\n%s", process, printed)
	}
	return strings.ReplaceAll(all.String(), filepath.Dir(p.Dir), "$TMP")
}

var staleLine = regexp.MustCompile(`(?m)^.*\bstale\b.*$`)

// requireNoReload fails a test that came right only because a table was loaded again.
func (p *pipeline) requireNoReload() {
	p.t.Helper()
	if line := staleLine.FindString(p.output()); line != "" {
		p.t.Fatalf("a table was reloaded, though the stream had all that was needed:\n%s", line)
	}
}

var retryLine = regexp.MustCompile(`(?m)^.*trying again.*$`)

// requireNoRetry fails a test that came right only because failed work was done again.
func (p *pipeline) requireNoRetry() {
	p.t.Helper()
	if line := retryLine.FindString(p.output()); line != "" {
		p.t.Fatalf("something failed, though nothing was in its way:\n%s", line)
	}
}

func (p *pipeline) requireMention(output string, words ...string) {
	p.t.Helper()
	for _, word := range words {
		if !strings.Contains(strings.ToLower(output), strings.ToLower(word)) {
			p.t.Fatalf("the output does not mention %q", word)
		}
	}
}

// awaitTable waits until status shows a table of the first subscriber as wanted.
func (p *pipeline) awaitTable(name string, wanted func(rig.TableStatus) bool) {
	p.t.Helper()
	p.eventually(func() error {
		status, err := p.Status()
		if err != nil || len(status.Subscribers) == 0 {
			return fmt.Errorf("status shows no subscriber: %w", err)
		}
		for _, table := range status.Subscribers[0].Tables {
			if strings.TrimPrefix(table.Name, "public.") == name && wanted(table) {
				return nil
			}
		}
		return fmt.Errorf("status does not show %s as wanted", name)
	})
}

// awaitError waits until status shows a last error with these words for a source or subscriber.
func (p *pipeline) awaitError(name, words string) {
	p.t.Helper()
	p.eventually(func() error {
		status, err := p.Status()
		all := status.Sources
		for _, subscriber := range status.Subscribers {
			all = append(all, subscriber.Health)
		}
		for _, health := range all {
			if health.Name == name && health.LastError != "" && strings.Contains(health.LastError, words) {
				return nil
			}
		}
		return errors.Join(err, fmt.Errorf("status shows no error about %q for %s", words, name))
	})
}

// survives runs a command that kills itself on reaching a point for the nth time, and reports whether it ended before that.
func (p *pipeline) survives(point fault.Point, nth int, args ...string) bool {
	p.t.Helper()
	p.Env = []string{fmt.Sprintf("TAILRACE_KILL_AT=%s:%d", point, nth)}
	defer func() { p.Env = nil }()
	code := p.awaitExit(p.spawn(args...))
	if code > 0 {
		p.t.Fatalf("%v exited with %d before %s", args, code, p.Env[0])
	}
	return code == 0
}

// dieAt runs the daemon until it kills itself on reaching a point for the nth time.
func (p *pipeline) dieAt(point fault.Point, nth int) {
	p.t.Helper()
	p.t.Logf("running until %s:%d", point, nth)
	if p.survives(point, nth, "run") {
		p.t.Fatal("the daemon ended by itself")
	}
}
