package jobs

import (
	"fmt"
	"slices"

	"tailrace/change"
	"tailrace/jobs/spec"
)

// written returns the columns that a write makes of those read.
func written(w *spec.Write, read []change.Column) (columns []change.Column) {
	if w.Map == nil {
		if read == nil {
			return nil
		}
		columns = slices.Clone(read)
	}
	for _, entry := range slices.Concat(w.Map, w.Add) {
		if !slices.ContainsFunc(columns, func(c change.Column) bool { return c.Name == entry.Name }) {
			columns = append(columns, column(entry.Name, change.Variant))
		}
	}
	return columns
}

// output compares the columns that a write gets with those that it names, and with its table.
func (c checker) output(w *spec.Write, source *change.Table, columns []change.Column) {
	require := func(at spec.Line, wanted ...string) {
		if _, err := positions(columnNames(columns), wanted); columns != nil {
			c.note(at, err)
		}
	}
	for _, entry := range w.Types {
		require(entry.Value.Line, entry.Name)
	}
	if key, _ := c.texts(w.Key...); w.Key != nil && c.knowsAll(w.Key...) {
		require(w.Key[0].Line, key...)
	}
	name, known := c.known(w.Cache)
	switch {
	case w.Cache.Given():
		if known {
			c.ahead.make(cacheKey(name), columns)
		}
	case w.File.Given():
		name, known = c.known(w.File)
		c.ahead.make(c.spec.Resolve(name), nil)
		c.ahead.unknownFiles = c.ahead.unknownFiles || !known
	default:
		c.outputTable(w, source, columns)
	}
}

func (c checker) outputTable(w *spec.Write, source *change.Table, columns []change.Column) {
	db := c.knownDatabase(w.Database)
	if db == nil {
		c.ahead.anything = true
		return
	}
	if !c.knowsAll(w.Table) || !w.Table.Given() && source == nil {
		c.ahead.altered[db.place()] = true
		return
	}
	name, _ := c.targetName(db, w, source)
	existing := c.existingTable(db, name, w.Database.Line)
	if existing == nil || c.ahead.defined.has(name.Table) {
		c.ahead.unborn.add(name.Table)
		c.ahead.grown[db.place()] = true
		c.ahead.make(db.tableKey(name), columns)
		return
	}
	_, err := positions(namesAt(existing.Columns), columnNames(columns))
	if err == nil && w.Mode == spec.Upsert && w.Key == nil && existing.Key != nil && columns != nil {
		_, err = positions(columnNames(columns), keyNames(existing))
	}
	if err != nil {
		c.note(w.Line, fmt.Errorf("table %s: %w", name, err))
	}
}

// copied checks each table of a copy from a database, or else the copy as far as it goes for any table.
func (c checker) copied(step *spec.Step) {
	var tables []*change.Table
	from, to := step.Copy.From, step.Copy.To
	db := c.knownDatabase(from.Database)
	if db != nil && !c.ahead.grown[db.place()] && c.knowsAll(step.Copy.Tables...) {
		c.requireDatabase(db, from)
		c.look(db, step.Copy.Line, func(s session) (err error) {
			patterns, _ := c.texts(step.Copy.Tables...)
			if tables, err = s.listTables(c.ahead.ctx); err == nil {
				tables, err = choose(tables, patterns)
			}
			return err
		})
	}
	if tables == nil {
		c.knowing("table").rows(step, nil, nil, to)
	}
	for _, table := range tables {
		one := c.knowing()
		delete(one.later, "table")
		one.frame = c.about(table, step.Copy)
		one.rows(step, table, one.columnsOfTable(db, shortName(table), from, one.names), to)
	}
}
