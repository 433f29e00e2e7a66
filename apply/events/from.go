package events

import (
	"context"
	"time"

	"tailrace/change"
	"tailrace/internal/fault"
	"tailrace/subscribe"
)

// Start is where a subscriber that needs no load begins.
type Start struct {
	// Written is as the user gave it.
	Written string
	// Compare is positive for a transaction that is to be sent, and negative if the source has yet to reach the start.
	Compare func(change.Checkpoint) int
}

// StartAt begins with the first transaction that may have been committed at a time or after it.
func StartAt(from time.Time) *Start {
	return &Start{Written: from.Format(time.RFC3339Nano), Compare: func(commit change.Checkpoint) int {
		switch {
		case from.After(time.Now()):
			return -1
		case commit.Time.Before(from) && !commit.Time.Equal(from.Truncate(time.Second)): // MySQL gives whole seconds.
			return 0
		default:
			return 1
		}
	}}
}

// begin finds where a subscriber starts with a new target.
func (s *session) begin(ctx context.Context, isNew bool) (*subscribe.Changes, error) {
	pin := s.Cursors.Pin()
	defer pin.Close()
	head, err := s.Source.CatchUp(ctx)
	if err != nil {
		return nil, err
	} else if s.From == nil || !isNew {
		return subscribe.ReadChanges(s.Log.Read, head.Offset)
	} else if s.From.Compare(head) < 0 {
		return nil, fault.Setting("the source has not reached %s: correct `from`", s.From.Written)
	}
	start, err := s.lastBefore(head.Offset)
	if err != nil {
		return nil, err
	} else if len(start.Catalog.Tables) == 0 { // Until a table is defined, its changes may not have reached the log.
		return nil, fault.Setting("the log does not reach back to %s: make `from` later, or leave it and `snapshot` out to send all rows", s.From.Written)
	}
	return subscribe.ReadChanges(s.Log.Read, start.Offset)
}

// lastBefore returns the last commit before the first that is to be sent, or the zero checkpoint.
func (s *session) lastBefore(head change.Offset) (last change.Checkpoint, err error) {
	reader, err := s.Log.Read(s.Log.Oldest())
	if err != nil {
		return last, err
	}
	defer reader.Close()
	for record := (change.Record{Kind: change.Commit}); ; {
		if record.Kind == change.Commit {
			commit := reader.Checkpoint()
			if s.From.Compare(commit) > 0 {
				return last, nil
			} else if last = commit; commit.Offset >= head {
				return last, nil
			}
		}
		if more, err := reader.Next(&record); !more {
			return last, err
		}
	}
}
