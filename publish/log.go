package publish

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gofrs/flock"

	"tailrace/change"
	"tailrace/internal/fault"
)

// tip is a Commit that ends a frame of the active segment, or that segment's start.
type tip struct {
	change.Checkpoint
	end place
}

type fullSegment struct {
	start change.Offset
	size  int64
}

// Log is the writable log. Append, Rollback, Flush, Sync, Written and Close belong
// to one goroutine at a time, the writer. Any goroutine may call the others.
type Log struct {
	settings
	dir, id string
	lock    *flock.Flock
	mark    *os.File

	// These belong to the writer.
	appended Tracker
	// pending holds records that are in no frame yet. The first `committed` bytes end in a Commit.
	pending   []byte
	committed int
	// lastAlteration is the offset of the last record that changed the catalog.
	lastAlteration change.Offset
	framed         change.Offset
	frame          []byte
	end            place
	// failure refuses all writes until Rollback.
	failure error

	// syncing is held during a sync, and by the writer to replace or cut the file.
	syncing sync.Mutex
	file    segmentFile

	// trimming keeps deletions in order.
	trimming sync.Mutex

	mu sync.Mutex
	// filed is the last Commit in the file, and head the last that has been synced.
	filed, head tip
	syncFailure error
	// advanced is closed and replaced when head moves or the log closes.
	advanced chan struct{}
	closed   bool
	full     []fullSegment
	active   change.Offset

	bypass        atomic.Pointer[bypass]
	activeSize    atomic.Int64
	wake, stopped chan struct{}
}

// ID tells this log from any other, including an earlier one in the same directory.
func (l *Log) ID() string { return l.id }

// Head is the last synced Commit.
func (l *Log) Head() change.Checkpoint {
	l.mu.Lock()
	defer l.mu.Unlock()
	head := l.head.Checkpoint
	head.Position = slices.Clone(head.Position)
	return head
}

// Wait returns once the head is past after.
func (l *Log) Wait(ctx context.Context, after change.Offset) error {
	for {
		l.mu.Lock()
		head, closed, advanced := l.head.Offset, l.closed, l.advanced
		l.mu.Unlock()
		if head > after {
			return nil
		} else if closed {
			return ErrClosed
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Read returns a reader of the records that follow after: the offset of a
// retained, synced Commit, or 0 if nothing has been trimmed.
func (l *Log) Read(after change.Offset) (*Reader, error) {
	if head, _ := l.Watch(); after > head && l.fetch != nil {
		if err := l.fetch(after); err != nil {
			return nil, err
		}
	}
	r := &Reader{dir: l.dir, id: l.id, failed: l.bypassDamage, head: func() (change.Offset, error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.head.Offset, nil
	}}
	reader, err := r.startAfter(after, l.bypass.Load())
	if l.bypassDamage(err); errors.Is(err, ErrDamaged) && after == l.bypass.Load().Offset {
		return l.Read(after)
	}
	return reader, err
}

// Trim deletes the segments that hold nothing after through.
func (l *Log) Trim(through change.Offset) error { return l.TrimTo(0, through) }

// TrimTo is Trim, but stops once the log has no more than size bytes.
func (l *Log) TrimTo(size int64, through change.Offset) error {
	l.trimming.Lock()
	defer l.trimming.Unlock()
	for {
		start, spent := l.spentSegment(through)
		if !spent || l.Size() <= size {
			return nil
		}
		if err := os.Remove(segmentPath(l.dir, start)); err != nil && !errors.Is(err, os.ErrNotExist) {
			return fmt.Errorf("trim the log: %w", err)
		}
		l.mu.Lock()
		l.full = l.full[1:]
		l.mu.Unlock()
	}
}

func (l *Log) spentSegment(through change.Offset) (start change.Offset, spent bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.full) == 0 || l.closed {
		return 0, false
	}
	end := l.active
	if len(l.full) > 1 {
		end = l.full[1].start
	}
	return l.full[0].start, end <= through
}

// Oldest is the lowest offset that Read accepts.
func (l *Log) Oldest() change.Offset {
	l.mu.Lock()
	defer l.mu.Unlock()
	oldest := l.active
	if len(l.full) > 0 {
		oldest = l.full[0].start
	}
	if around := l.bypass.Load(); around != nil {
		return max(oldest, around.Offset)
	}
	return oldest
}

// Size is the number of bytes in all segments.
func (l *Log) Size() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	size := l.activeSize.Load()
	for _, segment := range l.full {
		size += segment.size
	}
	return size
}

// SizeBehind is the number of bytes in the segments after the one that holds an offset.
func (l *Log) SizeBehind(offset change.Offset) (size int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.active <= offset {
		return 0
	}
	for _, segment := range l.full {
		if segment.start > offset {
			size += segment.size
		}
	}
	return size + l.activeSize.Load()
}

// Close drops the open transaction, syncs the rest and releases the lock.
func (l *Log) Close() error {
	if l.closed {
		return nil
	}
	err := errors.Join(l.Rollback(), l.Sync())
	l.failure = ErrClosed
	close(l.wake)
	<-l.stopped
	l.mu.Lock()
	l.closed = true
	close(l.advanced)
	l.mu.Unlock()
	return errors.Join(err, l.release())
}

func (l *Log) release() (err error) {
	if l.file != nil {
		err = l.file.Close()
	}
	if l.mark != nil {
		err = errors.Join(err, l.mark.Close())
	}
	return errors.Join(err, l.lock.Unlock())
}

func (l *Log) syncInBackground() {
	defer close(l.stopped)
	for range l.wake {
		_ = l.syncFiled() // The writer finds the error in syncFailure.
	}
}

// syncFiled moves the head to the last Commit in the file.
func (l *Log) syncFiled() error {
	l.syncing.Lock()
	defer l.syncing.Unlock()
	l.mu.Lock()
	filed, head, failure := l.filed, l.head, l.syncFailure
	l.mu.Unlock()
	if failure != nil || filed.Offset == head.Offset {
		return failure
	}
	fault.Reach(fault.LogWritten)
	if err := l.file.SyncData(); err != nil {
		// The kernel may now call pages clean that it never wrote, and a second
		// sync would succeed. Cut them off at once, lest a restart trust them.
		failure = errors.Join(fmt.Errorf("sync the log in %s: %w", l.dir, err), l.file.Truncate(head.end.at))
		l.mu.Lock()
		l.syncFailure = failure
		l.mu.Unlock()
		return failure
	}
	fault.Reach(fault.LogSynced)
	l.advance(filed)
	return nil
}

func (l *Log) advance(to tip) {
	_, _ = l.mark.WriteAt(encodeMark(to.Offset), 0) // The mark is allowed to lag.
	l.mu.Lock()
	defer l.mu.Unlock()
	l.head = to
	close(l.advanced)
	l.advanced = make(chan struct{})
}
