package client

import (
	"bytes"
	"fmt"

	"tailrace/change"
	"tailrace/internal/dialect/mysql/schema"
)

// Printable wraps an expression of the column's type so that the server prints
// its whole value, in the form that [AppendField] reads.
func Printable(column *schema.Column, expression string) string {
	switch column.Base {
	case "float", "double":
		return expression + " * 1e0" // The columns themselves print fewer digits than they hold.
	case "bit":
		return "CAST(" + expression + " AS UNSIGNED)"
	default:
		return expression
	}
}

// AppendField appends the cell for a field that a [Step] was passed.
func AppendField(dst []byte, kind change.Kind, field []byte) ([]byte, error) {
	switch {
	case field == nil:
		return append(dst, change.Null...), nil
	case kind == change.Text || kind == change.Bytes:
		return change.AppendCell(dst, field), nil
	case kind == change.JSON && bytes.IndexByte(field, '\n') >= 0:
		// MySQL 5.7 forgets to escape the line breaks in base64.
		return change.AppendCell(dst, bytes.ReplaceAll(field, []byte("\n"), []byte(`\n`))), nil
	default:
		return change.AppendParsed(dst, kind, field)
	}
}

// AppendRow appends the row for one field per column.
func AppendRow(dst []byte, columns []change.Column, fields [][]byte) (_ []byte, err error) {
	dst = change.BeginRow(dst, len(columns))
	for i := range columns {
		if dst, err = AppendField(dst, columns[i].Type.Kind, fields[i]); err != nil {
			return dst, fmt.Errorf("column %s: %w", columns[i].Name, err)
		}
	}
	return dst, nil
}
