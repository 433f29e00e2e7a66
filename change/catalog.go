package change

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// Catalog is what a log knows of its source at one offset. It is a value:
// With returns a new one, and the map is never modified.
type Catalog struct {
	// Source tells this database from any other.
	Source string             `json:"source,omitempty"`
	Tables map[TableID]*Table `json:"tables,omitempty"`
	// LastID is the highest table id ever used.
	LastID TableID `json:"last_id,omitempty"`
}

// CatalogOf holds the tables of an export.
func CatalogOf(identity string, tables []*Table) Catalog {
	catalog := Catalog{Source: identity, Tables: make(map[TableID]*Table, len(tables))}
	for _, table := range tables {
		catalog.Tables[table.ID], catalog.LastID = table, max(catalog.LastID, table.ID)
	}
	return catalog
}

// With returns the catalog as it is after the record.
func (c Catalog) With(r *Record) (Catalog, error) {
	switch r.Kind {
	case Identify:
		c.Source = r.Text()
	case Schema:
		table := new(Table)
		if err := json.Unmarshal(r.New, table); err != nil {
			return c, fmt.Errorf("decode the definition of table %d: %w", r.Table, err)
		}
		tables := maps.Clone(c.Tables) // Many times as fast as maps.Copy.
		if tables == nil {
			tables = make(map[TableID]*Table)
		}
		tables[table.ID] = table
		c.Tables, c.LastID = tables, max(c.LastID, table.ID)
	case Drop:
		c.Tables = maps.Clone(c.Tables)
		delete(c.Tables, r.Table)
	default:
	}
	return c, nil
}

// Sorted lists the tables by id.
func (c Catalog) Sorted() []*Table {
	return slices.SortedFunc(maps.Values(c.Tables), func(a, b *Table) int { return cmp.Compare(a.ID, b.ID) })
}

// Descendants lists the tables whose rows a [Cascade] of the parent may change.
func (c Catalog) Descendants(parent TableID) (found []*Table) {
	tables := c.Sorted()
	for next := 0; ; next++ {
		for _, table := range tables {
			if slices.ContainsFunc(table.References, func(k ForeignKey) bool { return k.Parent == parent }) && !slices.Contains(found, table) {
				found = append(found, table)
			}
		}
		if next == len(found) {
			return found
		}
		parent = found[next].ID
	}
}
