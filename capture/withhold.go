package capture

import (
	"slices"

	"tailrace/change"
)

// withholder keeps the values of some columns out of the log.
type withholder struct {
	// choose lists the positions of a table's excluded columns. It is nil if there are none anywhere.
	choose    func(*change.Table) []int
	positions map[change.TableID][]int
	cells     []change.Cell
	old, new  []byte
}

// mark returns the definition as the log is to have it.
func (w *withholder) mark(table *change.Table) *change.Table {
	marked := *table
	marked.Columns = slices.Clone(table.Columns)
	var chosen []int
	if w.choose != nil {
		chosen = w.choose(table)
	}
	for at := range marked.Columns {
		column := &marked.Columns[at]
		if column.Withheld = slices.Contains(chosen, at); column.Withheld {
			column.Fill, column.Default = nil, nil
		}
	}
	return &marked
}

// blank removes a record's withheld values. It does not wait for the definition to be marked.
func (w *withholder) blank(record *change.Record, feed *Feed) {
	positions, known := w.positions[record.Table]
	if !known {
		if table := feed.Catalog().Tables[record.Table]; table != nil {
			positions = w.choose(table)
		}
		if w.positions == nil {
			w.positions = make(map[change.TableID][]int)
		}
		w.positions[record.Table] = positions
	}
	if len(positions) == 0 {
		return
	}
	switch record.Kind {
	case change.Insert, change.Update, change.Delete:
		record.Old, record.New = w.replace(&w.old, record.Old, positions, change.Null), w.replace(&w.new, record.New, positions, change.Null)
	case change.Cascade:
		record.Old, record.New = w.replace(&w.old, record.Old, positions, change.Absent), w.replace(&w.new, record.New, positions, change.Absent)
	case change.Prune:
		if slices.Contains(positions, feed.Catalog().Tables[record.Table].Position(record.Pruning().Column)) {
			*record = change.Record{Kind: change.Stale, Table: record.Table, New: []byte("a partition went, and the column that names its rows is excluded")}
		}
	default:
	}
}

func (w *withholder) replace(buffer *[]byte, row change.Row, positions []int, blank change.Cell) []byte {
	if len(row) == 0 {
		return row
	}
	w.cells = row.Cells(w.cells)
	*buffer = change.BeginRow((*buffer)[:0], len(w.cells))
	for at, cell := range w.cells {
		if slices.Contains(positions, at) {
			cell = blank
		}
		*buffer = append(*buffer, cell...)
	}
	return *buffer
}

// releases reports whether a column was withheld and no longer is, so that subscribers lack its values.
func releases(before, after *change.Table) bool {
	return slices.ContainsFunc(after.Columns, func(c change.Column) bool {
		at := before.Position(c.ID)
		return at >= 0 && before.Columns[at].Withheld && !c.Withheld
	})
}
