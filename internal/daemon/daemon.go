package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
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
	// Captured, if set, may be called during Once, when only the subscribers have work left.
	Captured func()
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

// operate runs the pipelines for as long as work does.
func (d *Daemon) operate(ctx context.Context, m mode, work func(context.Context, []*pipeline) error) error {
	return d.supervisor(m).operate(ctx, work)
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

// named says whose an error is, unless it is nil.
func named(kind, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", title(kind, name), err)
}

func (d *Daemon) subscribersOf(source *config.Source) (found []*config.Subscriber) {
	for i := range d.Config.Subscribers {
		if d.Config.Subscribers[i].Source == source.Name {
			found = append(found, &d.Config.Subscribers[i])
		}
	}
	return found
}
