//go:build cgo

package duckdb

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"tailrace/change"
	"tailrace/internal/dialect"
)

const (
	defaultSchema = "main"
	stageName     = change.OwnPrefix + "_stage"
)

var errReleased = errors.New("the DuckDB session has ended")

// rewriting finds the table, without its schema, that a statement updates or deletes from.
var rewriting = regexp.MustCompile(`^\s*(?:UPDATE|DELETE\s+FROM)\s+(?:((?:"[^"]*")+|\w+)\.?)+`)

func foldedName(quoted string) string { return strings.ToLower(strings.Trim(quoted, `"`)) }

type session struct {
	*target
	hold  *hold
	conn  *conn
	began bool
	// failed is the transaction's first error, after which DuckDB's COMMIT would roll back in silence.
	failed error
	// rewritten has the tables whose rows the transaction has updated or deleted, by foldedName.
	rewritten map[string]bool
}

// use runs work on the connection, unless the transaction has failed.
func (s *session) use(work func() error) error {
	if s.failed != nil {
		return s.failed
	}
	err := work()
	if s.began {
		s.failed = err
	}
	return err
}

func (s *session) Begin(ctx context.Context) error {
	_, err := s.Exec(ctx, "BEGIN")
	if err == nil {
		s.began, s.rewritten = true, map[string]bool{}
	}
	return err
}

func (s *session) Commit(ctx context.Context) error {
	_, err := s.Exec(ctx, "COMMIT")
	if err == nil {
		s.began, s.rewritten = false, nil
	}
	return err
}

func (s *session) Release() {
	if s.conn != nil {
		s.hold.giveBack(s.conn, !s.began, false)
	}
	s.conn, s.began, s.failed = nil, false, errReleased
}

// atomically runs work in the open transaction, or in one of its own.
func (s *session) atomically(ctx context.Context, work func() error) error {
	if s.began {
		return s.use(work)
	}
	if err := s.Begin(ctx); err != nil {
		return err
	}
	err := s.use(work)
	if err == nil {
		err = s.Commit(ctx)
	}
	if err != nil && s.conn != nil {
		// After a failed COMMIT there is nothing to roll back.
		_, _ = s.conn.exec(context.WithoutCancel(ctx), "ROLLBACK")
		s.began, s.failed = false, nil
	}
	return err
}

func (s *session) Exec(ctx context.Context, sql string) (matched int64, err error) {
	err = s.use(func() error {
		matched, err = s.conn.exec(ctx, sql)
		return err
	})
	if s.began && matched > 0 {
		if found := rewriting.FindStringSubmatch(sql); found != nil {
			s.rewritten[foldedName(found[1])] = true
		}
	}
	return matched, err
}

func (s *session) Query(ctx context.Context, sql string) (rows [][]string, err error) {
	err = s.use(func() error {
		rows, err = s.conn.query(ctx, sql)
		return err
	})
	return rows, err
}

func (s *session) Append(ctx context.Context, table *dialect.Table, rows change.RowReader) error {
	mayPause := !s.began
	return s.atomically(ctx, func() error { return s.appendTo(ctx, catalog, table, rows, mayPause) })
}

