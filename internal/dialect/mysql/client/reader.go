package client

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"slices"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/dialect/mysql"
	"tailrace/internal/dialect/mysql/schema"
	"tailrace/internal/fault"
)

// Reader reads tables through sessions that all see the same snapshot.
type Reader struct {
	all  []*Conn
	idle chan *Conn
	// open ends with the reader, and its cause says why.
	open context.Context
	end  context.CancelCauseFunc
	// sole says that no other snapshot can take over from this one.
	sole bool
}

// NewReader takes over one or more sessions that have run [Conn.BeginSnapshot].
func NewReader(sessions ...*Conn) *Reader {
	r := &Reader{all: sessions, idle: make(chan *Conn, len(sessions))}
	r.open, r.end = context.WithCancelCause(context.Background())
	for _, conn := range sessions {
		r.idle <- conn
	}
	return r
}

// NewExport is a [Reader] for a load with no stream, which fails for good if it loses a session.
func NewExport(url func() (string, error), sessions ...*Conn) *Reader {
	r := NewReader(sessions...)
	r.sole = true
	return r.YieldWith(url)
}

// Close ends the sessions.
func (r *Reader) Close() {
	r.end(net.ErrClosed)
	for _, conn := range r.all {
		conn.Close()
	}
}

// Split implements [capture.Snapshot].
func (r *Reader) Split(ctx context.Context, table *change.Table) (parts []capture.Part, err error) {
	err = r.withTable(ctx, table, func(conn *Conn, live *schema.Table) error {
		rows, err := conn.estimateRows(ctx, live)
		if err != nil {
			return err
		}
		ranges, err := conn.ranges(ctx, live, rows, len(r.all))
		parts = r.parts(table, live, ranges, rows)
		return err
	})
	return parts, err
}

func (r *Reader) parts(table *change.Table, live *schema.Table, ranges []keyRange, rows int64) (parts []capture.Part) {
	for _, keys := range ranges {
		name, _ := json.Marshal(keys) // Strings and numbers always marshal.
		condition := keys.condition(live)
		parts = append(parts, capture.Part{
			Range: string(name), EstimatedRows: rows / int64(max(keys.Of, 1)),
			Read: func(ctx context.Context, emit func(change.Rows) error) error {
				return r.withTable(ctx, table, func(conn *Conn, now *schema.Table) error {
					if orderOf(now) != keys.Order {
						return capture.ErrTableChanged
					}
					return conn.selectRows(ctx, table, now, condition, emit)
				})
			},
		})
	}
	return parts
}

func (c *Conn) selectRows(ctx context.Context, table *change.Table, live *schema.Table, condition string, emit func(change.Rows) error) error {
	list := dialect.Join(live.Columns, ", ", func(_ int, column schema.Column) string { return Printable(&column, mysql.Quote(column.Name)) })
	batcher := dialect.Batcher{Size: dialect.ReadChunk, Emit: emit}
	err := c.Scan(ctx, "SELECT "+list+" FROM "+Qualified(live.Name)+" WHERE "+condition, func(fields [][]byte) (err error) {
		if batcher.Rows, err = AppendRow(batcher.Rows, table.Columns, fields); err != nil {
			return fault.Table("%w", err)
		}
		return batcher.FlushIfFull()
	})
	switch {
	case err != nil:
		return err
	case batcher.Rows == nil:
		return c.checkNotTruncated(ctx)
	default:
		return batcher.Flush()
	}
}

// withTable lends a session in which the table cannot be altered. That lock is
// given up afterwards, since DDL that waits for it would block the application.
func (r *Reader) withTable(ctx context.Context, table *change.Table, use func(*Conn, *schema.Table) error) error {
	var conn *Conn
	select {
	case conn = <-r.idle:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { r.idle <- conn }()
	name := conn.Server.Name(conn.Server.Database, table.Name)
	defer conn.held.set(name, false)
	live, err := conn.lock(ctx, name, table)
	if err == nil {
		err = use(conn, live)
	}
	lost := conn.Exec(ctx, "ROLLBACK TO SAVEPOINT before_table") != nil
	if lost {
		conn.Close() // Its snapshot may have ended, so it must read no more.
	}
	switch number := mysql.ErrorNumber(err); {
	case err == nil:
		return nil
	case r.open.Err() != nil:
		err = context.Cause(r.open)
	case number == wire.ER_TABLE_DEF_CHANGED || number == wire.ER_NO_SUCH_TABLE || IsBusy(err):
		err = capture.ErrTableChanged
	}
	if lost && r.sole && ctx.Err() == nil {
		return fault.Setting("read table %s: %w: run the command again", table, err)
	}
	return fmt.Errorf("read table %s: %w", table, err)
}

func (c *Conn) lock(ctx context.Context, name schema.Name, table *change.Table) (*schema.Table, error) {
	if err := c.Exec(ctx, "SAVEPOINT before_table", "SELECT 1 FROM "+Qualified(name)+" LIMIT 0"); err != nil {
		return nil, err
	}
	c.held.set(name, true)
	live, err := c.Describe(ctx, name)
	if err != nil {
		return nil, err
	}
	if live == nil || !slices.EqualFunc(live.Columns, table.Columns, func(a schema.Column, b change.Column) bool {
		return a.Name == b.Name && a.Type() == b.Type
	}) {
		return nil, capture.ErrTableChanged
	}
	return live, nil
}

// checkNotTruncated is for a read that found no rows. MySQL 5.7 shows a table
// that was truncated after the snapshot as empty, where the others refuse to read it.
func (c *Conn) checkNotTruncated(ctx context.Context) error {
	count, err := c.truncations(ctx)
	if err == nil && count != c.truncationsAtStart {
		return capture.ErrTableChanged
	}
	return err
}

func (c *Conn) truncations(ctx context.Context) (string, error) {
	if c.Server.AtLeast(8, 0) {
		return "", nil
	}
	return c.Counter(ctx, "Com_truncate")
}
