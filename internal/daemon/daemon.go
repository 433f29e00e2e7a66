// Package daemon wires a config's sources, logs, appliers and loaders together and keeps them running.
package daemon

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"sync"

	"golang.org/x/sync/errgroup"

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
	// Beside, if set, runs for as long as Run does. Its error ends that.
	Beside func(context.Context) error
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
func (d *Daemon) Run(ctx context.Context) error {
	return d.operate(ctx, mode{}, func(ctx context.Context, pipelines []*pipeline) error {
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return d.serveControl(ctx, pipelines) })
		if d.Beside != nil {
			group.Go(func() error { return d.Beside(ctx) })
		}
		return group.Wait()
	})
}

// Once returns when all that the sources committed before the call is in the targets.
func (d *Daemon) Once(ctx context.Context) error {
	return d.operate(ctx, mode{finite: true}, settle)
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
	stopProfile, err := StartProfile()
	if err != nil {
		return err
	}
	defer stopProfile()
	release, err := d.Board.Claim(d.Config.StateDir)
	if err != nil {
		return err
	}
	defer release()
	var pipelines []*pipeline
	defer func() {
		for _, p := range pipelines {
			p.close()
		}
	}()
	for i := range d.Config.Sources {
		p, err := d.openPipeline(ctx, &d.Config.Sources[i], m)
		if err != nil {
			return err
		}
		pipelines = append(pipelines, p)
	}
	if err := checkSharedTargets(ctx, pipelines); err != nil {
		return err
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	group, running := errgroup.WithContext(running)
	for _, p := range pipelines {
		p.start(running, group)
	}
	var outcome error
	group.Go(func() error {
		defer stop()
		outcome = work(running, pipelines)
		return nil
	})
	if err := group.Wait(); err != nil {
		return err
	}
	return outcome
}

func settle(ctx context.Context, pipelines []*pipeline) error {
	return each(allSettlers(pipelines), func(s settler) error { return s.settle(ctx) })
}

func allSubscribers(pipelines []*pipeline) (all []*subscriber) {
	for _, p := range pipelines {
		all = append(all, p.subscribers...)
	}
	return all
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
