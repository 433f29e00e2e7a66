package staged

import (
	"context"
	"iter"
	"time"

	"tailrace/change"
)

// A slice of a load ends at the first of these limits. Between two slices the
// session is given back, so that a target with one writer goes on streaming.
const (
	sliceTime        = time.Second
	sliceRejectBytes = 4 << 20
)

// Filler copies rows into a shadow table.
type Filler struct {
	Target *Target
	Layout *Layout
	Screen *Screen
	// Replaces says that the table has its key, and may already hold some of the rows.
	Replaces bool
	// SliceRows, unless 0, ends a slice sooner.
	SliceRows int
	// Copied is told after each slice how many rows it had. It may block.
	Copied func(rows int) error
}

// Fill appends all that read passes on.
func (f *Filler) Fill(ctx context.Context, read change.RowReader) error {
	var readErr error
	next, stop := iter.Pull(func(yield func(change.Rows) bool) {
		readErr = read(func(rows change.Rows) error {
			if !yield(rows) {
				return context.Canceled
			}
			return nil
		})
	})
	defer stop()
	for chunk, more := next(); more; {
		count := 0
		err := f.writeSlice(ctx, func(emit func(change.Rows) error) error {
			for began := time.Now(); more && f.hasRoom(began, count); chunk, more = next() {
				count += chunk.Count()
				screened, err := f.Screen.Pass(chunk, 0, true)
				if err == nil {
					err = emit(screened)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
		if err == nil {
			err = f.Copied(count)
		}
		if err != nil {
			return err
		}
	}
	return readErr
}

func (f *Filler) hasRoom(began time.Time, rows int) bool {
	if f.Replaces && rows > 0 {
		return false // Such a slice is held in memory.
	}
	return time.Since(began) < sliceTime && f.Screen.Pending() < sliceRejectBytes && (f.SliceRows == 0 || rows < f.SliceRows)
}

func (f *Filler) writeSlice(ctx context.Context, rows change.RowReader) error {
	session, err := f.Target.Begin(ctx)
	if err != nil {
		return err
	}
	defer session.Release()
	if f.Replaces {
		if rows, err = f.makeRoom(ctx, session, rows); err != nil {
			return err
		}
	}
	if err := session.Append(ctx, &f.Layout.Table, rows); err != nil {
		return err
	}
	if err := f.Screen.Flush(ctx, session); err != nil {
		return err
	}
	return session.Commit(ctx)
}

// makeRoom deletes the rows that have the identities of these, and returns these again.
func (f *Filler) makeRoom(ctx context.Context, session *Session, read change.RowReader) (change.RowReader, error) {
	var rows, keys change.Rows
	var cells []change.Cell
	err := read(func(chunk change.Rows) error {
		rows = append(rows, chunk...)
		for row := range chunk.All() {
			cells = row.Cells(cells)
			keys = change.AppendPicked(keys, cells, f.Screen.source.Identity)
		}
		return nil
	})
	if err == nil && len(keys) > 0 {
		err = f.Target.Writer(f.Screen.source, f.Layout).deleteKeys(ctx, session, keys, nil)
	}
	return rows.Reader(), err
}

// Remove deletes the rows that have these identities, as far as they exist.
func (f *Filler) Remove(ctx context.Context, identities change.Rows) error {
	session, err := f.Target.Begin(ctx)
	if err != nil {
		return err
	}
	defer session.Release()
	if err := f.Target.Writer(f.Screen.source, f.Layout).deleteKeys(ctx, session, identities, nil); err != nil {
		return err
	}
	return session.Commit(ctx)
}

// BuildIndexes gives a filled shadow its key and indexes.
func (t *Target) BuildIndexes(ctx context.Context, layout *Layout) error {
	session, err := t.Open(ctx)
	if err != nil {
		return err
	}
	defer session.Release()
	return session.Index(ctx, &layout.Table)
}
