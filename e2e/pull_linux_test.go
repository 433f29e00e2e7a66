package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"tailrace/internal/fault"
	"tailrace/internal/rig"
)

var pullArgs = []string{"tail", "--subscriber", "events", "--once"}

// pullTo starts a pull with a shell's redirection, in which the files are 3 and up.
func (p *pipeline) pullTo(redirection string, files ...*os.File) *rig.Process {
	p.t.Helper()
	cmd := exec.Command("sh", append([]string{"-c", `exec "$0" "$@" ` + redirection, p.Binary}, pullArgs...)...)
	cmd.Dir, cmd.ExtraFiles = p.Dir, files
	process, err := rig.Start(cmd)
	check(p.t, err)
	p.processes = append(p.processes, process)
	return process
}

// stalledPull has begun to print more than its pipe holds.
func (p *pipeline) stalledPull() (*rig.Process, *os.File) {
	p.t.Helper()
	output, input, err := os.Pipe()
	check(p.t, err)
	p.t.Cleanup(func() { _ = output.Close() })
	process := p.pullTo(">&3", input)
	check(p.t, input.Close())
	_, err = output.Read(make([]byte, 1))
	check(p.t, err)
	return process, output
}

func (p *pipeline) requirePulled(inserts int, flags ...string) {
	p.t.Helper()
	if got := strings.Count(p.expect(0, slices.Concat(pullArgs, flags)...), `"op":"insert"`); got != inserts {
		p.t.Fatalf("the pull has %d inserts, want %d", got, inserts)
	}
}

func TestFailedPullKeepsItsCursor(t *testing.T) {
	t.Parallel()
	const rows = 20_000
	source := newShop(t, sqliteFile)
	p := newPipeline(t, source, byTrigger)
	p.Subscribe("events", "pull:")
	p.requirePulled(0)
	source.run(t, fmt.Sprintf("WITH RECURSIVE g(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM g WHERE n < %d) INSERT INTO item SELECT 3 + n, n FROM g", rows))
	requireFailure := func(process *rig.Process, words string) {
		t.Helper()
		if p.awaitExit(process) == 0 {
			t.Fatalf("%s has succeeded", process)
		}
		p.requireMention(process.Output(), words)
	}
	requireFailure(p.pullTo(">/dev/full"), "no space")
	requireFailure(p.pullTo(">&-"), "closed")

	process, output := p.stalledPull()
	p.requireMention(p.expect(1, pullArgs...), "another process is pulling")
	check(t, output.Close())
	requireFailure(process, "")

	process, _ = p.stalledPull()
	process.Kill()

	p.requirePulled(rows, "--keep")
	if code := p.awaitExit(p.pullTo(">/dev/null")); code != 0 {
		t.Fatalf("a pull that discards its changes exited with %d", code)
	}
	p.requirePulled(0)
}

func TestPullIsKilledAsItCaptures(t *testing.T) {
	forEach(t, []sourceKind{postgresLog, sqliteTrigger}, func(t *testing.T, kind sourceKind) {
		source := newShop(t, kind.flavor)
		p := newPipeline(t, source, kind.capture)
		p.Subscribe("events", "pull:")
		p.requirePulled(0)
		for _, point := range []fault.Point{fault.LogWritten, fault.LogSynced, fault.SourceToldOfLog} {
			source.run(t, sell)
			if p.survives(point, 1, pullArgs...) {
				t.Fatalf("%s is never reached", point)
			}
			p.requirePulled(1)
		}
	})
}