func (s *session) appendTo(ctx context.Context, database string, table *dialect.Table, rows change.RowReader, mayPause bool) error {
	var a appender
	defer a.close()
	if err := a.open(s.conn, database, table); err != nil {
		return err
	}
	err := rows(func(chunk change.Rows) error {
		if mayPause && s.hold.wantsPause() {
			if err := a.flush(); err != nil {
				return err
			}
			a.close()
			if err := s.pause(ctx); err != nil {
				return err
			}
			if err := a.open(s.conn, database, table); err != nil {
				return err
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		return a.write(chunk)
	})
	if err != nil {
		return err
	}
	return a.flush()
}

// pause commits, lets readers have the file, and begins again.
func (s *session) pause(ctx context.Context) (err error) {
	if err := s.Commit(ctx); err != nil {
		return err
	}
	s.Release()
	if s.hold, s.conn, err = s.borrow(ctx, false); err != nil {
		return err
	}
	s.failed = nil
	return s.Begin(ctx)
}

func (s *session) ExecStaged(ctx context.Context, columns []dialect.Column, rows change.Rows, statement func(string) string) (matched int64, err error) {
	err = s.atomically(ctx, func() error {
		if _, err := s.Exec(ctx, "CREATE TEMPORARY TABLE "+stageName+" ("+dialect.Definitions(s, columns)+")"); err != nil {
			return err
		}
		stage := &dialect.Table{Name: dialect.Name{Table: stageName}, Columns: columns}
		if err := s.appendTo(ctx, "temp", stage, rows.Reader(), false); err != nil {
			return err
		}
		if matched, err = s.Exec(ctx, statement(stageName+" AS s")); err != nil {
			return err
		}
		return dialect.ExecAll(ctx, s, "DROP TABLE "+stageName)
	})
	return matched, err
}

func (s *session) RemoveCopies(ctx context.Context, table *dialect.Table, rows change.Rows) (int64, error) {
	hasNull := make([]bool, len(table.Columns))
	var cells []change.Cell
	for row := range rows.All() {
		cells = row.Cells(cells)
		for i := range hasNull {
			hasNull[i] = hasNull[i] || !cells[i].HasValue()
		}
	}
	equal := dialect.Join(table.Columns, " AND ", func(i int, column dialect.Column) string {
		// Only = lets the scan pass over groups of rows by their bounds.
		format := "t.%[1]s = s.c%[2]d"
		if hasNull[i] {
			format = "t.%[1]s IS NOT DISTINCT FROM s.c%[2]d"
		}
		switch column.Type.Kind {
		case change.Float32, change.Float64, change.Interval: // Only their text tells 0 from -0, and a month from 30 days.
			format = "t.%[1]s::VARCHAR IS NOT DISTINCT FROM s.c%[2]d::VARCHAR"
		}
		return fmt.Sprintf(format, s.Quote(column.Name), i)
	})
	if dialect.Position(table.Columns, "rowid") >= 0 {
		return s.removeUnaddressed(ctx, table, rows, equal)
	}
	return dialect.CopyRemover{RowID: "rowid", Equal: equal}.Remove(ctx, s.ExecStaged, s, table, rows)
}

// removeUnaddressed is for a table whose own column hides rowid. It deletes all copies and puts back those that stay.
func (s *session) removeUnaddressed(ctx context.Context, table *dialect.Table, rows change.Rows, equal string) (removed int64, err error) {
	const kept = change.OwnPrefix + "_kept"
	name, staged := table.Name.SQL(s), dialect.StageColumns(table.Columns)
	columns := append(staged[:len(staged):len(staged)], dialect.Column{Name: "copies", Type: change.Type{Kind: change.Int64}, SQL: "BIGINT"})
	identity := dialect.Join(staged, ", ", func(_ int, c dialect.Column) string { return "s." + c.Name + "::VARCHAR" })
	err = s.atomically(ctx, func() error {
		staying, err := s.ExecStaged(ctx, columns, rows, func(relation string) string {
			return "CREATE TEMPORARY TABLE " + kept + " AS SELECT t.* FROM " + name + " AS t JOIN " + relation + " ON " + equal +
				" QUALIFY row_number() OVER (PARTITION BY " + identity + ") > s.copies"
		})
		if err != nil {
			return err
		}
		if removed, err = s.ExecStaged(ctx, columns, rows, func(relation string) string { return s.DeleteJoined(name, relation, equal) }); err != nil {
			return err
		}
		removed -= staying
		return dialect.ExecAll(ctx, s, "INSERT INTO "+name+" FROM "+kept, "DROP TABLE "+kept)
	})
	return removed, err
}
