package subscribe

import (
	"cmp"
	"slices"

	"tailrace/change"
	"tailrace/internal/fault"
)

// Projection turns a source table's rows into a subscriber's. Its errors are
// marked [fault.Table]. One goroutine uses it at a time.
type Projection struct {
	// Table defines the projected rows. It has the source's own name.
	Table *change.Table
	// Reject, if set, is given each new row's value that a column's type cannot
	// hold, which then is NULL. Without it such a value is an error.
	Reject func(row []change.Cell, at int, kind change.Kind, value []byte)

	source *change.Table
	shape  *Shape
	// kept is nil if rows stay as they are.
	kept []int
	// recoders are by projected position, and nil for cells that are copied.
	recoders []recoder
	filter   *filter

	cells, before, after []change.Cell
	misfits              []int
	old, rows            []byte
}

// Project shapes a table, of whose columns it keeps the wanted ones and those by which rows are found.
func Project(source *change.Table, shape *Shape, hashKey string, wants func(change.Column) bool) (*Projection, error) {
	projected := *source
	p := &Projection{Table: source, source: source, shape: shape}
	projected.Columns, projected.Origin = nil, nil // The origin knows of all columns.
	projected.References = slices.DeleteFunc(slices.Clone(source.References), func(k change.ForeignKey) bool {
		return slices.ContainsFunc(k.Columns, shape.Alters)
	})
	var kept []int
	for at, column := range source.Columns {
		refers := slices.ContainsFunc(source.References, func(k change.ForeignKey) bool { return slices.Contains(k.Columns, column.ID) })
		isKey, treatment := slices.Contains(source.Key, at) || slices.Contains(source.Identity, at), shape.Of(column.ID)
		if hidden := treatment.Hidden || column.Withheld; hidden && isKey {
			return nil, fault.Table("the column %s is left out, but rows are found by it", column.Name)
		} else if hidden || !wants(column) && !refers && !isKey {
			continue
		}
		recode := newRecoder(column.Type.Kind, treatment, hashKey, isKey)
		column.Name, column.Type = cmp.Or(treatment.Name, column.Name), cmp.Or(treatment.Type, column.Type)
		if recode != nil {
			column.Default = nil
		}
		if recode != nil && len(column.Fill) > 0 && change.Cell(column.Fill.Body()).HasValue() {
			// Only a target that adds the column in place needs this, and it refuses an absent cell.
			fill, err := recode(change.BeginRow(nil, 1), column.Fill.Body())
			if column.Fill = fill; err != nil {
				column.Fill = append(change.BeginRow(nil, 1), change.Absent...)
			}
		}
		kept, projected.Columns, p.recoders = append(kept, at), append(projected.Columns, column), append(p.recoders, recode)
	}
	if len(shape.orPlain().Columns) == 0 && !shape.Filters() && (len(kept) == len(source.Columns) || len(kept) == 0) {
		return p, nil
	} else if len(kept) == 0 {
		return nil, fault.Table("all of its columns are left out")
	}
	moved := func(positions []int) (result []int) {
		for _, at := range positions {
			result = append(result, slices.Index(kept, at))
		}
		return result
	}
	projected.Key, projected.Identity = moved(source.Key), moved(source.Identity)
	p.Table, p.kept = &projected, kept
	var err error
	p.filter, err = newFilter(source, shape)
	return p, err
}

// loses reports whether a column is left out, or gets other values.
func (p *Projection) loses(id change.ColumnID) bool {
	return p.shape.Alters(id) || p.Table.Position(id) < 0
}

// Rows projects the whole rows that pass the filter. The result is valid until the projection is used again.
func (p *Projection) Rows(rows change.Rows) (_ change.Rows, err error) {
	if p.kept == nil {
		return rows, nil
	}
	p.rows = p.rows[:0]
	for row := range rows.All() {
		p.after = row.Cells(p.after)
		if verdict, err := p.filter.judge(p.after); err != nil {
			return nil, err
		} else if verdict != in {
			continue
		}
		if p.rows, err = p.appendRow(p.rows, p.after, true); err != nil {
			return nil, err
		}
	}
	return p.rows, nil
}

// Fate is what a projection has made of a record.
type Fate int

// The fates.
const (
	// Skipped is a change to a row that the subscriber does not have.
	Skipped Fate = iota
	// Certain is a change like any of the source's.
	Certain
	// Doubtful is an Update or Delete whose old row the subscriber may or may not
	// have. The new row of such an Update is whole, and has to be there afterwards.
	Doubtful
)

