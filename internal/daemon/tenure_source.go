package daemon

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/config"
	"tailrace/internal/relay"
	"tailrace/publish/kafka"
	"tailrace/subscribe"
)

// sharedLogBytes is the default limit of a log whose disks cannot be measured.
const sharedLogBytes = 10 * humanize.GByte

func (t *tenure) logLimit() int64 { return cmp.Or(t.source.MaxLogBytes, sharedLogBytes) }

// openWriter gives the source's pipeline its log.
func (t *tenure) openWriter(p *pipeline) (err error) {
	if t.writer, err = t.lease.Write(t.held, t.logLimit(), p.logger); err != nil {
		return t.named(err)
	}
	writing, _ := t.writer.Within(context.Background())
	context.AfterFunc(writing, func() {
		if t.inner.running.Err() == nil {
			t.abort(context.Cause(writing))
		}
	})
	// Capture waits for the brokers without a context.
	context.AfterFunc(t.inner.running, func() { time.AfterFunc(partingTime, func() { _ = t.writer.Close() }) })
	p.log, p.capture = t.writer, capture.Into(nil, t.writer)
	return nil
}

// lend makes the pipeline's identity and snapshots available to the subscribers.
func (t *tenure) lend(p *pipeline) error {
	t.relay = relay.Server{Log: t.writer.ID(), Limits: p.limits, Hidden: t.source.Rules.Hidden,
		Take: func(ctx context.Context) (capture.Snapshot, change.Offset, error) { return t.takeSnapshot(ctx, p) }}
	known := p.id.Subscribers
	p.id.Subscribers = make(map[string]string)
	for _, subscriber := range t.subscribersOf(t.source) {
		p.id.Subscribers[subscriber.Name] = cmp.Or(known[subscriber.Name], t.writer.ID())
	}
	if err := p.storeIdentity(); err != nil {
		return err
	}
	t.nearby.set(t)
	// A log that was on this disk before would pass for a current one.
	return os.RemoveAll(sourceDir(t.Config, t.source.Name))
}

func (t *tenure) isLending() bool { return t.nearby.get(t.source.Name) == t }

func (t *tenure) takeSnapshot(ctx context.Context, p *pipeline) (capture.Snapshot, change.Offset, error) {
	pin := p.cursors.Pin()
	defer pin.Close()
	// Only a capture that is streaming can place a snapshot, and this one may have just taken over.
	if _, err := p.capture.CatchUp(ctx); err != nil {
		return nil, 0, err
	}
	before := t.writer.Bookmark()
	snapshot, err := p.capture.Snapshot(ctx)
	if err != nil || !snapshot.Contains(before.Position) {
		return snapshot, 0, err
	}
	var cut change.Offset
	head, err := p.capture.CatchUp(ctx)
	if err == nil {
		cut, err = before.LastWhere(ctx, head.Offset, snapshot.Contains)
	}
	if err != nil {
		snapshot.Close()
		return nil, 0, err
	}
	return snapshot, cut, nil
}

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
	return (&post{subscriber: e.config}).named(e.tenure.ping(ctx, e.config))
}

func (*elsewhere) start(context.Context, *errgroup.Group) {}

func (*elsewhere) settle(context.Context) error { return nil }

func (*elsewhere) close() {}

// report follows the stored cursor.
func (e *elsewhere) report(change.Checkpoint) {
	if stored := cursorOf(e.tenure.log, e.config); stored.Log == e.tenure.writer.ID() {
		_ = e.cursor.Move(stored.Offset) // A writer reports its failures by itself.
	}
}
