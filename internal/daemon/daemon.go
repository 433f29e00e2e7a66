// Package daemon wires a config's sources, logs, appliers and loaders together and keeps them running.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"

	"tailrace/apply/events"
	"tailrace/capture"
	"tailrace/config"
	"tailrace/internal/dialect"
	"tailrace/internal/status"
)

// Engines make sources and targets, without connecting.
type Engines struct {
	Source func(*config.Source, capture.Options) (capture.Source, error)
	Target func(*config.Subscriber, *slog.Logger) (dialect.Database, error)
	Events func(*config.Subscriber, events.Settings) (events.Target, error)
	// Evict, if set, ends the other sessions at a database that wear the context's badge.
	Evict func(context.Context, config.Endpoint) error
}

// Daemon does what a config describes.
type Daemon struct {
	Config  *config.Config
	Engines Engines
	Logger  *slog.Logger
	Board   *status.Board
	// Attended says that someone is watching, so a database that cannot be
	// reached at the start is an error rather than something to wait for.
	Attended bool
	// Only, unless empty, names the sources and subscribers to run.
	Only []string
	// Beside, if set, lists what Run does for a config beside its pipelines.
	Beside func(*config.Config) []Task
}

// mode is how pipelines are run.
type mode struct {
	// finite pipelines give up on whatever only a person can mend.
	finite bool
	// frozen pipelines see one export of their source, through a log in this directory.
	frozenIn string
	// newSource allows the targets to be refilled from another database.
	newSource bool
	// forgets names a source that starts afresh.
	forgets string
	// captureOnly pipelines fill their log and write to no target.
	captureOnly bool
}

// Run keeps the targets current until ctx ends.
func (d *Daemon) Run(ctx context.Context) error { return d.Supervisor().Run(ctx) }

// Once returns when all that the sources committed before the call is in the targets.
func (d *Daemon) Once(ctx context.Context) error {
	return d.settleAll(ctx, mode{finite: true})
}

// Load copies the sources once, and leaves nothing at them.
func (d *Daemon) Load(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "tailrace-load-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	return d.operate(ctx, mode{finite: true, frozenIn: dir}, settle)
}

// operate runs the pipelines for as long as work does.
func (d *Daemon) operate(ctx context.Context, m mode, work func(context.Context, []*pipeline) error) error {
	return d.supervisor(m).operate(ctx, work)
}

// settle counts what is paused as a failure, since it is not brought up to date.
func settle(ctx context.Context, pipelines []*pipeline) error {
	failures := []error{each(followers[follower](pipelines), func(f follower) error { return f.settle(ctx) })}
	for _, p := range pipelines {
		if p.idle.Load() {
			failures = append(failures, p.refusal())
		}
	}
	for _, s := range followers[*subscriber](pipelines) {
		for _, table := range s.paused {
			failures = append(failures, fmt.Errorf("%s is paused, and was left out: `tailrace resume %s` ends that", table, table.Name()))
		}
	}
	return errors.Join(failures...)
}

// each does work for all at once. One's failure does not end the others.
func each[Subscriber any](subscribers []Subscriber, work func(Subscriber) error) error {
	var group sync.WaitGroup
	failures := make([]error, len(subscribers))
	for i, s := range subscribers {
		group.Go(func() { failures[i] = work(s) })
	}
	group.Wait()
	return errors.Join(failures...)
}

// title names a source or subscriber in a message. The names that `sync` gives speak for themselves.
func title(kind, name string) string {
	if name == "source" || name == "target" {
		return name
	}
	return kind + " " + name
}
