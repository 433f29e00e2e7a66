package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tailrace/change"
	"tailrace/config"
	"tailrace/internal/status"
)

// resting stands in for a subscriber that does not run, and keeps the log for it.
type resting struct {
	passive
	pipeline *pipeline
	config   *config.Subscriber
	backlog
}

func (p *pipeline) newResting(cfg *config.Subscriber) *resting {
	p.follow(cfg, notReading)
	return &resting{pipeline: p, config: cfg}
}

func (r *resting) settle(context.Context) error {
	if r.pipeline.idle.Load() {
		return nil // The source says why.
	}
	return pausedError("subscriber", r.config.Name)
}

func (p *pipeline) refusal() error {
	if p.superseded() {
		return errors.New(supersededReason)
	}
	return pausedError("source", p.config.Name)
}

func pausedError(kind, name string) error {
	return fmt.Errorf("%s is paused, and was left out: `tailrace resume %s` ends that", title(kind, name), name)
}

// report keeps what the subscriber last said of itself, in this run or the one before.
func (r *resting) report(head change.Checkpoint) {
	p := r.pipeline
	if p.captureOnly {
		return
	}
	var offset change.Offset
	p.Board.Subscriber(r.config.Name, func(entry *status.Subscriber) {
		if entry.Source == "" {
			earlier := p.supervisor.earlier.Subscribers
			if at := slices.IndexFunc(earlier, func(s status.Subscriber) bool { return s.Name == entry.Name }); at >= 0 {
				*entry = earlier[at]
			}
			entry.Source, entry.Tables = r.config.Source, append([]status.Table{}, entry.Tables...)
		}
		entry.State, entry.LastError, offset = status.Paused, "", entry.Offset
	})
	oldest := r.oldestUnread(p, offset, head)
	p.Board.Subscriber(r.config.Name, func(entry *status.Subscriber) { entry.Oldest = oldest })
}
