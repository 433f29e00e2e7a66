// Package triggertest holds what the tests of all trigger engines share.
package triggertest

import (
	"slices"
	"strings"
	"testing"

	"tailrace/capture"
	"tailrace/capture/sourcetest"
)

// PipelineID is in the name of each object that a [Pipeline] installs.
const PipelineID = "0123456789ab"

// Pipeline is a harness with a known id.
type Pipeline struct {
	*sourcetest.Harness
	t *testing.T
	// twin makes another harness for the same source and id.
	twin func() *sourcetest.Harness
}

// Start loads a database's tables and goes on streaming.
func Start(t *testing.T, create func(capture.Options) capture.Source, database sourcetest.Database) *Pipeline {
	t.Helper()
	p := Prepare(t, create, database)
	p.Start()
	p.Settle()
	return p
}

// Prepare does not start capture.
func Prepare(t *testing.T, create func(capture.Options) capture.Source, database sourcetest.Database) *Pipeline {
	twin := func() *sourcetest.Harness {
		h := sourcetest.NewHarness(t, create, database)
		h.Options.Pipeline = PipelineID
		return h
	}
	return &Pipeline{twin(), t, twin}
}

// ExpectStale requires that just the named tables turned stale, and that all are right afterwards.
func (p *Pipeline) ExpectStale(want ...string) {
	p.t.Helper()
	p.Settle()
	var got []string
	reloads := p.Reloads()
	for _, reload := range reloads {
		table, _, _ := strings.Cut(reload, ": ")
		got = append(got, table)
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(slices.Compact(got), want) {
		p.t.Fatalf("stale tables: got %q, want %q", reloads, want)
	}
}

// FallBehind has another log take the changes of a script, as if this one were then restored from a backup.
func (p *Pipeline) FallBehind(script string) {
	p.t.Helper()
	p.Stop()
	later := p.twin()
	later.Start()
	later.CatchUp()
	later.Run(script)
	later.CatchUp()
	later.Stop()
	p.Start()
}

// Step is a script, and the tables that it makes stale.
type Step struct {
	SQL   string
	Stale []string
}

// Keeps is a step after which no table is stale.
func Keeps(script string) Step { return Step{SQL: script} }

// Reloads is a step after which the tables are stale.
func Reloads(script string, tables ...string) Step { return Step{script, tables} }

// Play runs each script while capture is stopped, so that one poll meets all of it.
func (p *Pipeline) Play(steps ...Step) {
	p.t.Helper()
	for _, step := range steps {
		p.t.Log(step.SQL)
		p.WhileStopped(step.SQL)
		p.ExpectStale(step.Stale...)
	}
}
