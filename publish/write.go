package publish

import (
	"errors"
	"fmt"
	"slices"

	"tailrace/change"
)

// Append copies a record into the log. After an error, call Rollback.
func (l *Log) Append(record *change.Record) error {
	if l.failure != nil {
		return l.failure
	}
	if record.Kind < change.Insert || record.Kind > change.LastKind || record.Kind == change.Commit && len(record.New) != 8 {
		return change.ErrMalformed
	}
	if size := int64(len(record.Old)) + int64(len(record.New)); size > maxRecordSize {
		return fmt.Errorf("a change of %d bytes to table %d is too large for the log", size, record.Table)
	}
	if err := l.appended.Append(record); err != nil {
		return err
	}
	l.pending = record.AppendTo(l.pending)
	if record.Kind == change.Commit {
		l.committed = len(l.pending)
	} else if altersCatalog(record.Kind) {
		l.lastAlteration = l.appended.offset
	}
	if len(l.pending) < l.frameSize {
		return nil
	}
	if err := l.Flush(); err != nil || len(l.pending) < l.frameSize {
		return err
	}
	return l.fail(l.writeFrame(len(l.pending), 0, l.appended.offset))
}

// Written is the last Commit appended, synced or not.
func (l *Log) Written() change.Checkpoint { return l.appended.Checkpoint() }

// Flush starts syncing the committed records, and does not wait.
func (l *Log) Flush() error {
	if err := l.writeCommitted(); err != nil {
		return err
	}
	select {
	case l.wake <- struct{}{}:
	default:
	}
	return nil
}

// Sync waits until the committed records are on disk.
func (l *Log) Sync() error {
	if err := l.writeCommitted(); err != nil {
		return err
	}
	return l.fail(l.syncFiled())
}

// Rollback drops the records since the last Commit. After a failed write or sync
// it also drops the transactions that were lost, so resume from Written. If no
// call has returned that failure yet, Rollback does.
func (l *Log) Rollback() error {
	if l.closed {
		return ErrClosed
	}
	if l.failure == nil && l.end == l.filed.end {
		l.pending = l.pending[:l.committed]
		l.appended.Rollback()
		if l.failedSync() == nil {
			return nil
		}
	} else if l.failure == nil && l.writeCommitted() != nil {
		unreported := l.failure
		return errors.Join(unreported, l.Rollback())
	}
	l.syncing.Lock()
	defer l.syncing.Unlock()
	l.mu.Lock()
	var unreported error
	if l.syncFailure != nil {
		if l.failure == nil {
			unreported = l.syncFailure
		}
		l.filed, l.syncFailure = l.head, nil
	}
	l.mu.Unlock()
	if l.failure = l.rewind(l.filed); l.failure != nil {
		l.failure = fmt.Errorf("roll back the log: %w", l.failure)
	}
	return errors.Join(unreported, l.failure)
}

// rewind has the writer go on from a Commit in the active segment.
func (l *Log) rewind(to tip) error {
	l.appended.Reset(to.Checkpoint)
	l.pending, l.committed, l.framed, l.end = l.pending[:0], 0, to.Offset, to.end
	l.activeSize.Store(to.end.at)
	return l.file.Truncate(to.end.at)
}

func (l *Log) fail(err error) error {
	l.failure = err
	return err
}

func (l *Log) failedSync() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.syncFailure
}

func (l *Log) writeCommitted() error {
	if l.failure != nil {
		return l.failure
	}
	if err := l.failedSync(); err != nil || l.committed == 0 {
		return l.fail(err)
	}
	if err := l.writeFrame(l.committed, endsInCommit, l.appended.commit.Offset); err != nil {
		return l.fail(err)
	}
	l.mu.Lock()
	l.filed = tip{Checkpoint: l.Written(), end: l.end}
	l.mu.Unlock()
	return l.fail(l.rollIfFull())
}

// writeFrame moves the first size bytes of pending to the file.
func (l *Log) writeFrame(size int, flags frameFlags, last change.Offset) error {
	// A roll that failed may have left its segment behind, so the old one must not grow.
	if err := l.rollIfFull(); err != nil {
		return err
	}
	if l.lastAlteration > l.framed {
		flags |= changesCatalog
	}
	var end place
	l.frame, end = encodeFrame(l.frame, l.end, flags, last, l.pending[:size])
	if _, err := l.file.WriteAt(l.frame, l.end.at); err != nil {
		return fmt.Errorf("write the log: %w", err)
	}
	l.end, l.framed, l.committed = end, last, 0
	l.activeSize.Store(end.at)
	if rest := l.pending[size:]; cap(l.pending) > maxIdleBuffer && len(rest) < l.frameSize {
		l.pending = slices.Clone(rest)
	} else {
		l.pending = append(l.pending[:0], rest...)
	}
	return nil
}

// rollIfFull starts a new segment if the active one is full and ends in a Commit.
func (l *Log) rollIfFull() error {
	if l.end.at < l.segmentSize && !l.mustLeaveSegment() || l.end != l.filed.end || l.filed.Offset == l.active {
		return nil
	}
	if err := l.syncFiled(); err != nil {
		return err
	}
	l.syncing.Lock()
	defer l.syncing.Unlock()
	start := l.filed.Checkpoint
	frames, err := createSegment(l.dir, description{ID: l.id, Start: start})
	if err != nil {
		return fmt.Errorf("start a segment of the log: %w", err)
	}
	file, err := l.openFile(segmentPath(l.dir, start.Offset))
	if err != nil {
		return fmt.Errorf("start a segment of the log: %w", err)
	}
	l.mu.Lock()
	l.full = append(l.full, fullSegment{start: l.active, size: l.end.at})
	l.active, l.end, l.filed.end, l.head.end = start.Offset, frames, frames, frames
	l.activeSize.Store(frames.at)
	l.mu.Unlock()
	file, l.file = l.file, file
	return file.Close()
}
