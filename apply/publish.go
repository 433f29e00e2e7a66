package apply

import (
	"context"
	"errors"
	"slices"
	"time"

	"tailrace/change"
	"tailrace/internal/fault"
	"tailrace/publish"
	"tailrace/subscribe"
)

// Publish catches the filled shadows among the given tables up with the live
// ones, and makes them visible together. The applier must be past their cuts.
// Live tables take a batch whenever the shadows have taken one.
func (a *Applier) Publish(ctx context.Context, ids []change.TableID, adoption Adoption) error {
	for done := false; !done; {
		err := a.do(ctx, func(ctx context.Context) error {
			tables := a.filled(ids)
			if done = len(tables) == 0; done {
				return nil
			}
			if _, err := a.attempt(ctx, func() error { return a.catchUp(ctx, tables) }); err != nil {
				return err
			}
			tables = a.filled(ids)
			if slices.ContainsFunc(tables, a.shadowIsBehind) {
				return nil
			}
			return a.publish(ctx, tables, adoption)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *Applier) filled(ids []change.TableID) (tables []*Table) {
	for _, id := range ids {
		if table := a.byID[id]; table != nil && table.Filled && table.Shadow.AsOf <= a.at.Offset {
			tables = append(tables, table)
		}
	}
	return tables
}

func (a *Applier) shadowIsBehind(t *Table) bool {
	return t.Shadow.current() && t.Shadow.AsOf < a.at.Offset
}

// catchUp applies one batch to the shadows.
func (a *Applier) catchUp(ctx context.Context, tables []*Table) error {
	from, behind := a.at.Offset, make(map[*Table]bool)
	for _, table := range tables {
		if a.shadowIsBehind(table) {
			from, behind[table] = min(from, table.Shadow.AsOf), true
		}
	}
	reader, err := a.Log.Read(from)
	if errors.Is(err, publish.ErrNotRetained) {
		for table := range behind {
			a.edit(table.ID).Shadow.lose("the log no longer holds the changes made during its load", 0)
		}
		return nil
	} else if err != nil {
		return err
	}
	defer reader.Close()
	shadowOf := func(table *Table) *Copy {
		if !behind[table] {
			return nil
		}
		return &table.Shadow
	}
	var r *replay
	r = a.newReplay(reader, shadowOf, func(_ context.Context, record *change.Record, before *change.Table) error {
		if after := r.catalog.Tables[record.Table]; before != nil && after != nil && !after.SameShape(before) {
			r.lose(record.Table, "its definition changed while it was being loaded", false)
		}
		return nil
	})
	if err := r.run(ctx, a.at.Offset); err != nil {
		return err
	}
	if err := r.flush(ctx); err != nil {
		return err
	}
	for table := range behind {
		if table.Shadow.current() {
			a.edit(table.ID).Shadow.AsOf = max(table.Shadow.AsOf, reader.Offset())
		}
	}
	return nil
}

func (a *Applier) publish(ctx context.Context, tables []*Table, adoption Adoption) error {
	defer a.live.forgetLanes()
	defer a.rollback()
	if refused, err := a.refuseEmptySource(ctx, tables); refused || err != nil {
		return err
	}
	for group := range slices.Chunk(tables, a.tablesPerTransaction()) {
		stopped, err := a.attempt(ctx, func() error {
			for _, table := range group {
				if err := a.publishTable(ctx, table, adoption); err != nil {
					return blame(table.ID, err)
				}
			}
			fault.Reach(fault.Publishing)
			return nil
		})
		if stopped != 0 || err != nil {
			return err
		}
	}
	return nil
}

func (a *Applier) publishTable(ctx context.Context, table *Table, adoption Adoption) error {
	if table.wouldGoBack() {
		return a.discardShadow(ctx, a.edit(table.ID))
	}
	session, err := a.begin(ctx)
	if err != nil {
		return err
	}
	holder, err := a.mayWrite(ctx, table, adoption)
	if err == nil && holder != nil {
		err = session.Evict(ctx, holder, table.Target)
	}
	if err != nil {
		return err
	}
	if a.edit(table.ID).Held = true; a.Target.Traits().CommitsDDL {
		table.Altering, table.Strays = true, table.Strays.With(table.Shadow.Layout)
		if err := a.commit(ctx); err != nil {
			return err
		}
		if session, err = a.begin(ctx); err != nil {
			return err
		}
	}
	shadow, loaded, previous := table.Shadow, table.Shadow.Layout, table.Visible.Layout
	if shadow.Layout.Shape.Keeps() != subscribe.Mirror {
		shadow.Layout, err = a.publishJournal(ctx, session, table)
	} else if err = session.ForgetRejects(ctx, table.String(), time.UnixMicro(table.LoadBegan)); err == nil {
		shadow.Layout, err = session.Publish(ctx, shadow.Layout, previous.With(table.Strays), table.Target)
	}
	if err != nil {
		return err
	}
	if previous != nil {
		a.onCommit = append(a.onCommit, func() { a.Counters(table.ID).Reloads.Add(1) })
	}
	*a.edit(table.ID) = Table{
		ID: table.ID, Schema: table.Schema, Name: table.Name, Target: table.Target, Held: true, Visible: shadow,
		LacksColumns: table.LacksColumns, Known: table.Known, Placement: table.Placement,
	}
	return a.dropSpent(ctx, table, loaded, previous)
}

// refuseEmptySource stops a reload that follows a gap and would empty the whole
// target, as one from a restored but still empty database would.
func (a *Applier) refuseEmptySource(ctx context.Context, tables []*Table) (refused bool, err error) {
	if !slices.ContainsFunc(tables, func(t *Table) bool { return t.AfterGap && !t.Requested }) ||
		slices.ContainsFunc(a.tables, func(t *Table) bool { return t.ID != 0 && t.Visible.current() }) {
		return false, nil
	}
	session, err := a.begin(ctx)
	if err != nil {
		return false, err
	}
	for _, table := range tables {
		if loaded, err := session.HasRows(ctx, table.Shadow.Layout.Name); loaded || err != nil {
			return false, err
		}
		held, err := session.HasRows(ctx, table.Target)
		if refused = refused || held; err != nil {
			return false, err
		}
	}
	for _, table := range tables {
		if table.NeedsConsent = refused; refused {
			err = errors.Join(err, a.stop(ctx, table.ID, "the source was restored, made anew or lost track of, and now has no rows at all: "+
				"if that is right, run `tailrace reload --all` to empty the target too"))
		}
	}
	return refused, err
}
