package sqlserver

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"tailrace/capture"
	"tailrace/internal/dialect/sqlserver"
)

const (
	// sessionSettings make Tailrace the one that gives way to the application. Under a server's
	// `user options`, marks might never commit, and an error on one table end the snapshot of all.
	sessionSettings = "SET NOCOUNT ON; SET LOCK_TIMEOUT 500; SET DEADLOCK_PRIORITY LOW; SET IMPLICIT_TRANSACTIONS OFF; SET XACT_ABORT OFF"
	beginSnapshot   = "SET TRANSACTION ISOLATION LEVEL SNAPSHOT; BEGIN TRANSACTION"
	endTransaction  = "IF @@TRANCOUNT > 0 ROLLBACK TRANSACTION; SET TRANSACTION ISOLATION LEVEL READ COMMITTED"
	// probesPerQuery keeps a statement's plan small.
	probesPerQuery = 100
)

// session is one connection. Closing it rolls back what is open.
type session struct {
	*sql.Conn
	pool *sql.DB
}

func connect(ctx context.Context, options capture.Options) (*session, error) {
	s := &session{pool: sqlserver.Open(options.URL)}
	var err error
	if s.Conn, err = s.pool.Conn(ctx); err == nil {
		err = s.exec(ctx, sessionSettings)
	}
	if err != nil {
		s.close()
		return nil, fmt.Errorf("connect to SQL Server: %w", err)
	}
	return s, nil
}

// close takes a nil session too.
func (s *session) close() {
	if s == nil {
		return
	}
	if s.Conn != nil {
		_ = s.Close()
	}
	_ = s.pool.Close()
}

func (s *session) exec(ctx context.Context, statement string) error {
	_, err := s.ExecContext(ctx, statement)
	return sqlserver.Classify(err)
}

// row scans a result of one row, and leaves the fields alone if there is none.
func (s *session) row(ctx context.Context, query string, fields []any, args ...any) error {
	return sqlserver.Each(ctx, s, query, fields, func() error { return nil }, args...)
}

// begin opens a snapshot. The server fixes it at the first read of a table, so it reads one, if one is named.
func (s *session) begin(ctx context.Context, table string) error {
	if err := s.exec(ctx, beginSnapshot); err != nil || table == "" {
		return err
	}
	return s.exec(ctx, touch(table))
}

func touch(table string) string {
	return "SELECT COUNT(*) FROM (SELECT TOP (1) 1 AS one FROM " + table + ") AS s"
}

func (s *session) end(ctx context.Context) error { return s.exec(ctx, endTransaction) }

// changed returns the tables for which a FROM clause yields any row. That costs one index seek each.
func (s *session) changed(ctx context.Context, tables []*table, from func(*table) string, args ...any) (found []*table, err error) {
	for batch := range slices.Chunk(tables, probesPerQuery) {
		probes := make([]string, len(batch))
		for i, t := range batch {
			probes[i] = fmt.Sprintf("SELECT %d WHERE EXISTS (SELECT 1 FROM %s)", i, from(t))
		}
		var i int
		note := func() error { found = append(found, batch[i]); return nil }
		if err := sqlserver.Each(ctx, s, strings.Join(probes, "\nUNION ALL "), []any{&i}, note, args...); err != nil {
			return nil, fmt.Errorf("find the tables that changed: %w", err)
		}
	}
	return found, nil
}

// isBusy reports whether a lock or concurrent DDL was in the way.
func isBusy(err error) bool {
	return slices.Contains([]int32{sqlserver.LockTimeout, sqlserver.Deadlock, sqlserver.ChangedByDDL}, sqlserver.ErrorNumber(err))
}

// isGone reports whether a statement named a table or column that no longer exists.
func isGone(err error) bool {
	number := sqlserver.ErrorNumber(err)
	return number == sqlserver.UnknownObject || number == sqlserver.UnknownColumn
}
