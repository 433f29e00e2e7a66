package apply

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"tailrace/apply/staged"
	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
	"tailrace/subscribe"
)

// attempt runs work in a transaction. If a table is at fault, it stops that table instead and returns its id.
func (a *Applier) attempt(ctx context.Context, work func() error) (stopped change.TableID, err error) {
	if err = work(); err == nil {
		return 0, a.commit(ctx)
	}
	failure, blamed := errors.AsType[tableError](err)
	if !blamed {
		return 0, err
	}
	a.undo()
	return failure.id, a.stop(ctx, failure.id, failure.Error())
}

// Stop records that a table's load failed, and drops its shadow.
func (a *Applier) Stop(ctx context.Context, id change.TableID, reason string) error {
	return a.do(ctx, func(ctx context.Context) error { return a.stop(ctx, id, reason) })
}

func (a *Applier) stop(ctx context.Context, id change.TableID, reason string) error {
	table := a.edit(id)
	if table == nil {
		return nil
	}
	table.Stopped = reason
	if err := a.discardShadow(ctx, table); err != nil {
		return err
	}
	return a.commit(ctx)
}

// Request has tables loaded again. They stay as they are until then.
func (a *Applier) Request(ctx context.Context, ids []change.TableID) error {
	return a.do(ctx, func(ctx context.Context) error {
		for _, id := range ids {
			if table := a.edit(id); table != nil {
				table.Requested, table.Stopped, table.NeedsConsent = true, "", false
			}
		}
		return a.commit(ctx)
	})
}

// NewShadows makes an empty shadow for each table, to be filled with its rows as
// of cut. It leaves out the tables that are gone, and stops those that it may not write.
func (a *Applier) NewShadows(ctx context.Context, sources []*change.Table, cut change.Offset, adoption Adoption) (map[change.TableID]*staged.Layout, error) {
	shadows := make(map[change.TableID]*staged.Layout, len(sources))
	err := a.do(ctx, func(ctx context.Context) error {
		// The names are stored first, so that no crash leaves a table that nobody knows of.
		err := a.eachSource(ctx, sources, func(table *Table, source *change.Table) error {
			return a.planShadow(ctx, a.edit(table.ID), source, cut, adoption)
		})
		if err != nil {
			return err
		}
		return a.eachSource(ctx, sources, func(table *Table, source *change.Table) error {
			if table.Shadow.Layout == nil {
				return nil
			}
			return a.session.Create(ctx, &table.Shadow.Layout.Table)
		})
	})
	view := a.View()
	for _, table := range view.Tables {
		if table.Shadow.Layout != nil && table.Shadow.AsOf == cut && !table.Filled {
			shadows[table.ID] = table.Shadow.Layout
		}
	}
	return shadows, err
}

// mostTables keeps DDL within the locks that a server has room for.
const mostTables = 100

func (a *Applier) tablesPerTransaction() int {
	if a.Target.Traits().CommitsDDL {
		return 1
	}
	return mostTables
}

// eachSource does work for each table, in few transactions, and stops those for which it fails.
// Where DDL commits, work must bear being done twice.
func (a *Applier) eachSource(ctx context.Context, sources []*change.Table, work func(*Table, *change.Table) error) error {
	for group := range slices.Chunk(sources, mostTables) {
		failed := make(map[change.TableID]bool)
		for done := false; !done; {
			stopped, err := a.attempt(ctx, func() error {
				if _, err := a.begin(ctx); err != nil {
					return err
				}
				for _, source := range group {
					if table := a.byID[source.ID]; table != nil && !failed[source.ID] {
						if err := work(table, source); err != nil {
							return blame(source.ID, err)
						}
					}
				}
				return nil
			})
			if err != nil {
				return err
			}
			failed[stopped], done = true, stopped == 0
		}
	}
	return nil
}

func (a *Applier) planShadow(ctx context.Context, table *Table, source *change.Table, cut change.Offset, adoption Adoption) error {
	if err := a.discardShadow(ctx, table); err != nil {
		return err
	}
	if _, err := a.mayWrite(ctx, table, adoption); err != nil {
		return err
	}
	source, shape, err := a.taken(table, source)
	if err != nil {
		return err
	}
	if err := a.session.CheckMode(ctx, table.Visible.Layout, shape.Keeps(), table.Target); err != nil {
		return err
	}
	name := dialect.Name{Schema: table.Target.Schema, Table: dialect.OwnName("load", rand.Text())}
	if shape.Keeps() == subscribe.Changelog {
		name.Table = dialect.OwnName("current", rand.Text()) // It will stay.
	}
	layout, err := a.session.PlanShaped(ctx, source, shape, name)
	if err != nil {
		return err
	}
	table.Shadow, table.LoadBegan, table.Stopped = Copy{Layout: layout, AsOf: cut}, time.Now().UnixMicro(), ""
	return nil
}

// Copied records how far the load of a shadow has come.
func (a *Applier) Copied(ctx context.Context, id change.TableID, shadow dialect.Name, rest *Partial) error {
	return a.noteLoad(ctx, map[change.TableID]dialect.Name{id: shadow}, func(table *Table) { table.Partial = rest })
}

// Filled records that shadows have their indexes, and all rows as of cut.
func (a *Applier) Filled(ctx context.Context, shadows map[change.TableID]dialect.Name, cut change.Offset) error {
	err := a.noteLoad(ctx, shadows, func(table *Table) { table.Filled, table.Partial, table.Shadow.AsOf = true, nil, cut })
	if err == nil {
		fault.Reach(fault.TableLoaded)
	}
	return err
}

func (a *Applier) noteLoad(ctx context.Context, shadows map[change.TableID]dialect.Name, note func(*Table)) error {
	return a.do(ctx, func(ctx context.Context) error {
		for id, shadow := range shadows {
			if table := a.edit(id); table != nil && table.Shadow.Layout != nil && table.Shadow.Layout.Name == shadow {
				note(table)
			}
		}
		return a.commit(ctx)
	})
}
