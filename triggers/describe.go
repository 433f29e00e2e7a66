package triggers

import (
	"slices"
	"strings"

	"tailrace/change"
)

// CatalogOf holds the tables of an export.
func CatalogOf(identity string, tables []*change.Table) change.Catalog {
	catalog := change.Catalog{Source: identity, Tables: make(map[change.TableID]*change.Table, len(tables))}
	for _, table := range tables {
		catalog.Tables[table.ID], catalog.LastID = table, max(catalog.LastID, table.ID)
	}
	return catalog
}

// DescribeTriggers returns the line, if any, for triggers on the given tables.
func DescribeTriggers(prefix string, tables []string) []string {
	if len(tables) == 0 {
		return nil
	}
	slices.Sort(tables)
	return []string{"triggers " + prefix + "* on " + strings.Join(slices.Compact(tables), ", ")}
}
