package daemon

import (
	"cmp"
	"context"
	"time"

	"tailrace/change"
	"tailrace/config"
	"tailrace/internal/status"
	"tailrace/subscribe"
)

// puller keeps the log for a consumer that reads it from another process.
type puller struct {
	passive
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

// Pull has a consumer take a subscriber's changes, once the log has all that the source committed before the call.
func (d *Daemon) Pull(ctx context.Context, subscriber *config.Subscriber, take func(context.Context, *subscribe.Consumer) error) error {
	source := d.Config.Source(subscriber.Source)
	if !source.InKafka() {
		if err := d.CatchUp(ctx, source.Name); err != nil {
			return err
		} else if err := d.CheckRulesByLog(ctx, subscriber); err != nil {
			return err
		}
		consumer, err := subscribe.Open(d.Config.StateDir, source.Name, subscriber.Name)
		if err != nil {
			return err
		}
		defer consumer.Close()
		return take(ctx, consumer)
	}
	return d.visitLog(ctx, mode{finite: true, captureOnly: true}, source, true, func(ctx context.Context, v *visit) error {
		head, err := v.catchUp(ctx, true)
		if err != nil {
			return err
		}
		return v.as(ctx, subscriber, func(ctx context.Context, t *tenure) error {
			if err := t.cache.Reach(ctx, head.Offset); err != nil {
				return err
			}
			consumer, err := subscribe.OpenAt(t.cache.dir, t.home())
			if err != nil {
				return err
			}
			defer consumer.Close()
			return take(ctx, consumer)
		})
	})
}
