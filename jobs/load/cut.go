package load

import (
	"context"
	"fmt"

	"tailrace/capture"
	"tailrace/change"
)

// Cut is a snapshot and its place in the log.
type Cut struct {
	capture.Snapshot
	// Offset is that of the last Commit which the snapshot sees.
	Offset change.Offset
	// Catalog is as of just before the snapshot.
	Catalog change.Catalog
	// Unsure holds the tables whose definition changed about the time of the snapshot.
	Unsure map[change.TableID]bool
}

// maxCutAttempts is generous: a snapshot lags the stream only while a commit is becoming visible.
const maxCutAttempts = 20

// TakeCut takes a snapshot that is not before since, which the log must retain.
func TakeCut(ctx context.Context, source *capture.Capture, since change.Checkpoint) (*Cut, error) {
	for range maxCutAttempts {
		snapshot, err := source.Snapshot(ctx)
		if err != nil {
			return nil, fmt.Errorf("take a snapshot of the source: %w", err)
		}
		if !capture.Sees(snapshot, since.Offset, since.Position) {
			snapshot.Close()
			continue
		}
		cut := &Cut{Snapshot: snapshot, Offset: since.Offset, Catalog: since.Catalog, Unsure: make(map[change.TableID]bool)}
		if err := cut.locate(ctx, source); err != nil {
			snapshot.Close()
			return nil, err
		}
		return cut, nil
	}
	return nil, fmt.Errorf("the source's snapshots do not see changes that it has already sent")
}

func (c *Cut) locate(ctx context.Context, source *capture.Capture) error {
	head, err := source.CatchUp(ctx)
	if err != nil {
		return err
	}
	reader, err := source.Log.Read(c.Offset)
	if err != nil {
		return err
	}
	defer reader.Close()
	var record change.Record
	for seen := true; reader.Offset() < head.Offset; {
		if _, err := reader.Next(&record); err != nil {
			return err
		}
		switch record.Kind {
		case change.Commit:
			if seen = seen && capture.Sees(c.Snapshot, reader.Offset(), record.Position()); seen {
				c.Offset = reader.Offset()
			}
		case change.Schema, change.Drop:
			before, after := c.Catalog.Tables[record.Table], reader.Catalog().Tables[record.Table]
			if before == nil || after == nil || !after.SameShape(before) {
				c.Unsure[record.Table] = true
			}
		case change.Prune:
			// The source may report that before or after its place in the stream.
			c.Unsure[record.Table] = true
		default:
		}
	}
	return nil
}
