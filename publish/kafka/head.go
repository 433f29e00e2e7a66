package kafka

import (
	"context"

	"tailrace/change"
)

// Head reads the last segment to find the last Commit. Its error may be [ErrNoLog].
func (l *Log) Head(ctx context.Context) (head change.Checkpoint, err error) {
	found, err := l.index()
	if err != nil {
		return head, err
	}
	end, err := l.records.End(ctx)
	if err != nil {
		return head, err
	}
	e, err := l.enter(ctx, found.ID, found.Segments[len(found.Segments)-1])
	if err == nil {
		err = e.skip(ctx, func() bool { return len(e.got.messages) == 0 && e.got.Next >= end })
	}
	if err != nil {
		return head, err
	}
	return e.passed.Checkpoint(), nil
}

func (e *entries) skip(ctx context.Context, arrived func() bool) (err error) {
	for err == nil && !arrived() {
		_, err = e.play(ctx, func(*change.Record) error { return nil })
	}
	return err
}
