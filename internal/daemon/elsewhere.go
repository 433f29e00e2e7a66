package daemon

import (
	"context"
	"encoding/json"
	"time"

	"tailrace/change"
	"tailrace/config"
	"tailrace/publish/kafka"
	"tailrace/subscribe"
)

// sharedCursor is what a subscriber tells its source. It may lag, which only keeps more of the log.
type sharedCursor struct {
	Log    string        `json:"log"`
	Offset change.Offset `json:"offset"`
	Down   bool          `json:"down,omitempty"`
}

func cursorOf(log *kafka.Log, subscriber *config.Subscriber) (cursor sharedCursor) {
	_ = json.Unmarshal(log.Value(unitOf(subscriber), cursorValue), &cursor) // Without one, the whole log is kept.
	return cursor
}

// elsewhere stands in for a subscriber in its source's pipeline, and keeps the log for it.
type elsewhere struct {
	passive
	tenure *tenure
	config *config.Subscriber
	cursor *subscribe.Cursor
}

// arrivalTime is what a subscriber that starts with its source gets to claim its post.
const arrivalTime = 10 * time.Second

func (p *pipeline) newElsewhere(cfg *config.Subscriber) *elsewhere {
	t := p.supervisor.tenure
	return &elsewhere{tenure: t, config: cfg, cursor: p.follow(cfg, func() bool {
		return time.Since(t.began) > arrivalTime && (t.log.IsFree(unitOf(cfg)) || cursorOf(t.log, cfg).Down)
	})}
}

func (e *elsewhere) ping(ctx context.Context) error {
	if !e.tenure.runs(e.config.Name) || e.tenure.captureOnly || cursorOf(e.tenure.log, e.config).Log != "" {
		return nil
	}
	return named("subscriber", e.config.Name, e.tenure.ping(ctx, e.config))
}

func (*elsewhere) settle(context.Context) error { return nil }

// report follows the stored cursor.
func (e *elsewhere) report(change.Checkpoint) {
	if stored := cursorOf(e.tenure.log, e.config); stored.Log == e.tenure.writer.ID() {
		_ = e.cursor.Move(stored.Offset) // A writer reports its failures by itself.
	}
}
