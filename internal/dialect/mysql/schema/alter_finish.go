package schema

import (
	"slices"
	"strings"

	"tailrace/change"
)

// finish builds the new table from the clauses.
func (a *alteration) finish() {
	table := a.table
	table.Default, table.Columns = a.encoding.within(table.Default), nil
	if table.Engine != a.old.Engine {
		table.Rewritten = "its storage engine changed"
	}
	for at, column := range a.old.Columns {
		if value, given := a.defaults[at]; given {
			column.Default, column.StatesDefault = a.constant(&column, value), value != nil
		}
		if edited := slices.IndexFunc(a.edits, func(e columnEdit) bool { return e.from == at }); edited >= 0 {
			column = a.build(a.edits[edited], column)
		} else if a.convert {
			column = a.changed(converted(column, table.Default), column)
		}
		dropped := slices.Contains(a.dropped, at)
		if !dropped {
			table.Columns = append(table.Columns, column)
		}
		if was := &a.old.Columns[at]; (dropped || !column.sameInput(was)) && a.old.feedsGenerated(was) {
			table.Rewritten = "column " + was.Name + " changed in a way that can change a generated column"
		}
	}
	for _, edit := range a.edits {
		a.place(edit)
		if table.Partitioning != nil && strings.EqualFold(edit.name, table.Partitioning.Column) {
			table.Partitioning = nil // Its bounds are cells of the old type.
		}
	}
	for i := range table.Indexes {
		table.Indexes[i].Columns = table.namesNow(a.old, table.Indexes[i].Columns)
	}
	table.Indexes = slices.DeleteFunc(table.Indexes, func(i Index) bool { return len(i.Columns) == 0 })
	for i := range table.ForeignKeys {
		table.ForeignKeys[i].Columns = table.namesNow(a.old, table.ForeignKeys[i].Columns)
	}
	table.addKeys(a.keys)
}

// sameInput reports whether an expression makes the same of both columns. It finds them by name, and
// sees what their cells do not show: the bytes, the order, the zeros after the point, a label's number.
func (c *Column) sameInput(old *Column) bool {
	return c.Name == old.Name && c.Encoding == old.Encoding && c.Scale == old.Scale && slices.Equal(c.Labels, old.Labels)
}

func converted(column Column, to Encoding) Column {
	if column.Encoded() {
		characters, _ := column.capacity()
		if column.Encoding = to; column.LengthBytes() > 0 {
			column.fitSizeClass(characters)
		}
	}
	return column
}

func (a *alteration) build(edit columnEdit, old Column) Column {
	if edit.spec == nil {
		old.Name = edit.name
		return old
	}
	if a.convert {
		a.fail() // Which encoding the column then takes differs between versions.
	}
	column := a.resolve(edit.spec, a.table)
	if edit.from >= 0 {
		return a.changed(column, old)
	}
	a.table.LastColumnID++
	column.ID = a.table.LastColumnID
	if column.Default == nil {
		a.table.Rewritten = "column " + column.Name + " was added with values that are not one known constant"
	} else if !column.Default.IsNull() {
		column.Fill = append(change.BeginRow(nil, 1), column.Default...)
	}
	return column
}

// changed makes column the successor of old, and notes if values may have changed.
func (a *alteration) changed(column, old Column) Column {
	if column.ID, column.Fill = old.ID, nil; column.Type() == old.Type() {
		column.Fill = old.Fill
	}
	replacesNulls := old.Nullable && !column.Nullable && (a.SQLMode&modeStrict == 0 || column.Base == "timestamp")
	pads := old.Base == "char" && column.Base != "char" && a.SQLMode&modePadsChar != 0
	if !column.holdsAllOf(&old) || replacesNulls || pads || column.AutoIncrement && !old.AutoIncrement ||
		column.Generated && !slices.Equal(column.Inputs, old.Inputs) || old.Nullable && column.Base == "timestamp" && column.Default == nil {
		a.table.Rewritten = "column " + column.Name + " changed in a way that can change its values"
	}
	return column
}

func (a *alteration) place(edit columnEdit) {
	table := a.table
	var column Column
	switch at := table.Position(edit.name); {
	case edit.from < 0:
		column = a.build(edit, Column{})
	case at >= 0 && (edit.first || edit.after != ""):
		column = table.Columns[at]
		table.Columns = slices.Delete(table.Columns, at, at+1)
	default:
		return
	}
	at := len(table.Columns)
	if edit.first {
		at = 0
	} else if edit.after != "" {
		if at = table.Position(edit.after) + 1; at == 0 {
			a.fail()
		}
	}
	table.Columns = slices.Insert(table.Columns, at, column)
}

// namesNow returns the present names of columns of an earlier definition, less the dropped ones.
func (t *Table) namesNow(earlier *Table, names []string) (now []string) {
	for _, name := range names {
		was := earlier.Position(name)
		if was < 0 {
			now = append(now, name)
		} else if at := slices.IndexFunc(t.Columns, func(c Column) bool { return c.ID == earlier.Columns[was].ID }); at >= 0 {
			now = append(now, t.Columns[at].Name)
		}
	}
	return now
}
