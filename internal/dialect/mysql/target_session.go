package mysql

import (
	"context"
	"errors"
	"strconv"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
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
	queue  queue
	// unindexed are the tables to call [targetSession.indexRows] for.
	unindexed []*dialect.Table
}

// use runs work after what is queued, and waits for the steps that it pushes.
func (s *targetSession) use(ctx context.Context, work func() error) error {
	return s.attempt(ctx, func() error {
		if err := s.flush(); err != nil {
			return err
		} else if err := work(); err != nil {
			return err
		}
		return s.flush()
	})
}

func (s *targetSession) attempt(ctx context.Context, work func() error) (err error) {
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
	if err != nil {
		s.spoilt, s.queue.steps, s.queue.bytes = true, nil, 0
		clear(s.conn.stages) // Any may hold rows, or not exist.
	}
	if s.began {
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
	if _, err := s.Exec(ctx, "COMMIT"); err != nil {
		return err
	}
	for _, table := range s.unindexed {
		s.indexRows(ctx, table)
	}
	s.began, s.unindexed = false, nil
	return nil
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
	err = s.use(ctx, func() (err error) {
		if storesValues(sql) {
			return s.push(ctx, counted(step{sql: sql}, true, into(&matched))...)
		}
		matched, err = s.conn.exec(ctx, sql)
		fault.Reach(fault.StatementCommitted)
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
		return s.atomically(ctx, func() error { return s.store(ctx, table.Name.SQL(s), table.Columns, slice, false) })
	})
	if s.began && s.failed == nil {
		s.failed = err
	}
	return err
}
