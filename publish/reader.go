package publish

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"tailrace/change"
)

// Reader returns a log's records in order. One goroutine uses it at a time.
type Reader struct {
	dir, id string
	// head returns the offset of the last synced Commit.
	head  func() (change.Offset, error)
	limit change.Offset
	// failed is told the errors of Next.
	failed func(error)

	file    *os.File
	segment change.Offset
	next    place
	decoder frameDecoder
	frame   frameHeader
	// rest is what has not been returned of the frame.
	rest   []byte
	passed Tracker
}

// Next reads one record, which is valid until the next call. It returns false at
// the synced head, which is always just after a Commit, and can be called again.
func (r *Reader) Next(record *change.Record) (bool, error) {
	if len(r.rest) == 0 {
		if more, err := r.behindHead(); !more {
			return false, err
		}
		if err := r.loadSynced(0); err != nil {
			r.failed(err)
			return false, err
		}
	}
	err := r.take(record)
	if err != nil {
		r.failed(err)
	}
	return err == nil, err
}

// Offset is that of the last record returned.
func (r *Reader) Offset() change.Offset { return r.passed.offset }

// LogID is the [Log.ID] of the log that is read.
func (r *Reader) LogID() string { return r.id }

// Checkpoint is the state of the log at the last Commit passed.
func (r *Reader) Checkpoint() change.Checkpoint { return r.passed.Checkpoint() }

// Catalog holds the tables as they are after the last record returned.
func (r *Reader) Catalog() change.Catalog { return r.passed.Catalog() }

// Close releases the reader's file.
func (r *Reader) Close() {
	if r.file != nil {
		_ = r.file.Close() // Nothing was written.
	}
}

func (r *Reader) behindHead() (bool, error) {
	if r.passed.offset < r.limit {
		return true, nil
	}
	head, err := r.head()
	r.limit = max(r.limit, head)
	return err == nil && r.passed.offset < r.limit, err
}

func (r *Reader) take(record *change.Record) error {
	rest, err := record.Decode(r.rest)
	isCommit, wantsCommit := record.Kind == change.Commit, r.frame.flags&endsInCommit != 0
	if err == nil && (isCommit && !wantsCommit || len(rest) == 0 && (r.passed.offset+1 != r.frame.last || isCommit != wantsCommit)) {
		err = errors.New("a frame's records contradict its header")
	}
	if err == nil {
		err = r.passed.Append(record)
	}
	if err != nil {
		return r.locate(fmt.Errorf("%w: %w", ErrDamaged, err))
	}
	r.rest = rest
	return nil
}

// load reads the segment's next frame, passing over those that end before
// wanted and leave the catalog alone. It returns io.EOF at the end of the file.
func (r *Reader) load(wanted change.Offset) error {
	for {
		frame, err := r.decoder.header(r.file, r.next)
		if err != nil {
			return err
		}
		if frame.last < wanted && frame.flags&changesCatalog == 0 {
			r.next, r.passed.offset = frame.end, frame.last
			continue
		}
		if r.rest, err = r.decoder.body(r.file, frame); err != nil {
			return err
		}
		r.frame, r.next = frame, frame.end
		return nil
	}
}

// loadSynced is load for a frame that must exist, here or in the next segment.
func (r *Reader) loadSynced(wanted change.Offset) error {
	err := r.load(wanted)
	if errors.Is(err, io.EOF) && r.passed.offset > r.segment {
		if err := r.enter(r.passed.offset); err != nil {
			return err
		}
		err = r.load(wanted)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, errTorn) {
		err = fmt.Errorf("%w: %w", ErrDamaged, errTorn)
	}
	return r.locate(err)
}

func (r *Reader) locate(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("read %s after offset %d: %w", segmentPath(r.dir, r.segment), r.passed.offset, err)
}

// enter moves to the beginning of a segment.
func (r *Reader) enter(start change.Offset) error {
	path := segmentPath(r.dir, start)
	file, err := os.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		if starts, _ := listSegments(r.dir); len(starts) > 0 && starts[0] < start {
			return fmt.Errorf("%w: the records after offset %d are missing from %s", ErrDamaged, start, r.dir)
		}
		return notRetained(start)
	} else if err != nil {
		return err
	}
	about, frames, err := decodeSegmentHeader(file)
	if err == nil && (about.Start.Offset != start || r.id != "" && about.ID != r.id) {
		err = fmt.Errorf("%w: the segment belongs elsewhere", ErrDamaged)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("read %s: %w", path, err), file.Close())
	}
	r.Close()
	r.id, r.file, r.segment, r.next = about.ID, file, start, frames
	r.passed.Reset(about.Start)
	return nil
}

func notRetained(after change.Offset) error { return fmt.Errorf("%w (%d)", ErrNotRetained, after) }

// seek moves a new reader to just after a Commit.
func (r *Reader) seek(after change.Offset, around *bypass) error {
	head, err := r.head()
	if err != nil {
		return err
	}
	starts, err := listSegments(r.dir)
	if err != nil {
		return err
	}
	following, _ := slices.BinarySearch(starts, after+1)
	if after > head || following == 0 {
		return notRetained(after)
	} else if around != nil && after < around.Offset {
		return fmt.Errorf("%w: %w", notRetained(after), around.cause)
	}
	if around != nil && starts[following-1] == around.segment {
		err = r.enterAt(around)
	} else {
		err = r.enter(starts[following-1])
	}
	var record change.Record
	for err == nil && r.passed.offset < after {
		if len(r.rest) == 0 {
			err = r.loadSynced(after)
		}
		if err == nil {
			err = r.take(&record)
		}
	}
	if err == nil && r.passed.commit.Offset != after {
		return notRetained(after)
	}
	return err
}

func (r *Reader) startAfter(after change.Offset, around *bypass) (*Reader, error) {
	if err := r.seek(after, around); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}
