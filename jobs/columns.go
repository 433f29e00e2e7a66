package jobs

import (
	"fmt"
	"slices"
	"strings"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/jobs/formula"
)

func column(name string, kind change.Kind) change.Column {
	return change.Column{Name: name, Type: change.Type{Kind: kind}}
}

func columnNames(columns []change.Column) (names []string) {
	for _, column := range columns {
		names = append(names, column.Name)
	}
	return names
}

func namesAt(columns []dialect.Column) (names []string) {
	for _, column := range columns {
		names = append(names, column.Name)
	}
	return names
}

func keyNames(table *dialect.Table) []string { return namesAt(table.Pick(table.Key)) }

// position finds a name, in another case if need be, or returns -1.
func position(names []string, name string) int {
	if at := slices.Index(names, name); at >= 0 {
		return at
	}
	return slices.IndexFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

// positions finds all of the wanted names.
func positions(names, wanted []string) (found []int, _ error) {
	for _, name := range wanted {
		if found = append(found, position(names, name)); found[len(found)-1] < 0 {
			return nil, fmt.Errorf("there is no column %s among %s", name, strings.Join(names, ", "))
		}
	}
	return found, nil
}

// keyAmong finds a key's columns. Without all of them there is no key.
func keyAmong(columns []change.Column, key []string) []int {
	found, _ := positions(columnNames(columns), key)
	return found
}

func appendAs(dst []byte, cell change.Cell, from, to change.Type) ([]byte, error) {
	if formula.Holds(to, from) {
		return append(dst, cell...), nil
	}
	return formula.To(to).Append(dst, formula.Of(from.Kind, cell))
}
