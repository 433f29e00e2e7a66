package daemon

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"strings"

	"tailrace/publish/kafka"
	"tailrace/subscribe"
)

// Kafka and ClickHouse take the events of a stale daemon too. So a tenure confirms its lease before and after each batch.
// If the lease ended in between, some of the batch may have landed after newer events. The daemon then leaves a note
// with the progress that it last stored, and its successor sends everything again from there.

var errRewound = errors.New("a stale daemon may have sent events late")

// fence implements [events.Fence].
type fence struct{ *tenure }

func (f fence) Begin(ctx context.Context) error {
	err := f.lease.Confirm(ctx)
	if err == nil {
		f.sending.Store(true)
	}
	return err
}

func (f fence) End(ctx context.Context) error {
	err := f.lease.Confirm(ctx)
	if err == nil {
		f.sending.Store(false)
	}
	return err
}

func (p *post) rewindPrefix() string { return "rewind/" + string(unitOf(p.subscriber)) + "/" }

func (p *post) leaveRewind(ctx context.Context, log *kafka.Log) error {
	if len(p.rewind) == 0 {
		return nil
	} else if err := log.Note(ctx, p.rewindPrefix()+rand.Text(), p.rewind); err != nil {
		return err
	}
	p.rewind = nil
	return nil
}

func (t *tenure) rewinds() map[string][]byte {
	notes := t.log.Notes()
	for name := range notes {
		if !strings.HasPrefix(name, t.rewindPrefix()) {
			delete(notes, name)
		}
	}
	return notes
}

// followRewinds moves the stored progress back to the earliest of the notes.
func (t *tenure) followRewinds(ctx context.Context) error {
	for name, content := range t.rewinds() {
		var back, current subscribe.Progress
		err := errors.Join(json.Unmarshal(content, &back), json.Unmarshal(t.log.Value(unitOf(t.subscriber), progressValue), &current))
		if err == nil && (back.Log != current.Log || back.Offset <= current.Offset) {
			t.logger().Warn("sending events again, since a stale daemon may have sent some late", "from", back.Offset)
			if err := t.lease.Put(ctx, progressValue, content); err != nil {
				return err
			}
		}
		if err := t.log.Note(ctx, name, nil); err != nil {
			return err
		}
	}
	return nil
}
