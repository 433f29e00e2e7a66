package triggers

import (
	"bytes"
	"context"

	"tailrace/capture"
)

// Source is a [capture.Source] over an engine's change table.
type Source struct {
	Engine
	capture.Meter
	// snapshots carries the channels on which callers of Snapshot wait.
	snapshots chan chan capture.Snapshot
}

// NewSource reads the engine's change table.
func NewSource(engine Engine) *Source {
	return &Source{Engine: engine, snapshots: make(chan chan capture.Snapshot)}
}

// Snapshot has the running Stream drain the change table in the snapshot's own transaction.
func (s *Source) Snapshot(ctx context.Context) (capture.Snapshot, error) {
	for {
		reply := make(chan capture.Snapshot, 1)
		select {
		case s.snapshots <- reply:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		select {
		case snapshot := <-reply:
			if snapshot != nil {
				return snapshot, nil
			}
		case <-ctx.Done():
			go func() {
				if unwanted := <-reply; unwanted != nil {
					unwanted.Close()
				}
			}()
			return nil, ctx.Err()
		}
	}
}

// Stream implements [capture.Source].
func (s *Source) Stream(ctx context.Context, feed *capture.Feed) error {
	at, err := decodePosition(bytes.Clone(feed.Position()))
	if err != nil {
		return err
	}
	session, err := s.Connect(ctx)
	if err != nil {
		return err
	}
	defer session.Close()
	if err := session.Identify(ctx, feed); err != nil {
		return err
	}
	r := reader{session: session, feed: feed, meter: &s.Meter, at: at, unpurged: len(at.mark) > 0, snapshots: s.snapshots}
	defer func() {
		if r.snapshot != nil {
			close(r.snapshot)
		}
	}()
	err = r.run(ctx)
	if ctx.Err() != nil {
		// What this leaves behind is purged by the next run.
		_ = r.purge(ctx, true)
	}
	return err
}
