package apply

import (
	"context"

	"tailrace/change"
	"tailrace/internal/dialect"
)

// announceDDL stores that a table is about to get a definition, by DDL that commits by itself.
func (a *Applier) announceDDL(ctx context.Context, table *Table, source *change.Table) error {
	session, err := a.begin(ctx)
	if err != nil {
		return err
	}
	next, err := session.Plan(ctx, source, table.Target)
	if err != nil {
		return blame(table.ID, err)
	}
	table.Altering, table.Strays = true, table.Strays.With(next)
	return a.commit(ctx)
}

// mayRename reports whether no other table has the new name.
func (a *Applier) mayRename(ctx context.Context, from, to dialect.Name) (bool, error) {
	if a.Target.Slot(from) == a.Target.Slot(to) {
		return true, nil
	}
	session, err := a.begin(ctx)
	if err != nil {
		return false, err
	}
	other, err := session.Describe(ctx, to)
	return other == nil && err == nil, err
}

// finishRename gives a table the name that was stored just before its DDL was interrupted.
func (a *Applier) finishRename(ctx context.Context, table *Table) error {
	layout := table.Visible.Layout
	if !table.Altering || layout == nil || layout.Name == table.Target {
		return nil
	}
	table.Visible.Layout = layout.Named(table.Target)
	old, err := a.session.Describe(ctx, layout.Name)
	if old == nil {
		return err
	}
	if free, err := a.mayRename(ctx, layout.Name, table.Target); !free {
		table.Held = false // Someone else has taken the name since.
		return err
	}
	return a.session.Rename(ctx, layout.Name, table.Target.Table)
}
