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
	err = r.lend(ctx, table, func(conn *Conn) error {
		var live *schema.Table
		var rows int64
		estimate := conn.estimateRows(conn.nameOf(table), &rows)
		if err := conn.Run(ctx, conn.lock(table, &live, estimate, unlock)...); err != nil {
			return err
		}
		var bounds []string
		if count := max(min(rows/leastPartRows, int64(partsPerReader*len(r.all))), rows/mostPartRows); live.Key() != nil && count > 1 {
			err := conn.Run(ctx, conn.lock(table, &live)...)
			if err == nil {
				bounds, err = conn.bounds(ctx, live, rows, count)
			}
			if err == nil {
				err = conn.Run(ctx, unlock)
			}
			if err != nil {
				return err
			}
		}
		parts = r.parts(table, live, rangesOf(live, bounds), rows)
		return nil
	})
	return parts, err
}

// Resplit implements [capture.Resumer].
func (r *Reader) Resplit(ctx context.Context, table *change.Table, names []string) (parts []capture.Part, err error) {
	ranges := make([]keyRange, len(names))
	for i, name := range names {
		if json.Unmarshal([]byte(name), &ranges[i]) != nil || !ranges[i].wellFormed() {
			return nil, capture.ErrTableChanged
		}
	}
	err = r.lend(ctx, table, func(conn *Conn) error {
		var live *schema.Table
		var rows int64
		if err := conn.Run(ctx, conn.lock(table, &live, conn.estimateRows(conn.nameOf(table), &rows), unlock)...); err != nil {
			return err
		}
		if slices.ContainsFunc(ranges, func(k keyRange) bool { return k.Order != orderOf(live) }) {
			return capture.ErrTableChanged
		}
		parts = r.parts(table, live, ranges, rows)
		return nil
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
				return r.lend(ctx, table, func(conn *Conn) error {
					return conn.Run(ctx, conn.readSteps(table, live, selection{condition, emit})...)
				})
			},
		})
	}
	return parts
}

// lend lends a session for work on one table, which ends with [unlock] unless it fails.
func (r *Reader) lend(ctx context.Context, table *change.Table, work func(*Conn) error) error {
	var conn *Conn
	select {
	case conn = <-r.idle:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { r.idle <- conn }()
	defer conn.held.set(conn.nameOf(table), false)
	err := work(conn)
	if err == nil {
		return nil
	}
	lost := conn.Run(ctx, unlock) != nil
	if lost {
		conn.Close() // Its snapshot may have ended, so it must read no more.
	}
	switch number := mysql.ErrorNumber(err); {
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
