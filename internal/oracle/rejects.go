package oracle

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// reject is a row of _tailrace_rejects.
type reject struct{ table, rowKey, column, value, reason string }

// readRejects fails on a reject outside the allowed columns.
func readRejects(ctx context.Context, target *Database, tables []*table, allowed []string) ([]reject, error) {
	name := tableName{name: "_tailrace_rejects"}
	if target.engine.defaultSchema != "" {
		name.schema = "_tailrace"
	}
	if find(tables, name) == nil {
		return nil, nil
	}
	var (
		rejects []reject
		r       reject
	)
	err := target.each(ctx, "SELECT table_name, coalesce(row_key, ''), column_name, value, reason FROM "+target.engine.qualified(name),
		func() { rejects = append(rejects, r) }, &r.table, &r.rowKey, &r.column, &r.value, &r.reason)
	if err != nil {
		return nil, fmt.Errorf("read the rejects: %w", err)
	}
	for i := range rejects {
		r := &rejects[i]
		r.table = r.table[strings.LastIndex(r.table, ".")+1:]
		if !slices.Contains(allowed, r.table+"."+r.column) {
			return nil, fmt.Errorf("%s.%s should hold %.70q, which was rejected: %s", r.table, r.column, r.value, r.reason)
		}
	}
	return rejects, nil
}

// withoutRejected returns a source row with NULL for each value that is recorded as a reject of that row.
func (p *pair) withoutRejected(row []cell) []cell {
	kept := slices.Clone(row)
	for _, r := range p.rejects {
		i := slices.IndexFunc(p.source.table.columns, func(c column) bool { return c.name == r.column })
		if r.table != p.source.table.name || i < 0 || !p.isKeyOf(r.rowKey, row) {
			continue
		}
		// A text column cannot keep every original as it is, NUL for one.
		if spell := p.spellings[i]; spell(cell{text, r.value}) == spell(row[i]) || r.value == hexText(row[i].text) {
			kept[i] = cell{}
		}
	}
	return kept
}

// isKeyOf reports whether a reject's row_key names each of the row's key values.
func (p *pair) isKeyOf(rowKey string, row []cell) bool {
	words := strings.FieldsFunc(rowKey, func(r rune) bool { return strings.ContainsRune(` ,=:"'()[]{}`, r) })
	for i, c := range p.source.table.columns {
		if c.key && !slices.Contains(words, row[i].text) {
			return false
		}
	}
	return true
}
