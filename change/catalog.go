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

// Clone returns a catalog that may be altered.
func (c Catalog) Clone() Catalog {
	if c.Tables = maps.Clone(c.Tables); c.Tables == nil {
		c.Tables = make(map[TableID]*Table)
	}
	return c
}

// Alter makes the catalog what it is after the record. Catalogs are shared, so it is for a [Catalog.Clone].
func (c *Catalog) Alter(r *Record) error {
	switch r.Kind {
	case Identify:
		c.Source = r.Text()
	case Schema:
		table := new(Table)
		if err := json.Unmarshal(r.New, table); err != nil {
			return fmt.Errorf("decode the definition of table %d: %w", r.Table, err)
		}
		c.Tables[table.ID], c.LastID = table, max(c.LastID, table.ID)
	case Drop:
		delete(c.Tables, r.Table)
	default:
	}
	return nil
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
