package postgres

import (
	"fmt"
	"slices"

	"tailrace/change"
)

// Fingerprint is what a source remembers of a column, to tell later whether DDL changed its values.
type Fingerprint struct {
	BaseOID    uint32   `json:"base,omitempty"`
	Xmin       uint32   `json:"xmin,omitempty"`
	Expression uint32   `json:"expression,omitempty"`
	Spelling   []string `json:"spelling,omitempty"`
}

// Fingerprint is that of the attribute now.
func (a *Attribute) Fingerprint() Fingerprint {
	return Fingerprint{BaseOID: a.BaseOID, Xmin: a.Xmin, Expression: a.Expression, Spelling: a.Spelling}
}

// Past is a relation as it was when a source last defined it.
type Past struct {
	Table  *change.Table
	Column func(change.ColumnID) Fingerprint
	// FileNode is that of a leaf, if the table had it.
	FileNode func(leaf uint32) (node uint32, had bool)
}

// Evolve sets the Fill of table, which defines the relation now, and says why
// DDL on columns may have changed the rows, or nothing. An enum, or an array of one,
// may gain labels: a cell from before a new label was renamed is the caller's to catch.
func (r *Relation) Evolve(table *change.Table, past Past) (stale string) {
	var leaves []*Relation
	rewritten := false
	for _, leaf := range r.Leaves {
		if node, had := past.FileNode(leaf.OID); had {
			leaves, rewritten = append(leaves, leaf), rewritten || node != leaf.FileNode
		}
	}
	for i, attribute := range r.Attributes {
		column := &table.Columns[i]
		var trouble string
		if at := past.Table.Position(column.ID); at < 0 {
			column.Fill, trouble = attribute.fill(leaves, rewritten)
		} else if trouble = attribute.alteration(past.Column(column.ID), past.Table.Columns[at].Type, rewritten); trouble == "" {
			column.Fill = past.Table.Columns[at].Fill
		}
		if trouble != "" && stale == "" {
			stale = fmt.Sprintf("the column %s %s", attribute.Name, trouble)
		}
	}
	return stale
}

// alteration says how a column's values may have changed. A rewrite that comes
// with any change to the column can hide ALTER TYPE … USING, even to the same type.
func (a *Attribute) alteration(was Fingerprint, wasType change.Type, rewritten bool) string {
	switch {
	case rewritten && was.Xmin != a.Xmin:
		return "was altered and the table rewritten"
	case wasType.Kind != a.Type.Kind, a.Type.Kind != change.Text && was.BaseOID != a.BaseOID:
		return "changed its type"
	case a.Expression != 0 && a.Expression != was.Expression:
		return "is generated differently"
	case len(a.Spelling) != len(was.Spelling) && a.Labels == nil && a.ElementLabels == nil,
		slices.ContainsFunc(was.Spelling, func(entry string) bool { return !slices.Contains(a.Spelling, entry) }):
		return "has a type whose labels or fields changed"
	default:
		return ""
	}
}

// fill returns the value that the rows of the leaves took when the column was added.
func (a *Attribute) fill(leaves []*Relation, rewritten bool) (fill change.Row, trouble string) {
	if rewritten || a.Generated != "" {
		return nil, "was added with a value for each row"
	}
	for i, leaf := range leaves {
		var row change.Row
		if missing := leaf.Named(a.Name).Missing; missing != nil {
			var err error
			if row, err = change.AppendParsed(change.BeginRow(nil, 1), a.Type.Kind, []byte(*missing)); err != nil {
				return nil, "was added with a default that cannot be read"
			}
		}
		if i > 0 && !slices.Equal(row, fill) {
			return nil, "was added with different values in its partitions"
		}
		fill = row
	}
	return fill, ""
}
