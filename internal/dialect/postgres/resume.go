package postgres

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tailrace/capture"
	"tailrace/change"
)

// Resplit serves [capture.Resumer]. A row stays on its page until it is changed or its file is rewritten.
func (s *Snapshot) Resplit(ctx context.Context, table *change.Table, ranges []string) ([]capture.Part, error) {
	relation, err := s.Relation(ctx, table)
	if err != nil {
		return nil, err
	}
	// Lookup would not find the operators of an extension's type.
	if slices.ContainsFunc(table.Identity, func(at int) bool {
		return relation.Attributes[at].BaseOID >= firstAddedType && relation.Attributes[at].Labels == nil
	}) {
		return nil, capture.ErrTableChanged
	}
	extents, err := s.measure(ctx, relation, relation.Leaves)
	if err != nil {
		return nil, err
	}
	parts := make([]capture.Part, len(ranges))
	for i, text := range ranges {
		var oid, node uint32
		var first, end int64
		_, err := fmt.Sscanf(text, rangeFormat, &oid, &node, &first, &end)
		at := slices.IndexFunc(relation.Leaves, func(leaf *Relation) bool { return leaf.OID == oid && leaf.FileNode == node && !leaf.Foreign })
		if err != nil || at < 0 {
			return nil, capture.ErrTableChanged
		}
		parts[i] = s.part(relation, relation.Leaves[at], extents[at], first, end)
	}
	return parts, nil
}

// Lookup serves [capture.Resumer].
func (s *Snapshot) Lookup(ctx context.Context, table *change.Table, identities change.Rows, emit func(change.Rows) error) error {
	relation, err := s.Relation(ctx, table)
	if err != nil || len(identities) == 0 || len(relation.Leaves) == 0 {
		return err
	}

	rows := selection{table: relation, from: relation, leaves: relation.Leaves, where: relation.identityIn(table.Identity, identities)}
	return s.read(ctx, rows, capture.Exactly(table, identities, emit))
}

func (r *Relation) identityIn(positions []int, identities change.Rows) string {
	texts := make([][]string, len(positions))
	var cells []change.Cell
	for identity := range identities.All() {
		cells = identity.Cells(cells)
		for i, at := range positions {
			texts[i] = append(texts[i], Literal(string(change.AppendText(nil, r.Attributes[at].Type.Kind, cells[i].Value()))))
		}
	}
	var columns, casts, arrays, names, leaves []string
	for i, at := range positions {
		name := "k" + strconv.Itoa(i)
		columns, casts = append(columns, Quote(r.Attributes[at].Name)), append(casts, "u."+name+"::"+r.Attributes[at].SQLType)
		arrays, names = append(arrays, "ARRAY["+strings.Join(texts[i], ",")+"]"), append(names, name)
	}
	// A partition that was attached after the snapshot would show its older rows.
	for _, leaf := range r.Leaves {
		leaves = append(leaves, strconv.FormatUint(uint64(leaf.OID), 10))
	}
	list := func(items []string) string { return strings.Join(items, ", ") }
	return fmt.Sprintf("tableoid = ANY ('{%s}') AND (%s) IN (SELECT %s FROM unnest(%s) u (%s))", list(leaves), list(columns), list(casts), list(arrays), list(names))
}
