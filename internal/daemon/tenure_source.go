package daemon

import (
	"cmp"
	"context"
	"time"

	"github.com/dustin/go-humanize"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/relay"
	"tailrace/subscribe"
)

// sharedLogBytes is the default limit of a log whose disks cannot be measured.
const sharedLogBytes = 10 * humanize.GByte

// openSource makes the pipeline that writes the log, and offers its identity and snapshots to the subscribers.
func (t *tenure) openSource(ctx context.Context, p *pipeline) (err error) {
	limit := cmp.Or(t.source.MaxLogBytes, sharedLogBytes)
	if p.id, err = t.vetIdentity(ctx, t.log); err != nil {
		return t.named(err)
	} else if err := p.id.allows(t.source); err != nil {
		return err
	} else if err := t.openWriter(limit); err != nil {
		return t.named(err)
	}
	p.log, p.capture = t.writer, capture.Into(nil, t.writer)
	if err := p.prepareCapture(ctx, limit); err != nil {
		return err
	}
	t.relay = relay.Server{Log: t.writer.ID(), Limits: p.limits, Hidden: t.source.Rules.Hidden,
		Take: func(ctx context.Context) (capture.Snapshot, change.Offset, error) { return t.takeSnapshot(ctx, p) }}
	p.id.Subscribers = t.firstLogs(p.id.Subscribers)
	if err := p.storeIdentity(); err != nil {
		return err
	}
	t.nearby.set(t)
	return nil
}

func (t *tenure) openWriter(limit int64) (err error) {
	if t.writer, err = t.lease.Write(t.held, limit, t.logger()); err != nil {
		return err
	}
	writing, _ := t.writer.Within(context.Background())
	context.AfterFunc(writing, func() {
		if t.inner.running.Err() == nil {
			t.abort(context.Cause(writing))
		}
	})
	// Capture waits for the brokers without a context.
	context.AfterFunc(t.inner.running, func() { time.AfterFunc(partingTime, func() { _ = t.writer.Close() }) })
	return nil
}

// firstLogs lets a subscriber notice on any host that a log which was kept for it is gone, be that one on this disk.
func (t *tenure) firstLogs(known map[string]string) map[string]string {
	logs := make(map[string]string)
	for _, subscriber := range t.subscribersOf(t.source) {
		local, _ := subscribe.HomeOf(t.Config.StateDir, subscriber.Name).Load() // Its own tenure reports a damaged one.
		logs[subscriber.Name] = cmp.Or(known[subscriber.Name], local.Log, t.writer.ID())
	}
	return logs
}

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
