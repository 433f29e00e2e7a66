package sqlite

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	codes "modernc.org/sqlite/lib"
	direct "zombiezen.com/go/sqlite"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/dialect"
)

// Snapshot reads tables through one connection whose view does not move, a table at a time.
type Snapshot struct {
	Path string
	// Conn belongs to the snapshot.
	Conn *Conn
	// Misfit, if set, is told of a table that needs wider kinds.
	Misfit func(table string)

	mu sync.Mutex
}

// IsUnreadable reports whether a statement needs something that only the application has,
// such as a function or a collation.
func IsUnreadable(err error) bool { return primaryCode(err) == codes.SQLITE_ERROR }

func selectAll(table *change.Table, more ...string) string {
	columns := dialect.Join(table.Columns, ", ", func(_ int, c change.Column) string { return Quote(c.Name) })
	return "SELECT " + strings.Join(append([]string{columns}, more...), ", ") + " FROM " + Quote(table.Name)
}

// Split cuts a table at values of its key's first column, so that a load can resume.
func (s *Snapshot) Split(ctx context.Context, table *change.Table) ([]capture.Part, error) {
	var ranges []string
	var rows int64
	err := s.use(ctx, table, func() (err error) {
		if rows, err = s.Conn.Int("SELECT count(*) FROM " + Quote(table.Name)); err == nil {
			ranges, err = s.Conn.ranges(table, rows)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	parts, err := s.Resplit(ctx, table, ranges)
	for i := range parts {
		parts[i].EstimatedRows = rows / int64(len(parts))
	}
	return parts, err
}

// Resplit implements [capture.Resumer].
func (s *Snapshot) Resplit(_ context.Context, table *change.Table, ranges []string) ([]capture.Part, error) {
	parts := make([]capture.Part, len(ranges))
	for i, name := range ranges {
		bounds, ok := parseRange(name)
		if !ok || len(table.Key) == 0 && name != wholeTable {
			return nil, capture.ErrTableChanged
		}
		parts[i] = capture.Part{Range: name, EstimatedRows: rowsPerRange, Read: func(ctx context.Context, emit func(change.Rows) error) error {
			return s.use(ctx, table, func() error { return s.read(table, bounds, emit) })
		}}
	}
	return parts, nil
}

// Lookup implements [capture.Resumer].
func (s *Snapshot) Lookup(ctx context.Context, table *change.Table, identities change.Rows, emit func(change.Rows) error) error {
	return s.use(ctx, table, func() error {
		finder, err := s.Conn.NewFinder(table, KeyNames(table), KeyColumns(table))
		if err != nil {
			return err
		}
		defer finder.Close()
		for key := range identities.All() {
			row, err := finder.Find(key)
			if len(row) > 0 {
				err = emit(change.Rows(row))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *Snapshot) use(ctx context.Context, table *change.Table, work func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Conn == nil {
		return errors.New("the snapshot is closed")
	}
	s.Conn.SetInterrupt(ctx.Done())
	defer s.Conn.SetInterrupt(nil)
	switch err := work(); {
	case err == nil || ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, ErrMisfit) && s.Misfit != nil:
		s.Misfit(table.Name)
		return capture.ErrTableChanged
	default:
		return Classify(s.Path, fmt.Errorf("read table %s: %w", table, err))
	}
}

func (s *Snapshot) read(table *change.Table, bounds keyRange, emit func(change.Rows) error) error {
	where, args := bounds.where(table)
	if rowid := rowidAlias(table); rowid != "" && len(args) > 0 {
		// The order of a key that is not the rowid could cost a page for each row. Only the index of such a key ends in a rowid.
		apart, err := s.Conn.Int("SELECT 1 FROM pragma_index_list(?) i, pragma_index_xinfo(i.name) c WHERE i.origin = 'pk' AND c.cid = -1", table.Name)
		if err != nil {
			return err
		} else if apart != 0 {
			where = fmt.Sprintf(" WHERE %[1]s IN (SELECT %[1]s FROM %s%s)", rowid, Quote(table.Name), where)
		}
	}
	batcher := dialect.Batcher{Size: dialect.ReadChunk, Emit: emit}
	err := s.Conn.Each(selectAll(table)+where, func(row *direct.Stmt) (err error) {
		if batcher.Rows, err = AppendRow(batcher.Rows, table.Columns, row, 0); err != nil {
			return err
		}
		return batcher.FlushIfFull()
	}, args...)
	if err != nil {
		return err
	}
	return batcher.Flush()
}

// Close ends the view.
func (s *Snapshot) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Conn != nil {
		_ = s.Conn.Close() // Nothing was written.
		s.Conn = nil
	}
}
