package postgres

import (
	"regexp"
	"strings"

	"tailrace/change"
)

// printedConstant is how the server prints one: bare, or quoted and with its type.
var printedConstant = regexp.MustCompile(`^(?:([\w.]+)|'((?:[^']|'')*)'::[\w ]+)$`)

// defaultRow is a [change.Column.Default].
func (a *Attribute) defaultRow() change.Row {
	if a.Default == nil {
		return nil
	} else if *a.Default == "" {
		return append(change.BeginRow(nil, 1), change.Absent...)
	}
	parts := printedConstant.FindStringSubmatch(*a.Default)
	if parts == nil {
		return nil
	}
	row, err := change.AppendParsed(change.BeginRow(nil, 1), a.Type.Kind, []byte(parts[1]+strings.ReplaceAll(parts[2], "''", "'")))
	if err != nil {
		return nil
	}
	return row
}
