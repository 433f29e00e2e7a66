package sqlite

import (
	"bytes"
	"cmp"

	direct "zombiezen.com/go/sqlite"

	"tailrace/change"
	"tailrace/internal/dialect"
)

// KeyColumns are those of the primary key.
func KeyColumns(table *change.Table) []change.Column {
	columns := make([]change.Column, len(table.Key))
	for i, at := range table.Key {
		columns[i] = table.Columns[at]
	}
	return columns
}

// KeyNames are their quoted names.
func KeyNames(table *change.Table) []string {
	names := make([]string, len(table.Key))
	for i, at := range table.Key {
		names[i] = Quote(table.Columns[at].Name)
	}
	return names
}

// Finder reads single rows by their key.
type Finder struct {
	statement  *direct.Stmt
	table      *change.Table
	keyColumns []change.Column
	// keyAt holds the places of the key in a result.
	keyAt    []int
	row, key change.Row
	cells    []change.Cell
}

// NewFinder looks rows up by the named columns: the key, or else the rowid. Their cells have the types of keyColumns.
func (c *Conn) NewFinder(table *change.Table, names []string, keyColumns []change.Column) (*Finder, error) {
	query, keyAt := selectAll(table), table.Key
	if len(keyAt) == 0 {
		query, keyAt = selectAll(table, names...), []int{len(table.Columns)}
	}
	where := dialect.Join(names, " AND ", func(_ int, name string) string { return name + " IS ?" })
	statement, _, err := c.PrepareTransient(query + " WHERE " + where)
	if err != nil {
		return nil, err
	}
	return &Finder{statement: statement, table: table, keyColumns: keyColumns, keyAt: keyAt}, nil
}

// Find returns the row with exactly this key, or none. It is valid until the next call.
func (f *Finder) Find(key change.Row) (_ change.Row, err error) {
	f.cells = key.Cells(f.cells)
	for i, cell := range f.cells {
		bind(f.statement, i+1, f.keyColumns[i].Type.Kind, cell)
	}
	defer func() { err = cmp.Or(err, f.statement.Reset()) }()
	for {
		if found, err := f.statement.Step(); !found {
			return nil, err
		}
		// Under a collation, a row that was found may have another spelling of the key.
		f.key = change.BeginRow(f.key[:0], len(f.keyAt))
		for i, at := range f.keyAt {
			if f.key, err = appendStored(f.key, &f.keyColumns[i].Type, f.statement, at); err != nil {
				return nil, err
			}
		}
		if bytes.Equal(f.key, key) {
			if f.row, err = AppendRow(f.row[:0], f.table.Columns, f.statement, 0); err != nil {
				return nil, err
			}
			return f.row, nil
		}
	}
}

// Close frees the statement.
func (f *Finder) Close() { _ = f.statement.Finalize() }

func bind(statement *direct.Stmt, parameter int, kind change.Kind, cell change.Cell) {
	if !cell.HasValue() {
		statement.BindNull(parameter)
		return
	}
	value := cell.Value()
	if kind == change.Variant {
		kind, value = change.Unwrap(value)
	}
	switch kind {
	case change.Int64:
		statement.BindInt64(parameter, change.Int(value))
	case change.Float64:
		statement.BindFloat(parameter, change.Float(value))
	case change.Text:
		statement.BindText(parameter, string(value))
	default:
		statement.BindBytes(parameter, value)
	}
}
