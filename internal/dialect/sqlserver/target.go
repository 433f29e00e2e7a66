package sqlserver

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
)

const maxIdleTargetConns = 8

const (
	// writeSettings override a server's defaults, and what a user's script has set.
	// Without ANSI_WARNINGS a value that is too long or too large is cut or lost.
	// The driver's bulk copy needs its count, and may cancel a query of its own, on which XACT_ABORT would roll back.
	writeSettings = "SET ANSI_WARNINGS ON; SET ANSI_PADDING ON; SET ARITHABORT ON; SET QUOTED_IDENTIFIER ON; " +
		"SET XACT_ABORT OFF; SET NOCOUNT OFF; SET ROWCOUNT 0; SET IMPLICIT_TRANSACTIONS OFF"
	// targetSettings begin each session. Resetting a connection leaves its isolation level.
	targetSettings = writeSettings + "; SET TRANSACTION ISOLATION LEVEL READ COMMITTED"
)

type target struct {
	url  func() (string, error)
	pool *sql.DB
}

// NewTarget returns the database at a sqlserver:// URL.
func NewTarget(url func() (string, error), _ *slog.Logger) dialect.Database { return newTarget(url) }

func newTarget(url func() (string, error)) *target {
	pool := Open(url)
	pool.SetMaxIdleConns(maxIdleTargetConns)
	return &target{url: url, pool: pool}
}

// Traits bars the schema "public", which is the name of a role in every database.
func (*target) Traits() dialect.Traits {
	return dialect.Traits{Schemas: true, BarredSchema: "public", FoldsCase: true, MaxName: 128}
}

func (*target) Quote(identifier string) string { return Quote(identifier) }

func (*target) UpdateJoined(table, relation, on string, set []dialect.Assignment) string {
	assignments := dialect.Join(set, ", ", func(_ int, a dialect.Assignment) string { return a.Column + " = " + a.Value })
	return "UPDATE t SET " + assignments + " FROM " + table + " AS t JOIN " + relation + " ON " + on
}

func (*target) DeleteJoined(table, relation, on string) string {
	return "DELETE t FROM " + table + " AS t JOIN " + relation + " ON " + on
}

// Equal compares lengths too, because = ignores spaces at the end of text and zeros at the end of bytes.
func (*target) Equal(column dialect.Column, a, b string) string {
	equal := a + " = " + b
	switch stored := parseStored(column); {
	case stored.isText():
		equal += " COLLATE " + exactCollation
	case !stored.isBytes():
		return equal
	}
	return equal + " AND DATALENGTH(" + a + ") = DATALENGTH(" + b + ")"
}

func (*target) AnyRow(from string) string     { return "SELECT TOP (1) 1 FROM " + from }
func (*target) DefaultSchema() string         { return "SELECT SCHEMA_NAME()" }
func (*target) Temporary(table string) string { return "#" + table }

func (t *target) CreateTemporary(table, values, from string) string {
	return "SELECT " + values + " INTO " + t.Temporary(table) + " FROM " + from
}

func (t *target) DropTemporary(table string) string {
	return "DROP TABLE IF EXISTS " + t.Temporary(table)
}

func (t *target) Acquire(ctx context.Context) (dialect.Session, error) { return t.acquire(ctx) }

// acquire passes over idle connections that the server has closed.
func (t *target) acquire(ctx context.Context) (*targetSession, error) {
	for idle := t.pool.Stats().Idle; ; idle-- {
		conn, err := t.pool.Conn(ctx)
		if err != nil {
			return nil, err
		}
		s := &targetSession{target: t, conn: conn}
		if _, err = s.Exec(ctx, targetSettings); err == nil {
			return s, nil
		}
		if s.Release(); idle == 0 {
			return nil, err
		}
	}
}

func (t *target) Close() error { return t.pool.Close() }

// snapshotAnchor is read first, because the first read fixes a snapshot's moment.
// No catalog view will do: reading one waits for the DDL of the very session that asks for the snapshot.
var snapshotAnchor = dialect.Name{Schema: change.OwnPrefix, Table: change.OwnPrefix + "_subscribers"}

type targetSnapshot struct{ session *targetSession }

func (t *target) Snapshot(ctx context.Context) (dialect.Snapshot, error) {
	s, err := t.acquire(ctx)
	if err != nil {
		return nil, err
	}
	if err = s.BeginSnapshot(ctx); err == nil {
		_, err = s.Query(ctx, t.AnyRow(snapshotAnchor.SQL(t)))
	}
	if ErrorNumber(err) == SnapshotForbidden {
		// Only the table that needs the snapshot is to stop.
		err = fault.Table("the target allows no snapshots, which comparing a table takes: there, run %s", allowSnapshotsAtTarget)
	}
	if err != nil {
		s.Release()
		return nil, err
	}
	return targetSnapshot{s}, nil
}

func (s targetSnapshot) Read(ctx context.Context, table *dialect.Table, emit func(change.Rows) error) error {
	batcher := dialect.Batcher{Size: dialect.ReadChunk, Emit: emit}
	columns, values, fields := storedColumns(table.Columns), make([]any, len(table.Columns)), make([]any, len(table.Columns))
	for i := range fields {
		fields[i] = &values[i]
	}
	list := dialect.Join(columns, ", ", func(_ int, c storedColumn) string { return c.Select(Quote(c.Name)) })
	err := Each(ctx, s.session.conn, fmt.Sprintf("SELECT %s FROM %s", list, table.Name.SQL(s.session)), fields, func() error {
		batcher.Rows = change.BeginRow(batcher.Rows, len(columns))
		for i := range columns {
			batcher.Rows = columns[i].appendRead(batcher.Rows, values[i])
		}
		return batcher.FlushIfFull()
	})
	if err != nil {
		return err
	}
	return batcher.Flush()
}

func (s targetSnapshot) Close() { s.session.Release() }
