package subscribe

import (
	"slices"
	"sync"

	"tailrace/change"
)

// FirstColumns keeps each table to the columns that it had when a consumer first met it. It goes
// by names, which outlive the log. A nil one takes all columns.
type FirstColumns struct {
	mu      sync.Mutex
	byTable map[string][]string
}

// Of returns the test for a table's columns.
func (f *FirstColumns) Of(table *change.Table) (takes func(change.Column) bool) {
	if f == nil {
		return func(change.Column) bool { return true }
	}
	names := f.meet(table)
	return func(column change.Column) bool {
		return slices.ContainsFunc(names, func(name string) bool { return name == column.Name || slices.Contains(column.Formerly, name) })
	}
}

func (f *FirstColumns) meet(table *change.Table) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	names := f.byTable[table.String()]
	for _, former := range table.Formerly {
		if names == nil {
			names = f.byTable[(&change.Table{Schema: former.Schema, Name: former.Table}).String()]
		}
	}
	if names == nil {
		for _, column := range table.Columns {
			names = append(names, column.Name)
		}
	}
	f.byTable[table.String()] = names
	return names
}

// mark has the columns noted of each table in a catalog, and of those that the changes after it define.
func (f *FirstColumns) mark(catalog change.Catalog, handle func(*Change) error) func(*Change) error {
	if f == nil {
		return handle
	}
	for _, table := range catalog.Tables {
		f.meet(table)
	}
	return func(c *Change) error {
		if c.First = f; c.Kind == change.Schema {
			f.meet(c.Definition)
		}
		return handle(c)
	}
}
