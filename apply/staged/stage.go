package staged

import (
	"context"
	"slices"

	"tailrace/change"
	"tailrace/internal/dialect"
)

// stage is rows made ready for a statement.
type stage struct {
	columns []dialect.Column
	rows    change.Rows
	// values are the table's new values in terms of t and s.
	values []string
}

// stage prepares rows that hold the leading columns and then the table's. In
// partial rows each absent cell becomes NULL, and a flag says to keep t's value.
func (w *Writer) stage(ctx context.Context, s *Session, rows change.Rows, leading []dialect.Column, partial bool) (stage, error) {
	rows, err := w.Screen.Pass(rows, len(leading), true)
	if err != nil {
		return stage{}, err
	}
	columns := slices.Concat(leading, w.Layout.Columns)
	var flagged []int
	if partial {
		flag := dialect.Column{Type: change.Type{Kind: change.Int16}}
		if flag.SQL, err = s.Declare(ctx, flag.Type, false); err != nil {
			return stage{}, err
		}
		flagged = everAbsent(rows, len(columns))
		rows, columns = flagAbsent(rows, flagged), append(columns, slices.Repeat([]dialect.Column{flag}, len(flagged))...)
	}
	result := stage{columns: dialect.StageColumns(columns), rows: rows}
	for at, column := range w.Layout.Columns {
		value := "s." + result.columns[len(leading)+at].Name
		if i := slices.Index(flagged, len(leading)+at); i >= 0 {
			flag := result.columns[len(columns)-len(flagged)+i]
			value = "CASE WHEN s." + flag.Name + " = 1 THEN t." + s.Quote(column.Name) + " ELSE " + value + " END"
		}
		result.values = append(result.values, value)
	}
	return result, nil
}

// everAbsent lists the positions at which any row has an absent cell.
func everAbsent(rows change.Rows, count int) (found []int) {
	absent := make([]bool, count)
	var cells []change.Cell
	for row := range rows.All() {
		cells = row.Cells(cells)
		for at, cell := range cells {
			absent[at] = absent[at] || cell.IsAbsent()
		}
	}
	for at := range absent {
		if absent[at] {
			found = append(found, at)
		}
	}
	return found
}

func flagAbsent(rows change.Rows, flagged []int) (result change.Rows) {
	var cells []change.Cell
	for row := range rows.All() {
		cells = row.Cells(cells)
		result = change.BeginRow(result, len(cells)+len(flagged))
		for _, cell := range cells {
			if cell.IsAbsent() {
				cell = change.Null
			}
			result = append(result, cell...)
		}
		for _, at := range flagged {
			var flag int64
			if cells[at].IsAbsent() {
				flag = 1
			}
			result = change.AppendInt(result, change.Int16, flag)
		}
	}
	return result
}
