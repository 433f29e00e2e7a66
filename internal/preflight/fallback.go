package preflight

import (
	"cmp"
	"maps"
	"slices"

	"tailrace/change"
)

// Fallbacks notes, type by type, the columns that are not text at the source and are at the target.
func (f *Findings) Fallbacks(tables []*change.Table, landsAsText func(table *change.Table, column int) bool) {
	byType := map[string][]string{}
	for _, table := range tables {
		for at, column := range table.Columns {
			if t := column.Type; t.Kind != change.Text && t.Kind != change.Bytes && landsAsText(table, at) {
				name := cmp.Or(t.Declared, string(t.Kind))
				if t.Kind == change.Variant {
					name = "a mix of types"
				} else if name == string(change.Native) {
					name = "a type of the source's own"
				}
				byType[name] = append(byType[name], table.String()+"."+column.Name)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byType)) {
		f.Note("%s lands as text: %s", name, Some(byType[name]))
	}
}
