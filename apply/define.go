package apply

import (
	"cmp"
	"context"
	"slices"

	"tailrace/change"
	"tailrace/internal/fault"
	"tailrace/subscribe"
)

// redefine follows a Schema or Drop record. Its transaction holds no rows, and
// following it twice does no harm, so it may commit at the offset before it.
func (a *Applier) redefine(ctx context.Context, record *change.Record, before *change.Table) error {
	if a.live.reader.Checkpoint().Offset != a.at.Offset {
		if err := a.finishBatch(ctx); err != nil {
			return err
		}
	}
	source, table := a.live.reader.Catalog().Tables[record.Table], a.byID[record.Table]
	wanted := source != nil && a.Wants(source)
	var known *change.Table
	if table != nil && wanted && (before == nil || !source.SameShape(before)) {
		staying := slices.DeleteFunc(slices.Clone(source.Columns), func(c change.Column) bool { return before != nil && before.Position(c.ID) < 0 })
		if err := a.reshapeRules(ctx, table, source, staying); err != nil {
			return err
		}
		known = table.Known
		if kept, err := a.reshape(ctx, a.edit(table.ID), before, source); kept || err != nil {
			return err
		}
	} else if (table != nil) == wanted {
		return nil
	}
	if table != nil {
		if err := a.retire(ctx, table, ""); err != nil {
			return err
		}
	}
	if wanted {
		a.admit(source, known, a.live.reader.Catalog())
	} else if len(a.live.reader.Catalog().Tables) == 0 && len(a.tables) > 1 {
		// The whole database has gone, and what takes its place may be an empty one.
		for _, kept := range a.tables {
			kept.AfterGap = true
		}
	}
	return nil
}

// reshape gives a table its new definition, or reports that it has to make way for a new table.
func (a *Applier) reshape(ctx context.Context, table *Table, before, source *change.Table) (kept bool, err error) {
	name, oldSource := table.Target, table.String()
	if table.Schema != source.Schema || table.Name != source.Name {
		name = a.nameOf(table.recall(source), a.takenNames(table))
		if name != table.Target && (!table.Visible.current() || name.Schema != table.Target.Schema || a.retired(source) != nil) {
			return false, nil
		}
		if free, err := a.mayRename(ctx, table.Target, name); !free {
			return false, err
		}
	}
	table.Schema, table.Name, table.Placement = source.Schema, source.Name, a.Target.Rules.Placement(table.recall(source))
	if !table.Visible.current() {
		return true, nil
	}
	source, shape, err := a.taken(table, source)
	if err != nil {
		return true, blame(table.ID, err)
	}
	for _, column := range source.Columns {
		if before != nil && before.Position(column.ID) >= 0 && !slices.Contains(table.Visible.Layout.IDs, column.ID) {
			return true, blame(table.ID, fault.Table("it now takes the column %s, which was ignored", column.Name))
		}
	}
	table.Target, a.names = name, nil
	if a.Target.Traits().CommitsDDL {
		if err := a.announceDDL(ctx, table, source); err != nil {
			return true, err
		}
		a.edit(table.ID).Altering, table.Strays = false, nil
	}
	session, err := a.begin(ctx)
	if err != nil {
		return true, err
	}
	layout, err := session.Reshape(ctx, table.Visible.Layout, oldSource, source, shape, name)
	if err != nil {
		return true, blame(table.ID, err)
	}
	table.Visible.Layout = layout
	fault.Reach(fault.Altered)
	// Each table commits by itself, so that no lock on one is held while waiting for the next.
	return true, a.commit(ctx)
}

// retire keeps a table's rows and takes no more changes for it. reason is what
// status will say if it comes back.
func (a *Applier) retire(ctx context.Context, table *Table, reason string) error {
	a.altered = true
	if err := a.discardShadow(ctx, table); err != nil {
		return err
	}
	delete(a.byID, table.ID)
	a.names = nil
	if !table.Held {
		a.tables = slices.DeleteFunc(a.tables, func(t *Table) bool { return t == table })
	}
	if table.ID = 0; table.Known != nil {
		known := *table.Known
		known.ID, table.Known = 0, &known
	}
	if table.Visible.Layout != nil {
		table.Visible = Copy{Layout: table.Visible.Layout.Orphaned(), Stale: cmp.Or(reason, "a table of this name is sent again")}
	}
	return nil
}

// retired returns the kept table that had the name of a source table, or nil.
func (a *Applier) retired(source *change.Table) *Table {
	for _, table := range a.tables {
		if table.ID == 0 && table.Schema == source.Schema && table.Name == source.Name && !a.moved(table, source) {
			return table
		}
	}
	return nil
}

// admit has a source table loaded, into the table of the same name if one was kept.
// known, if set, is its past under another name or place.
func (a *Applier) admit(source, known *change.Table, catalog change.Catalog) {
	if known == nil {
		known = a.lookalike(source, catalog)
	}
	source = subscribe.Recall(source, known)
	table := a.retired(source)
	if table == nil {
		if a.names == nil {
			a.names = a.takenNames(nil)
		}
		table = &Table{Schema: source.Schema, Name: source.Name, Target: a.nameOf(source, a.names)}
		a.tables, a.names[a.Target.Slot(table.Target)] = append(a.tables, table), true
	}
	table.ID, a.byID[source.ID], a.altered = source.ID, table, true
	a.remember(table, source)
	table.Placement = a.Target.Rules.Placement(table.recall(source))
	if shape, _ := a.Target.Rules.Shape(table.recall(source)); table.Visible.Layout != nil && table.Visible.Layout.Exposes(shape, source) {
		table.Reshaped = true
	}
}

func (a *Applier) takenNames(except *Table) map[string]bool {
	names := make(map[string]bool, len(a.tables))
	for _, table := range a.tables {
		if table != except {
			names[a.Target.Slot(table.Target)] = true
		}
	}
	return names
}

func (a *Applier) discardShadow(ctx context.Context, table *Table) error {
	shadow := table.Shadow.Layout
	if table.Shadow, table.Filled, table.Partial = (Copy{}), false, nil; shadow == nil {
		return nil
	}
	session, err := a.begin(ctx)
	if err != nil {
		return err
	}
	return session.Drop(ctx, shadow.Name)
}
