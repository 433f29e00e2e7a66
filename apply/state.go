package apply

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"tailrace/apply/staged"
	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
	"tailrace/internal/status"
)

// state is the target as the open transaction leaves it.
type state struct {
	tables []*Table
	byID   map[change.TableID]*Table
	// names holds the slots of all tables, or is nil.
	names map[string]bool
	// at is the last Commit whose changes have been written.
	at change.Checkpoint
	// latest is the last time that a version began or ended at.
	latest int64
	// session is nil until the transaction has something to write.
	session *staged.Session
	// altered says that tables may differ from stored.
	altered bool
	// onCommit counts what the transaction wrote, once that is certain.
	onCommit []func()

	// These are as of the last commit.
	stored   map[*Table]Table
	progress staged.Progress
	storedAt time.Time
	// oldestShadow is the lowest offset from which a shadow has to catch up.
	oldestShadow change.Offset
}

// edit returns a table's state to be changed, or nil.
func (s *state) edit(id change.TableID) *Table {
	s.altered = true
	return s.byID[id]
}

func (s *state) index() {
	s.byID = make(map[change.TableID]*Table, len(s.tables))
	for _, table := range s.tables {
		if table.ID != 0 {
			s.byID[table.ID] = table
		}
	}
}

// begin returns the open transaction, which it starts if need be.
func (a *Applier) begin(ctx context.Context) (session *staged.Session, err error) {
	if a.session == nil {
		a.session, err = a.Target.Begin(ctx)
	}
	return a.session, err
}

func (a *Applier) rollback() {
	if a.session != nil {
		a.session.Release()
	}
	a.session, a.onCommit = nil, nil
}

// undo rolls back a transaction that added no table and left the offset alone.
func (a *Applier) undo() {
	a.rollback()
	for table, stored := range a.stored {
		*table = stored
	}
}

// commit stores the tables' state and the offset with whatever was written. Nothing else may end
// a transaction: where DDL does, what came before it must bear being done twice.
func (a *Applier) commit(ctx context.Context) error {
	session, err := a.begin(ctx)
	if err != nil {
		return err
	}
	progress := staged.Progress{Log: a.Log.ID(), Offset: a.at.Offset, Position: a.at.Position, Latest: a.latest}
	if err := a.store(ctx, session, progress); err != nil {
		// Whatever its kind, this is no fault of one table.
		return fmt.Errorf("commit at the target: %w", err)
	}
	fault.Reach(fault.TargetCommitted)
	for _, count := range a.onCommit {
		count()
	}
	a.rollback()
	a.progress, a.storedAt = progress, time.Now()
	a.showProgress()
	return a.Cursor.Move(min(progress.Offset, a.oldestShadow))
}

func (a *Applier) store(ctx context.Context, session *staged.Session, progress staged.Progress) error {
	if err := session.Advance(ctx, a.progress.Offset, progress); err != nil {
		return err
	}
	if a.altered {
		if err := a.storeTables(ctx, session); err != nil {
			return err
		}
	}
	return session.Commit(ctx)
}

func (a *Applier) storeTables(ctx context.Context, session *staged.Session) error {
	var forget []dialect.Name
	var states []staged.TableState
	kept := make(map[*Table]bool, len(a.tables))
	for _, table := range a.tables {
		if stored, known := a.stored[table]; known && stored == *table {
			kept[table] = true
			continue
		}
		state, err := table.stored()
		if err != nil {
			return err
		}
		states = append(states, state)
	}
	for table, stored := range a.stored {
		if !kept[table] {
			forget = append(forget, stored.Target)
		}
	}
	return session.SaveTables(ctx, forget, states)
}

func (a *Applier) showProgress() {
	var tables []Table
	if a.altered {
		tables = a.noteStored()
	}
	a.show(func(v *View) {
		v.Ready, v.Checkpoint, v.Oldest = true, a.at, time.Time{}
		if a.altered {
			v.Tables, v.Revision = tables, v.Revision+1
		}
	})
	a.altered = false
}

// noteStored takes the tables as committed, logs how they changed, and returns a copy.
func (a *Applier) noteStored() []Table {
	before := a.stored
	a.stored, a.oldestShadow = make(map[*Table]Table, len(a.tables)), math.MaxUint64
	tables := make([]Table, 0, len(a.tables))
	for _, table := range a.tables {
		a.stored[table], tables = *table, append(tables, *table)
		if table.Resumable() {
			a.oldestShadow = min(a.oldestShadow, table.Shadow.AsOf)
		}
		if was, known := before[table]; known {
			a.logChange(&was, table)
		}
	}
	return slices.Clip(tables)
}

func (a *Applier) logChange(was, is *Table) {
	oldState, oldReason := was.State()
	switch state, reason := is.State(); {
	case state == oldState && reason == oldReason:
	case is.Stopped != "" && state != status.Dropped:
		a.Logger.Error("table cannot be loaded", "table", is.String(), "reason", reason)
	case state == status.Stale:
		a.Logger.Warn("table is stale", "table", is.String(), "reason", reason)
	case state == status.Dropped:
		a.Logger.Info("table is no longer sent; its rows are kept", "table", is.String())
	case state == status.Live:
		a.Logger.Info("table is live", "table", is.String())
	}
}
