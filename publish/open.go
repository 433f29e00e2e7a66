package publish

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"tailrace/change"
	"tailrace/internal/durable"
)

// A log is written in frames, and trimmed by segments, of about these sizes.
const (
	FrameSize   = 256 << 10
	SegmentSize = 32 << 20
)

// segmentFile is the segment being written. Tests make it fail.
type segmentFile interface {
	io.WriterAt
	io.Closer
	Truncate(size int64) error
	SyncData() error
}

type diskFile struct{ *os.File }

func openDiskFile(path string) (segmentFile, error) {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	return diskFile{file}, err
}

type settings struct {
	frameSize   int
	segmentSize int64
	openFile    func(path string) (segmentFile, error)
	// origin and fetch are set for a cache.
	origin description
	fetch  func(change.Offset) error
}

// Open creates the log in dir, or repairs a torn tail of the one that is there,
// and holds it against other writers until Close.
func Open(dir string) (*Log, error) {
	return open(dir, settings{frameSize: FrameSize, segmentSize: SegmentSize, openFile: openDiskFile})
}

func open(dir string, with settings) (*Log, error) {
	if err := durable.MkdirAll(dir); err != nil {
		return nil, fmt.Errorf("create the log's directory: %w", err)
	}
	lock, err := lockDir(dir)
	if err != nil {
		return nil, err
	}
	l := &Log{
		settings: with, dir: dir, lock: lock,
		advanced: make(chan struct{}), wake: make(chan struct{}, 1), stopped: make(chan struct{}),
	}
	if err := l.restore(); err != nil {
		return nil, errors.Join(err, l.release())
	}
	go l.syncInBackground()
	return l, nil
}

func (l *Log) restore() error {
	starts, err := listSegments(l.dir)
	if err != nil {
		return err
	}
	mark, err := readMark(l.dir)
	if err != nil {
		return err
	}
	if len(starts) == 0 {
		if mark > 0 {
			return fmt.Errorf("%w: the segments in %s are gone", ErrDamaged, l.dir)
		}
		l.origin.ID = cmp.Or(l.origin.ID, rand.Text())
		if _, err := createSegment(l.dir, l.origin); err != nil {
			return fmt.Errorf("create the log: %w", err)
		}
		starts = []change.Offset{l.origin.Start.Offset}
	}
	last := starts[len(starts)-1]
	if l.id, l.filed, err = lastCommit(l.dir, last); err != nil {
		return err
	}
	if l.filed.Offset < mark {
		return fmt.Errorf("%w: %s is readable up to offset %d, but had been synced up to %d",
			ErrDamaged, segmentPath(l.dir, last), l.filed.Offset, mark)
	}
	for _, start := range starts[:len(starts)-1] {
		info, err := os.Stat(segmentPath(l.dir, start))
		if err != nil {
			return err
		}
		l.full = append(l.full, fullSegment{start: start, size: info.Size()})
	}
	if l.mark, err = os.OpenFile(filepath.Join(l.dir, markName), os.O_WRONLY|os.O_CREATE, fileMode); err != nil {
		return err
	}
	file, err := l.openFile(segmentPath(l.dir, last))
	if err != nil {
		return err
	}
	l.file, l.active = file, last
	if err := errors.Join(l.rewind(l.filed), file.SyncData(), durable.Sync(l.dir)); err != nil {
		return fmt.Errorf("repair the log: %w", err)
	}
	l.advance(l.filed)
	return nil
}

// lastCommit finds the end of a segment's last whole transaction.
func lastCommit(dir string, start change.Offset) (id string, last tip, err error) {
	r := &Reader{dir: dir}
	defer r.Close()
	if err := r.enter(start); err != nil {
		return "", last, err
	}
	end := r.next
	var record change.Record
	for {
		if err := r.load(0); errors.Is(err, io.EOF) || errors.Is(err, errTorn) {
			return r.id, tip{Checkpoint: r.Checkpoint(), end: end}, nil
		} else if err != nil {
			return "", last, r.locate(err)
		}
		for more := true; more; more = len(r.rest) > 0 {
			if err := r.take(&record); err != nil {
				return "", last, err
			}
		}
		if r.frame.flags&endsInCommit != 0 {
			end = r.next
		}
	}
}

// Remove deletes the log in dir, if there is one, unless a process is writing it.
func Remove(dir string) error {
	lock, err := lockDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(dir), lock.Close())
}

func lockDir(dir string) (*flock.Flock, error) {
	lock := flock.New(filepath.Join(dir, lockName), flock.SetPermissions(fileMode))
	if locked, err := lock.TryLock(); err != nil {
		return nil, fmt.Errorf("lock the log in %s: %w", dir, err)
	} else if !locked {
		return nil, fmt.Errorf("%w (%s): stop it first", ErrLocked, dir)
	}
	return lock, nil
}
