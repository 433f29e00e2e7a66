package publish

import (
	"errors"
	"os"

	"tailrace/change"
)

// bypass is the head as it was when a reader met damage. What comes before it counts as
// trimmed, and what follows is read from here, since no seek gets past a damaged frame.
type bypass struct {
	tip
	segment change.Offset
	cause   error
}

// bypassDamage also has the writer leave the segment, so that a restart finds a sound one.
func (l *Log) bypassDamage(err error) {
	if errors.Is(err, ErrDamaged) && !errors.Is(err, ErrNotRetained) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.bypass.Store(&bypass{tip: l.head, segment: l.active, cause: err})
	}
}

func (l *Log) mustLeaveSegment() bool {
	around := l.bypass.Load()
	return around != nil && around.segment == l.active
}

// enterAt moves to the end of a bypass, reading nothing that precedes it.
func (r *Reader) enterAt(around *bypass) (err error) {
	if r.file, err = os.Open(segmentPath(r.dir, around.segment)); errors.Is(err, os.ErrNotExist) {
		return notRetained(around.Offset)
	}
	r.segment, r.next = around.segment, around.end
	r.passed.Reset(around.Checkpoint)
	return err
}