var errPartialRow = fault.Table("the source left out cells that `where` needs")

// Record projects a record in place. A row that enters the filter makes an
// Insert, and one that leaves it a Delete. The rows are valid as those of [Projection.Rows] are.
func (p *Projection) Record(record *change.Record) (fate Fate, err error) {
	switch {
	case p.kept == nil:
		return Certain, nil
	case record.Kind == change.Prune && p.loses(record.Pruning().Column):
		return Skipped, fault.Table("a partition's rows went, and the column that names them is left out or changed")
	case record.Kind != change.Insert && record.Kind != change.Update && record.Kind != change.Delete && record.Kind != change.Cascade:
		return Certain, nil
	}
	if p.before, err = p.split(record.Old, p.before); err == nil {
		p.after, err = p.split(record.New, p.after)
	}
	if fate = Certain; err == nil && p.filter != nil {
		fate, err = p.sift(record)
	}
	if err != nil || fate == Skipped {
		return Skipped, err
	}
	if p.old, err = p.appendRow(p.old[:0], p.before, false); err == nil {
		p.rows, err = p.appendRow(p.rows[:0], p.after, true)
	}
	record.Old, record.New = p.old, p.rows
	return fate, err
}

func (p *Projection) split(row change.Row, buffer []change.Cell) ([]change.Cell, error) {
	if len(row) == 0 {
		return buffer[:0], nil
	} else if row.Count() != len(p.source.Columns) {
		return buffer, fault.Table("a change has %d columns where the table has %d", row.Count(), len(p.source.Columns))
	}
	return row.Cells(buffer), nil
}

// sift decides what a change means to the filtered table, and leaves its rows in before and after.
func (p *Projection) sift(record *change.Record) (fate Fate, err error) {
	if record.Kind == change.Update {
		p.completeUpdate()
	}
	was, is := out, out
	if len(p.before) > 0 {
		was, err = p.filter.judge(p.before)
	}
	if len(p.after) > 0 && err == nil {
		is, err = p.filter.judge(p.after)
	}
	switch partial := func(at int) bool { return p.after[at].IsAbsent() }; {
	case err != nil || was == out && is == out:
		return Skipped, err
	case record.Kind == change.Cascade:
		return Certain, nil
	case is == unknown, is == in && was != in && slices.ContainsFunc(p.kept, partial), was == unknown && len(p.source.Identity) == 0:
		return Skipped, errPartialRow
	case was == out:
		record.Kind, p.before = change.Insert, p.before[:0]
	case is == out:
		record.Kind, p.after = change.Delete, p.after[:0]
	}
	if was == unknown {
		return Doubtful, nil
	}
	return Certain, nil
}

// completeUpdate gives each row of an update what the other tells of it.
func (p *Projection) completeUpdate() {
	if len(p.before) == 0 {
		for range p.after {
			p.before = append(p.before, change.Absent)
		}
		for _, at := range p.source.Identity {
			p.before[at] = p.after[at]
		}
	}
	for at, cell := range p.after {
		if cell.IsAbsent() {
			p.after[at] = p.before[at]
		}
	}
}

func (p *Projection) appendRow(dst []byte, cells []change.Cell, isNew bool) ([]byte, error) {
	if len(cells) == 0 {
		return dst, nil
	}
	start := len(dst)
	dst, p.misfits = change.BeginRow(dst, len(p.kept)), p.misfits[:0]
	for to, at := range p.kept {
		if p.recoders[to] == nil || !cells[at].HasValue() {
			dst = append(dst, cells[at]...)
		} else if extended, err := p.recoders[to](dst, cells[at]); err == nil {
			dst = extended
		} else if p.Reject == nil && isNew || slices.Contains(p.Table.Identity, to) || slices.Contains(p.Table.Key, to) {
			return dst, fault.Table("the column %s holds a value that cannot be a %s as it is: give it another type", p.source.Columns[at].Name, p.Table.Columns[to].Type.Kind)
		} else if dst = append(dst, change.Null...); isNew {
			p.misfits = append(p.misfits, to)
		}
	}
	for _, to := range p.misfits {
		p.cells = change.Row(dst[start:]).Cells(p.cells)
		p.Reject(p.cells, to, p.source.Columns[p.kept[to]].Type.Kind, cells[p.kept[to]].Value())
	}
	return dst, nil
}
