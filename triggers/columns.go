package triggers

import "tailrace/change"

// ColumnChanges is how a table's columns seem to have changed.
type ColumnChanges struct {
	// Added holds positions in the new table.
	Added            []int
	Dropped, Renamed int
	// Reordered says that surviving names are in another order.
	Reordered bool
	// Rekeyed says that other columns make the key or the identity.
	Rekeyed bool
}

// Count is the least number of single steps that make these changes.
func (c ColumnChanges) Count() int { return len(c.Added) + c.Dropped + c.Renamed }

// MatchColumns gives table's columns the ids and fills that they have in known, for
// engines whose columns have only names. A new name in the place of a lost one,
// with the same declaration, is taken for a rename. New ids follow lastID, which it advances.
func MatchColumns(known, table *change.Table, lastID *change.ColumnID) ColumnChanges {
	changes := ColumnChanges{Dropped: len(known.Columns)}
	previous := -1
	for i := range table.Columns {
		column := &table.Columns[i]
		at := known.Named(column.Name)
		if at < 0 && i < len(known.Columns) && table.Named(known.Columns[i].Name) < 0 &&
			known.Columns[i].Type.Declared == column.Type.Declared {
			at = i
			changes.Renamed++
		}
		if at < 0 {
			*lastID++
			column.ID, changes.Added = *lastID, append(changes.Added, i)
			continue
		}
		column.ID, column.Fill = known.Columns[at].ID, known.Columns[at].Fill
		changes.Dropped--
		changes.Reordered, previous = changes.Reordered || at < previous, at
	}
	changes.Rekeyed = !known.SameKeys(table)
	return changes
}
