package apply

import (
	"context"
	"slices"
	"strings"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
	"tailrace/subscribe"
)

// recall returns a source table with all the names that it and its columns are known to have had.
func (t *Table) recall(source *change.Table) *change.Table { return subscribe.Recall(source, t.Known) }

// remember stores those names, if rules may depend on them.
func (a *Applier) remember(table *Table, source *change.Table) {
	if a.Target.Rules.Empty() && table.Known == nil {
		return
	}
	whole := table.recall(source)
	known := &change.Table{ID: whole.ID, Schema: whole.Schema, Name: whole.Name, Past: whole.Past, Departed: whole.Departed}
	for _, column := range whole.Columns {
		known.Columns = append(known.Columns, change.Column{
			ID: column.ID, Name: column.Name, Type: change.Type{Kind: column.Type.Kind}, Past: column.Past, Usurped: column.Usurped,
		})
	}
	table.Known, a.altered = known, true
	if shape, err := a.Target.Rules.Shape(whole); err == nil && shape.Caveat() != "" && table.Visible.Layout == nil {
		a.Logger.Warn(shape.Caveat(), "table", source.String())
	}
	if names := a.Target.Rules.Surprises(whole); len(names) > 0 {
		a.Logger.Warn("columns are left out or hashed because of a name that they or their table had or may have had",
			"table", source.String(), "columns", strings.Join(names, ", "))
	}
}

// lookalike returns what is known of a kept table that may be the given one under an earlier name.
func (a *Applier) lookalike(source *change.Table, catalog change.Catalog) *change.Table {
	for _, table := range a.tables {
		if table.ID != 0 || table.Known == nil || !table.Known.Resembles(source) {
			continue
		}
		if !slices.ContainsFunc(catalog.Sorted(), func(t *change.Table) bool { return t.FullName() == table.Known.FullName() }) {
			return table.Known
		}
	}
	return nil
}

// nameOf is where a source table belongs at the target.
func (a *Applier) nameOf(source *change.Table, taken map[string]bool) dialect.Name {
	return a.Target.NameOf(a.Target.Rules.Place(source), taken)
}

// moved reports whether the rules now put a table elsewhere than they did.
func (a *Applier) moved(table *Table, source *change.Table) bool {
	source = table.recall(source)
	return a.Target.Rules.Placement(source) != table.Placement && a.nameOf(source, nil) != table.Target
}

// taken returns a source table's shape, and the table as the subscriber takes it.
func (a *Applier) taken(table *Table, source *change.Table) (*change.Table, *subscribe.Shape, error) {
	shape, err := a.Target.Rules.Shape(table.recall(source))
	if err != nil {
		return nil, nil, err
	}
	layout, ignored := table.Visible.Layout, map[change.ColumnID]bool{}
	projection, err := subscribe.Project(source, shape, a.Target.Rules.HashKey, func(column change.Column) bool {
		ignored[column.ID] = a.IgnoresNewColumns && layout != nil && !slices.Contains(layout.IDs, column.ID) &&
			shape.Of(column.ID).Name == "" && !layout.Shape.Of(column.ID).Hidden &&
			!slices.ContainsFunc(layout.Columns, func(c dialect.Column) bool { return c.Name == column.Name })
		return !ignored[column.ID]
	})
	if err != nil {
		return nil, nil, err
	}
	for id, isIgnored := range ignored {
		table.LacksColumns = table.LacksColumns || isIgnored && projection.Table.Position(id) < 0
	}
	return projection.Table, shape, nil
}

// reshapeRules has the copies loaded again that the rules would now make otherwise of the given columns.
func (a *Applier) reshapeRules(ctx context.Context, table *Table, source *change.Table, columns []change.Column) error {
	a.remember(table, source)
	shape, err := a.Target.Rules.Shape(table.recall(source))
	if err != nil && !fault.IsTable(err) {
		return err
	}
	differs := func(c Copy) bool { return c.Layout != nil && (err != nil || !c.Layout.Shape.Agrees(shape, columns)) }
	if table.Visible.current() && differs(table.Visible) {
		// What is now hidden must not stay readable, whatever the `reload` setting.
		a.edit(table.ID).Reshaped = true
		table.Visible.lose("its shaping changed", 0)
	} else if table.Visible.Layout != nil && table.Visible.Layout.Exposes(shape, source) {
		a.edit(table.ID).Reshaped = true
	}
	if differs(table.Shadow) {
		a.altered = true
		return a.discardShadow(ctx, table)
	}
	return nil
}
