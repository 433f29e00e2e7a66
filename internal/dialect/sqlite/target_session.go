package sqlite

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tailrace/change"
	"tailrace/internal/dialect"
)

const (
	// loadSlice is how many bytes of a load are written in one turn.
	loadSlice     = 4 << 20
	rowsPerInsert = 32
	// largeRow is the size from which a row gets an INSERT of its own.
	largeRow = 32 << 10
	// cellsPerInsert keeps statements small, since hundreds are cached.
	cellsPerInsert = 512
)

// targetSession has the turn from Begin to Commit, and otherwise for one call at a time.
type targetSession struct {
	*target
	began bool
	// failed is the transaction's first error, at which SQLite may have rolled it back.
	failed error
}

func (s *targetSession) Begin(ctx context.Context) error {
	if s.began {
		return errors.New("a transaction is already open")
	}
	if err := s.takeTurn(ctx); err != nil {
		return err
	}
	s.began = true
	_, err := s.Exec(ctx, "BEGIN IMMEDIATE")
	if err != nil {
		s.Release()
	}
	return err
}

func (s *targetSession) Commit(ctx context.Context) error {
	defer s.Release()
	_, err := s.Exec(ctx, "COMMIT")
	return err
}

func (s *targetSession) Release() {
	if !s.began {
		return
	}
	if s.writer.inTransaction() && s.writer.execAll(context.Background(), "ROLLBACK") != nil {
		s.closeWriter()
	}
	s.began, s.failed = false, nil
	s.turn.Release(1)
}

// use runs work with the turn.
func (s *targetSession) use(ctx context.Context, work func() error) error {
	if s.failed != nil {
		return s.failed
	}
	if !s.began {
		if err := s.takeTurn(ctx); err != nil {
			return err
		}
		defer s.turn.Release(1)
	}
	defer s.writer.watch(ctx)()
	err := Classify(s.path, work())
	if s.began {
		s.failed = err
	}
	return err
}

// atomically runs work in the open transaction, or in one of its own.
func (s *targetSession) atomically(ctx context.Context, work func() error) error {
	if s.began {
		return s.use(ctx, work)
	}
	if err := s.Begin(ctx); err != nil {
		return err
	}
	defer s.Release()
	if err := s.use(ctx, work); err != nil {
		return err
	}
	return s.Commit(ctx)
}

var createsFromSelect = regexp.MustCompile(`^CREATE TEMPORARY TABLE (\S+) AS\s`)

func (s *targetSession) Exec(ctx context.Context, sql string) (matched int64, err error) {
	err = s.use(ctx, func() error {
		if matched, err = s.writer.exec(ctx, sql); err != nil {
			return err
		}
		// SQLite does not count the rows of CREATE TABLE AS.
		if created := createsFromSelect.FindStringSubmatch(sql); created != nil {
			count, err := s.writer.query(ctx, "SELECT count(*) FROM "+created[1], nil)
			if err == nil {
				matched, err = strconv.ParseInt(count[0][0], 10, 64)
			}
			return err
		}
		return nil
	})
	return matched, err
}

func (s *targetSession) Query(ctx context.Context, sql string) ([][]string, error) {
	return s.query(ctx, sql, nil)
}

func (s *targetSession) query(ctx context.Context, sql string, values *storedValues) (rows [][]string, err error) {
	err = s.use(ctx, func() error {
		rows, err = s.writer.query(ctx, sql, values)
		return err
	})
	return rows, err
}

func (s *targetSession) Append(ctx context.Context, table *dialect.Table, rows change.RowReader) error {
	write := func(rows change.RowReader) error {
		return s.atomically(ctx, func() error { return s.insert(ctx, table.Name.SQL(s), table.Columns, rows) })
	}
	if s.began {
		return write(rows)
	}
	return dialect.Rechunk(rows, loadSlice, func(slice change.Rows) error { return write(slice.Reader()) })
}

func (s *targetSession) insert(ctx context.Context, table string, columns []dialect.Column, rows change.RowReader) error {
	tuple := "(?" + strings.Repeat(",?", len(columns)-1) + ")"
	groupSize := max(1, min(rowsPerInsert, cellsPerInsert/len(columns)))
	one := "INSERT INTO " + table + " (" + dialect.Names(s, columns) + ") VALUES " + tuple
	many := one + strings.Repeat(","+tuple, groupSize-1)
	var (
		values storedValues
		cells  []change.Cell
		group  []change.Row
	)
	write := func(sql string, rows []change.Row) error {
		values.reset()
		for _, row := range rows {
			cells = row.Cells(cells)
			for i := range columns {
				values.add(columns[i].Type.Kind, cells[i])
			}
		}
		return s.writer.run(ctx, sql, &values, nil)
	}
	flush := func() (err error) {
		if len(group) == groupSize {
			err = write(many, group)
		} else {
			for i := 0; i < len(group) && err == nil; i++ {
				err = write(one, group[i:i+1])
			}
		}
		group = group[:0]
		return err
	}
	return rows(func(chunk change.Rows) error {
		for row := range chunk.All() {
			if group = append(group, row); len(group) == groupSize || len(row) >= largeRow {
				if err := flush(); err != nil {
					return err
				}
			}
		}
		return flush()
	})
}

// ExecStaged keeps an empty temporary table for each shape, since DDL makes SQLite prepare every statement again.
func (s *targetSession) ExecStaged(ctx context.Context, columns []dialect.Column, rows change.Rows, statement func(string) string) (matched int64, err error) {
	columns = slices.Clone(columns)
	for i, column := range columns {
		if strings.EqualFold(column.SQL, "ANY") { // Outside a STRICT table, that would turn text into numbers.
			columns[i].SQL = "BLOB"
		}
	}
	definitions := dialect.Definitions(s, columns)
	stage := "temp." + dialect.OwnName("stage", definitions)
	err = s.atomically(ctx, func() error {
		if err := s.writer.execAll(ctx, "CREATE TABLE IF NOT EXISTS "+stage+" ("+definitions+")"); err != nil {
			return err
		}
		if err := s.insert(ctx, stage, columns, rows.Reader()); err != nil {
			return err
		}
		if matched, err = s.Exec(ctx, statement(stage+" AS s")); err != nil {
			return err
		}
		return s.writer.execAll(ctx, "DELETE FROM "+stage)
	})
	return matched, err
}
