package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tailrace/change"
	"tailrace/internal/dialect"
)

const (
	maxStages = 64
	// maxMemoryStage is half of the session's max_heap_table_size.
	maxMemoryStage = 128 << 20
	// stageLife is how many rows an InnoDB stage serves. Temporary tables are never purged, so their scans slow down.
	stageLife = 256
	// errEngineDisabled is how a server refuses a storage engine.
	errEngineDisabled = 3161
)

var errSessionEnded = errors.New("the MySQL session has ended")

// targetSession works with autocommit off in a transaction, so that one goes on after DDL.
type targetSession struct {
	*target
	conn  *targetConn
	began bool
	// failed is the transaction's first error, at which the server may have rolled it back.
	failed error
	// spoilt keeps a connection that has seen an error out of the pool.
	spoilt bool
}

func (s *targetSession) use(ctx context.Context, work func() error) (err error) {
	if s.failed != nil {
		return s.failed
	}
	if s.conn.manual != s.began {
		if _, err = s.conn.exec(ctx, "SET autocommit = "+strconv.FormatBool(!s.began)); err == nil {
			s.conn.manual = s.began
		}
	}
	if err == nil {
		err = work()
	}
	if s.spoilt = s.spoilt || err != nil; s.began {
		s.failed = err
	}
	return err
}

// atomically runs work in the open transaction, or in one of its own.
func (s *targetSession) atomically(ctx context.Context, work func() error) error {
	if s.began || s.failed != nil {
		return s.use(ctx, work)
	}
	s.began = true
	if err := s.use(ctx, work); err != nil {
		if _, failure := s.conn.exec(ctx, "ROLLBACK"); failure == nil {
			s.began, s.failed = false, nil
		}
		return err
	}
	return s.Commit(ctx)
}

func (s *targetSession) Begin(ctx context.Context) error {
	s.began = true
	return s.use(ctx, ctx.Err)
}

func (s *targetSession) Commit(ctx context.Context) error {
	_, err := s.Exec(ctx, "COMMIT")
	s.began = s.began && err != nil
	return err
}

// Release rolls back by closing the connection, which takes its temporary tables along.
func (s *targetSession) Release() {
	switch {
	case errors.Is(s.failed, errSessionEnded):
	case s.began || s.spoilt:
		s.discard(s.conn)
	default:
		s.keepIdle(s.conn)
	}
	s.failed = errSessionEnded
}

func (s *targetSession) Exec(ctx context.Context, sql string) (matched int64, err error) {
	run := s.conn.exec
	if strings.HasPrefix(sql, "INSERT") || strings.HasPrefix(sql, "UPDATE") {
		run = s.conn.write
	}
	err = s.use(ctx, func() error {
		matched, err = run(ctx, sql)
		return err
	})
	return matched, err
}

func (s *targetSession) Query(ctx context.Context, sql string) (rows [][]string, err error) {
	err = s.use(ctx, func() error {
		rows, err = s.conn.query(ctx, sql)
		return err
	})
	return rows, err
}

func (s *targetSession) Append(ctx context.Context, table *dialect.Table, rows change.RowReader) error {
	err := dialect.Rechunk(rows, writeSlice, func(slice change.Rows) error {
		return s.atomically(ctx, func() error { return s.conn.store(ctx, table.Name.SQL(s), table.Columns, slice, false) })
	})
	if s.began && s.failed == nil {
		s.failed = err
	}
	return err
}

// ExecStaged keeps an empty temporary table for each shape.
func (s *targetSession) ExecStaged(ctx context.Context, columns []dialect.Column, rows change.Rows, statement func(string) string) (matched int64, err error) {
	count, width, engine := 0, 0, "MEMORY"
	for range rows.All() {
		count++
	}
	for _, column := range columns {
		t := parseSQLType(column.SQL)
		if width += t.width() + 8; t.large() || count*width > maxMemoryStage {
			engine = "InnoDB"
		}
	}
	definitions := targetDefinitions(nil, columns...)
	stage := dialect.OwnName("stage", engine, definitions)
	err = s.atomically(ctx, func() error {
		if err := s.createStage(ctx, stage, definitions, engine); err != nil {
			return err
		}
		served := s.conn.stages[stage] + count
		delete(s.conn.stages, stage) // It is not empty now.
		if err := s.conn.store(ctx, stage, columns, rows, true); err != nil {
			return err
		}
		sql, err := s.forceIndexes(ctx, statement(stage+" AS s"), count)
		if err != nil {
			return err
		}
		if matched, err = s.Exec(ctx, sql); err != nil {
			return err
		}
		if served > stageLife || len(s.conn.stages) >= maxStages {
			return dialect.ExecAll(ctx, s, s.DropTemporary(stage))
		}
		s.conn.stages[stage] = served
		return dialect.ExecAll(ctx, s, "DELETE FROM "+stage)
	})
	return matched, err
}

