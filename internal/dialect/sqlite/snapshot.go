package sqlite

import (
	"context"
	"errors"
	"fmt"
	"sync"

	codes "modernc.org/sqlite/lib"
	direct "zombiezen.com/go/sqlite"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/dialect"
)

const snapshotChunkSize = 256 << 10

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

// SelectAll selects a table's columns.
func SelectAll(table *change.Table) string {
	return "SELECT " + dialect.Join(table.Columns, ", ", func(_ int, c change.Column) string { return Quote(c.Name) }) + " FROM " + Quote(table.Name)
}

// Split returns one part, since SQLite cannot share a view among connections.
func (s *Snapshot) Split(ctx context.Context, table *change.Table) ([]capture.Part, error) {
	part := capture.Part{Read: func(ctx context.Context, emit func(change.Rows) error) error {
		return s.use(ctx, table, func() error { return s.read(table, emit) })
	}}
	err := s.use(ctx, table, func() (err error) {
		part.EstimatedRows, err = s.Conn.Int("SELECT count(*) FROM " + Quote(table.Name))
		return err
	})
	return []capture.Part{part}, err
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

func (s *Snapshot) read(table *change.Table, emit func(change.Rows) error) error {
	var chunk change.Rows
	err := s.Conn.Each(SelectAll(table), func(row *direct.Stmt) (err error) {
		if chunk, err = AppendRow(chunk, table.Columns, row, 0); err == nil && len(chunk) >= snapshotChunkSize {
			chunk, err = chunk[:0], emit(chunk)
		}
		return err
	})
	if err != nil || len(chunk) == 0 {
		return err
	}
	return emit(chunk)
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
