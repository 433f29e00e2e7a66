package capture

import (
	"context"

	"tailrace/change"
)

// Remote is a capture that another process runs, and of whose log this one has a copy.
type Remote interface {
	// CatchUp is as [Capture.CatchUp], and waits for the copy too.
	CatchUp(ctx context.Context) (change.Checkpoint, error)
	Snapshot(ctx context.Context) (Snapshot, error)
}

// Placed is a further ability of a [Snapshot] that goes by the log's offsets, and not by Contains.
type Placed interface {
	Sees(commit change.Offset) bool
}

// Snapshot takes one, wherever the capture runs.
func (c *Capture) Snapshot(ctx context.Context) (Snapshot, error) {
	if c.Remote != nil {
		return c.Remote.Snapshot(ctx)
	}
	return c.Source.Snapshot(ctx)
}

// Sees reports whether a snapshot sees the Commit that has this offset and position.
func Sees(snapshot Snapshot, commit change.Offset, position change.Position) bool {
	if placed, is := snapshot.(Placed); is {
		return placed.Sees(commit)
	}
	return snapshot.Contains(position)
}
