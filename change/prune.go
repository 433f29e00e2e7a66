package change

// Pruning selects the rows of a partition by their cell in one column.
type Pruning struct {
	Column ColumnID
	// Values, if there are any, are those that the rows have. One may be NULL.
	Values []Cell
	// Otherwise the rows have From <= value < Below, where NULL is no bound. The
	// column is then an integer, a date or a timestamp.
	From, Below Cell
}

// Record returns the Prune record.
func (p Pruning) Record(table TableID) Record {
	if len(p.Values) > 0 {
		p.From, p.Below = Null, Null
	}
	row := AppendInt(BeginRow(nil, 3+len(p.Values)), Int32, int64(p.Column))
	for _, cell := range append([]Cell{p.From, p.Below}, p.Values...) {
		row = append(row, cell...)
	}
	return Record{Kind: Prune, Table: table, New: row}
}

// Pruning is what a Prune record selects. It points into the record.
func (r *Record) Pruning() Pruning {
	cells := Row(r.New).Cells(nil)
	return Pruning{Column: ColumnID(Int(cells[0].Value())), From: cells[1], Below: cells[2], Values: cells[3:]}
}
