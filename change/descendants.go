package change

import "slices"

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
