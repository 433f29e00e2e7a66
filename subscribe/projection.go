package subscribe

import (
	"slices"

	"tailrace/change"
)

// Projection is a table without some of its columns.
type Projection struct {
	// Table defines the projected rows.
	Table *change.Table
	// kept is nil if all columns are.
	kept      []int
	cells     []change.Cell
	old, rows []byte
}

// Project keeps the wanted columns, and those by which rows are found.
func Project(source *change.Table, wants func(change.Column) bool) *Projection {
	projected := *source
	projected.Columns = nil
	var kept []int
	for at, column := range source.Columns {
		refers := slices.ContainsFunc(source.References, func(k change.ForeignKey) bool { return slices.Contains(k.Columns, column.ID) })
		if wants(column) || refers || slices.Contains(source.Key, at) || slices.Contains(source.Identity, at) {
			kept, projected.Columns = append(kept, at), append(projected.Columns, column)
		}
	}
	if len(kept) == len(source.Columns) || len(kept) == 0 {
		return &Projection{Table: source}
	}
	moved := func(positions []int) (result []int) {
		for _, at := range positions {
			result = append(result, slices.Index(kept, at))
		}
		return result
	}
	projected.Key, projected.Identity = moved(source.Key), moved(source.Identity)
	return &Projection{Table: &projected, kept: kept}
}

// Rows projects whole rows. The result is valid until the projection is used again.
func (p *Projection) Rows(rows change.Rows) change.Rows { return p.project(&p.rows, rows) }

// Record projects a record's rows in place, as [Projection.Rows] does.
func (p *Projection) Record(record *change.Record) {
	if p.kept != nil {
		record.Old, record.New = p.project(&p.old, record.Old), p.project(&p.rows, record.New)
	}
}

func (p *Projection) project(buffer *[]byte, rows change.Rows) []byte {
	if p.kept == nil {
		return rows
	}
	*buffer = (*buffer)[:0]
	for row := range rows.All() {
		p.cells = row.Cells(p.cells)
		*buffer = change.AppendPicked(*buffer, p.cells, p.kept)
	}
	return *buffer
}
