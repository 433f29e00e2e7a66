package daemon

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"tailrace/change"
	"tailrace/config"
	"tailrace/internal/fault"
	"tailrace/internal/status"
	"tailrace/subscribe"
)

// puller keeps the log for a consumer that reads it from another process.
type puller struct {
	pipeline *pipeline
	config   *config.Subscriber
	home     subscribe.Home
	cursor   *subscribe.Cursor
	backlog
}

// backlog finds the age of what a subscriber that is not reading here has yet to take.
type backlog struct {
	// oldest is when the first transaction after the offset oldestAfter was committed.
	oldest      time.Time
	oldestAfter change.Offset
}

func (p *pipeline) newPuller(cfg *config.Subscriber) (*puller, error) {
	home := p.homeOf(cfg)
	// A consumer that has yet to pull must notice too if this log is replaced. A damaged cursor is for report to show.
	if progress, err := home.Load(); err == nil && progress.Log == "" && p.frozenIn == "" {
		if err := home.Store(subscribe.Progress{Place: subscribe.Place{Log: cmp.Or(p.id.Subscribers[cfg.Name], p.capture.Log.ID())}}); err != nil {
			return nil, err
		}
	}
	return &puller{pipeline: p, config: cfg, home: home, cursor: p.follow(cfg, notReading)}, nil
}

func (*puller) ping(context.Context) error { return nil }

func (*puller) start(context.Context, *errgroup.Group) {}

func (*puller) close() {}

func (s *puller) settle(ctx context.Context) error {
	if s.pipeline.frozenIn != "" || s.pipeline.idle.Load() {
		return nil
	}
	_, err := s.pipeline.capture.CatchUp(ctx)
	return err
}

// report also follows the stored cursor.
func (s *puller) report(head change.Checkpoint) {
	progress, err := s.home.Load()
	entry := status.Subscriber{
		Name: s.config.Name, Source: s.config.Source, State: status.Streaming,
		Offset: progress.Offset, Committed: progress.Committed, Tables: []status.Table{},
	}
	if log := s.pipeline.capture.Log; err == nil && progress.Log == log.ID() {
		err = s.cursor.Move(progress.Offset)
	}
	if err != nil {
		entry.State, entry.LastError = status.Retrying, err.Error()
	} else {
		entry.Oldest = s.oldestUnread(s.pipeline, progress.Offset, head)
	}
	s.pipeline.Board.Subscriber(entry.Name, func(shown *status.Subscriber) { *shown = entry })
}

func (s *backlog) oldestUnread(p *pipeline, after change.Offset, head change.Checkpoint) time.Time {
	if after >= head.Offset {
		return time.Time{}
	} else if s.oldest.IsZero() || s.oldestAfter != after {
		s.oldest, s.oldestAfter = head.Time, after
		if changes, err := subscribe.ReadChanges(p.capture.Log.Read, after); err == nil {
			defer changes.Close()
			if first, _ := changes.Next(); first != nil {
				s.oldest = first.Committed
			}
		}
	}
	return s.oldest
}

var catchUpCommand = command[string, struct{}]{"/v1/catch-up", func(ctx context.Context, pipelines []*pipeline, source string) (struct{}, error) {
	at := slices.IndexFunc(pipelines, func(p *pipeline) bool { return p.config.Name == source })
	if at < 0 {
		return struct{}{}, fault.Usage("the running daemon has no source %q", source)
	}
	// The caller may be the one whose cursor fills the log.
	pin := pipelines[at].cursors.Pin()
	defer pin.Close()
	return struct{}{}, pipelines[at].catchUpUnlessDown(ctx)
}}

// catchUpUnlessDown does not wait for a source that the daemon keeps failing to reach.
func (p *pipeline) catchUpUnlessDown(ctx context.Context) error {
	const patience = 5 * time.Second
	if p.idle.Load() {
		return p.refusal()
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for ctx.Err() == nil {
			select {
			case <-time.After(patience):
				if p.idle.Load() || p.supervisor.pipeline(p.config.Name) != p {
					cancel(fmt.Errorf("%s: %w", title("source", p.config.Name), errReplaced))
					return
				}
				p.Board.Source(p.config.Name, func(s *status.Source) {
					if s.State == status.Retrying {
						cancel(fmt.Errorf("%s: %s", title("source", s.Name), s.LastError))
					}
				})
			case <-ctx.Done():
			}
		}
	}()
	if _, err := p.capture.CatchUp(ctx); err != nil {
		return context.Cause(ctx)
	}
	return nil
}

// CatchUp returns when all that a source committed before the call is in its log. It writes to no target.
func (d *Daemon) CatchUp(ctx context.Context, source string) error {
	if d.Config.Source(source).InKafka() {
		return fault.Usage("a job cannot read the changes of source %s, whose log is in Kafka: pull them with `tailrace tail --subscriber NAME --once`", source)
	} else if published, _ := status.Read(d.Config.StateDir); published.Running {
		_, err := catchUpCommand.send(ctx, d.Config.StateDir, source)
		return err
	}
	narrowed, only := *d, *d.Config
	only.Sources, narrowed.Config = []config.Source{*d.Config.Source(source)}, &only
	return narrowed.operate(ctx, mode{finite: true, captureOnly: true}, func(ctx context.Context, pipelines []*pipeline) error {
		_, err := catchUpCommand.work(ctx, pipelines, source)
		return err
	})
}
