package kafka

import (
	"context"
	"fmt"

	"tailrace/change"
	"tailrace/internal/fault"
	"tailrace/publish"
)

// outgoing is a piece of an entry, and the Commit after which that entry ends, if it does.
type outgoing struct {
	message
	last *change.Checkpoint
}

// send keeps one request in flight, so that a retry can repeat pieces but leave no hole.
func (w *Writer) send() error {
	// expected is the offset of the next piece if nobody else writes, and entry the place of the entry that it is in.
	expected, entry := w.epoch+1, place{At: w.epoch + 1, Epoch: w.epoch}
	var waiting []outgoing
	for {
		if len(waiting) == 0 {
			select {
			case first := <-w.queue:
				waiting = append(waiting, first)
			case <-w.alive.Done():
				return nil
			}
		}
		var batch []message
		for size := 0; len(batch) < len(waiting) || len(w.queue) > 0; {
			if len(batch) == len(waiting) {
				waiting = append(waiting, <-w.queue)
			}
			next := waiting[len(batch)].message
			if size += next.size(); size > w.log.records.limit {
				break
			}
			batch = append(batch, next)
		}
		first, err := w.log.records.produce(w.alive, batch...)
		if err != nil {
			return err
		}
		fault.Reach(fault.LogWritten)
		if err := w.checkForClaim(expected, first); err != nil {
			return err
		}
		w.update(func() {
			for i, piece := range waiting[:len(batch)] {
				entry = w.confirm(piece, entry, first+int64(i))
			}
		})
		fault.Reach(fault.LogSynced)
		clear(waiting[:len(batch)])
		waiting, expected = waiting[len(batch):], first+int64(len(batch))
	}
}

// confirm notes a piece of the entry at a place, and returns the place of the entry that the next piece is in.
func (w *Writer) confirm(piece outgoing, entry place, at int64) place {
	if w.confirmed++; piece.kind == records {
		w.sent += int64(len(piece.body))
	}
	if piece.continued {
		return entry
	}
	next := place{At: at + 1, Epoch: w.epoch, Sequence: w.confirmed}
	if piece.kind == checkpoint {
		w.index.add(segment{Offset: piece.last.Offset, Place: entry, Before: w.sent})
		w.unstored = true
	}
	if piece.last != nil {
		w.head = tip{*piece.last, next}
	}
	return next
}

// checkForClaim reads what came between two of this writer's requests.
func (w *Writer) checkForClaim(from, until int64) error {
	if until < from {
		return fmt.Errorf("%w: topic %s has lost records that it had acknowledged", publish.ErrDamaged, w.log.records.Topic)
	}
	for from < until {
		got, err := w.log.records.fetch(w.alive, from)
		if err != nil {
			return err
		}
		for _, m := range got.messages {
			if m.kind == claim && m.at < until {
				return ErrFenced
			}
		}
		from = got.Next
	}
	return nil
}

// Bookmark is the head of the log at one time.
type Bookmark struct {
	log *Log
	id  string
	tip
}

// Bookmark marks the head.
func (w *Writer) Bookmark() Bookmark {
	w.Lock()
	defer w.Unlock()
	return Bookmark{w.log, w.index.ID, w.head}
}

// LastWhere returns the offset of the last Commit in the run, from the bookmark up to a synced
// Commit at most, whose positions all satisfy holds.
func (b Bookmark) LastWhere(ctx context.Context, until change.Offset, holds func(change.Position) bool) (last change.Offset, err error) {
	e := b.log.entriesAt(b.next)
	e.id, last = b.id, b.Offset
	e.passed.Reset(b.Checkpoint)
	for held := true; held && last < until && err == nil; {
		_, err = e.play(ctx, func(record *change.Record) error {
			if record.Kind == change.Commit && last < until {
				if held = held && holds(record.Position()); held {
					last = e.passed.Offset()
				}
			}
			return nil
		})
	}
	return last, err
}