func (s *targetSession) createStage(ctx context.Context, stage, definitions, engine string) error {
	if _, exists := s.conn.stages[stage]; exists {
		return nil
	}
	if s.spoilt {
		if _, err := s.conn.exec(ctx, s.DropTemporary(stage)); err != nil {
			return err
		}
	}
	create := "CREATE TEMPORARY TABLE " + stage + " (" + definitions + ") ENGINE = "
	_, err := s.conn.exec(ctx, create+engine)
	if ErrorNumber(err) == errEngineDisabled {
		_, err = s.conn.exec(ctx, create+"InnoDB")
	}
	return err
}

// RemoveCopies deletes all copies and puts back those that stay, as rows have
// no address. A checksum with an index stands in for the hash join that not every server has.
func (s *targetSession) RemoveCopies(ctx context.Context, table *dialect.Table, rows change.Rows) (removed int64, err error) {
	const doomed = change.OwnPrefix + "_doomed"
	last, staged := len(table.Columns), dialect.StageColumns(table.Columns)
	checksum := func(alias string, columns []dialect.Column) string {
		return "CRC32(CONCAT_WS(',', " + dialect.Join(columns, ", ", func(_ int, c dialect.Column) string {
			return "CRC32(" + exactly(c, alias+Quote(c.Name)) + ")"
		}) + "))"
	}
	join := table.Name.SQL(s) + " AS t STRAIGHT_JOIN " + doomed + " AS s FORCE INDEX (checksum) ON s.checksum = " + checksum("t.", table.Columns) +
		dialect.Join(table.Columns, "", func(i int, c dialect.Column) string {
			// A collation can make different strings equal, and different floats can print alike.
			return fmt.Sprintf(" AND %[1]s <=> %[2]s AND CAST(%[1]s AS binary) <=> CAST(%[2]s AS binary)", exactly(c, "t."+Quote(c.Name)), exactly(c, "s."+staged[i].Name))
		})
	originals := slices.Collect(rows.All())
	var numbered change.Rows
	var cells []change.Cell
	for serial, row := range originals {
		cells = row.Cells(cells)
		numbered = change.AppendInt(append(numbered, row[:len(row)-len(cells[last])]...), change.Int64, int64(serial))
	}
	columns := append(slices.Clip(staged), dialect.Column{Name: "serial", Type: change.Type{Kind: change.Int64}, SQL: "bigint"})
	err = s.atomically(ctx, func() error {
		_, err := s.ExecStaged(ctx, columns, numbered, func(relation string) string {
			return "CREATE TEMPORARY TABLE " + doomed + " (KEY checksum (checksum)) AS SELECT " + checksum("s.", staged) + " AS checksum, s.* FROM " + relation
		})
		if err != nil {
			return err
		}
		repeated, err := s.Query(ctx, "SELECT s.serial, count(*) FROM "+join+" GROUP BY s.serial HAVING count(*) > 1 FOR UPDATE")
		if err != nil {
			return err
		}
		if removed, err = s.Exec(ctx, "DELETE t FROM "+join); err != nil {
			return err
		}
		err = s.Append(ctx, table, func(emit func(change.Rows) error) (err error) {
			for _, found := range repeated {
				serial, _ := strconv.Atoi(found[0])
				copies, _ := strconv.ParseInt(found[1], 10, 64)
				cells = originals[serial].Cells(cells)
				// The count at the row's end is beyond the table's columns, and is not written.
				for copies -= change.Int(cells[last].Value()); copies > 0 && err == nil; copies-- {
					err = emit(change.Rows(originals[serial]))
					removed--
				}
			}
			return err
		})
		if err != nil {
			return err
		}
		return dialect.ExecAll(ctx, s, s.DropTemporary(doomed))
	})
	return removed, err
}
