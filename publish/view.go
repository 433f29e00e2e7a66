package publish

import (
	"fmt"
	"os"

	"tailrace/change"
)

// View reads a log that another process may be writing. It takes no lock, changes
// nothing and holds no segment back, so a slow reader can meet [ErrNotRetained].
type View struct{ dir string }

// OpenReadOnly views the log in dir. Where there is none, its error is [os.ErrNotExist].
func OpenReadOnly(dir string) (*View, error) {
	view := &View{dir: dir}
	if _, _, err := view.Bounds(); err != nil {
		return nil, err
	}
	return view, nil
}

// Bounds returns the lowest and the highest offset that Read accepts.
func (v *View) Bounds() (oldest, head change.Offset, err error) {
	starts, err := listSegments(v.dir)
	if err != nil {
		return 0, 0, err
	}
	if len(starts) == 0 {
		return 0, 0, fmt.Errorf("no log in %s: %w", v.dir, os.ErrNotExist)
	}
	mark, err := readMark(v.dir)
	return starts[0], max(mark, starts[len(starts)-1]), err
}

// Read is as [Log.Read].
func (v *View) Read(after change.Offset) (*Reader, error) {
	r := &Reader{dir: v.dir, failed: func(error) {}, head: func() (change.Offset, error) {
		_, head, err := v.Bounds()
		return head, err
	}}
	return r.startAfter(after, nil)
}
