package jobs

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"tailrace/internal/dialect"
)

// transaction is a session that goroutines use by turns.
type transaction struct {
	turn    sync.Mutex
	session session
	// settlers learn how the transaction has ended.
	settlers []func(committed bool) error
	// steps are those that have shared it.
	steps []*StepRecord
	// group is where they stand.
	group *frame
	// takenCaches has the names of those that it has given taken rows.
	takenCaches sync.Map
	// mark is set once it has called a procedure that may commit.
	mark *callMark
	// added says that it has written what a repetition would write twice.
	added atomic.Bool
}

func (db *database) begin(ctx context.Context) (*transaction, error) {
	if db.syntax.HidesNewTables && !db.redirected.Load() {
		if _, err := db.progressTable(ctx); err != nil {
			return nil, err
		}
	}
	return db.beginWith(ctx, dialect.JobSession.Begin)
}

func (db *database) beginWith(ctx context.Context, begin func(dialect.JobSession, context.Context) error) (*transaction, error) {
	s, err := db.acquire(ctx)
	if err != nil {
		return nil, err
	}
	if err := begin(s.JobSession, ctx); err != nil {
		s.Release()
		return nil, err
	}
	return &transaction{session: s}, nil
}

func (t *transaction) covers(db *database) bool { return t != nil && t.session.database == db }

// end rolls back what is not committed.
func (t *transaction) end(committed bool) (err error) {
	t.session.Release()
	if !committed {
		slices.Reverse(t.settlers)
	}
	for _, settle := range t.settlers {
		err = errors.Join(err, settle(committed))
	}
	return err
}

// whenSettled calls settle at the end of the shared transaction, or now if there is none.
func (f *frame) whenSettled(settle func(committed bool) error) error {
	if f.shared == nil {
		return settle(true)
	}
	f.shared.turn.Lock()
	defer f.shared.turn.Unlock()
	f.shared.settlers = append(f.shared.settlers, settle)
	return nil
}

// transactionIn returns the one that is open in a database, or nil. Reads use it too, as a file has one session at a time.
func (f *frame) transactionIn(db *database) *transaction {
	if f.shared.covers(db) {
		return f.shared
	}
	return f.own[db]
}

// atomically runs work in the open transaction or one of its own, which a preview rolls back.
func (f *frame) atomically(ctx context.Context, db *database, work func(session) error) error {
	return db.use(ctx, f.transactionIn(db), func(s session) error {
		if f.transactionIn(db) != nil {
			return work(s)
		}
		if err := s.Begin(ctx); err != nil {
			return err
		}
		if err := work(s); err != nil || f.preview != nil {
			return err
		}
		return s.Commit(ctx)
	})
}
