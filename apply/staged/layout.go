// Package staged writes changes to any SQL target as sets: inserts in bulk,
// updates and deletes through a staged relation and one statement each.
package staged

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/subscribe"
)

// Layout is a table at the target. Its columns are in the order of the source's
// rows. It is not modified once made.
type Layout struct {
	dialect.Table
	// IDs are those of the source's columns. They are 0 once their log is gone.
	IDs []change.ColumnID `json:"ids"`
	// Shape is what the rows were made by.
	Shape *subscribe.Shape `json:"shape,omitempty"`
	// Identity holds the positions by which changes name their row.
	Identity []int `json:"identity,omitempty"`
	// Journal is nil for a mirror, and for a shadow in any mode.
	Journal *Journal `json:"journal,omitempty"`
}

// Named returns the same layout under another name.
func (l *Layout) Named(name dialect.Name) *Layout {
	renamed := *l
	renamed.Name = name
	return &renamed
}

// With returns the layout and those columns of another that it lacks, tied to no log. Either may be nil.
func (l *Layout) With(other *Layout) *Layout {
	if other == nil {
		return l
	}
	var joined Layout
	if l != nil {
		joined = *l
	}
	for _, column := range other.Columns {
		if !slices.ContainsFunc(joined.Columns, func(c dialect.Column) bool { return strings.EqualFold(c.Name, column.Name) }) {
			joined.Columns, joined.IDs = append(slices.Clip(joined.Columns), column), append(slices.Clip(joined.IDs), 0)
		}
	}
	return &joined
}

// Orphaned returns the layout without its ties to a log's columns.
func (l *Layout) Orphaned() *Layout {
	orphan := *l
	orphan.IDs, orphan.Shape = make([]change.ColumnID, len(l.IDs)), nil
	return &orphan
}

// Exposes reports whether the table shows a column that a shape leaves out or hashes.
func (l *Layout) Exposes(shape *subscribe.Shape, source *change.Table) bool {
	return slices.ContainsFunc(source.Columns, func(column change.Column) bool {
		wanted, at := shape.Of(column.ID), slices.Index(l.IDs, column.ID)
		if at < 0 {
			at = slices.IndexFunc(l.Columns, func(c dialect.Column) bool { return c.Name == column.Name })
		}
		return at >= 0 && (wanted.Hidden || wanted.Hashed && l.Columns[at].Type != wanted.Type)
	})
}

// Projection turns a source table's rows into those of a layout, and returns the screen for those.
// With keep, values that a column's new type cannot hold await [Screen.Flush].
func (t *Target) Projection(l *Layout, source *change.Table, keep bool) (*subscribe.Projection, *Screen, error) {
	projection, err := subscribe.Project(source, l.Shape, t.Rules.HashKey, func(column change.Column) bool { return slices.Contains(l.IDs, column.ID) })
	if err != nil {
		return nil, nil, err
	}
	screen := t.Screen(projection.Table)
	projection.Reject = func(row []change.Cell, at int, kind change.Kind, value []byte) {
		if screen.Rejected++; keep {
			screen.keep(DescribeKey(screen.source, row), screen.source.Columns[at], kind, value)
		}
	}
	return projection, screen, nil
}

// Plan lays out a source table under the given name.
func (s *Session) Plan(ctx context.Context, source *change.Table, name dialect.Name) (*Layout, error) {
	return s.PlanShaped(ctx, source, nil, name)
}

// PlanShaped is Plan for a table that a shape has made.
func (s *Session) PlanShaped(ctx context.Context, source *change.Table, shape *subscribe.Shape, name dialect.Name) (*Layout, error) {
	layout := &Layout{Table: dialect.Table{Name: name}, Shape: shape, Identity: source.Identity}
	lookups := [][]int{source.Identity, source.Key}
	if len(source.Identity) > 0 {
		layout.Key = source.Key
		if len(source.Key) == 0 {
			layout.Key = source.Identity
		}
	}
	for _, reference := range source.References {
		lookups = append(lookups, positions(source, reference.Columns))
	}
	for _, lookup := range lookups {
		served := func(index []int) bool { return len(index) >= len(lookup) && slices.Equal(index[:len(lookup)], lookup) }
		if !served(layout.Key) && !slices.ContainsFunc(layout.Indexes, served) {
			layout.Indexes = append(layout.Indexes, lookup)
		}
	}
	indexed := slices.Concat(lookups...)
	taken := make(map[string]bool, len(source.Columns))
	for _, stamp := range stampsOf[shape.Keeps()] {
		taken[stamp.Name] = true
	}
	for at, column := range source.Columns {
		sql, err := s.Declare(ctx, column.Type, slices.Contains(indexed, at))
		if err != nil {
			return nil, err
		}
		name := freeName(s.Traits(), column.Name, func(name string) bool { return taken[s.fold(name)] })
		taken[s.fold(name)] = true
		layout.Columns = append(layout.Columns, dialect.Column{Name: name, Type: column.Type, SQL: sql})
		layout.IDs = append(layout.IDs, column.ID)
	}
	return layout, nil
}

func positions(table *change.Table, ids []change.ColumnID) []int {
	found := make([]int, len(ids))
	for i, id := range ids {
		found[i] = table.Position(id)
	}
	return found
}

// NameOf names a source table at the target. The keys of taken are results of [Target.Slot].
func (t *Target) NameOf(source *change.Table, taken map[string]bool) dialect.Name {
	name := dialect.Name{Table: source.Name}
	switch {
	case t.Traits().Schemas && source.Schema != "" && !strings.EqualFold(source.Schema, t.Traits().BarredSchema):
		name.Schema = shorten(t.Traits(), source.Schema, "")
	case t.Traits().Schemas:
		name.Schema = t.defaultSchema
	case source.Schema != "" && !source.InDefaultSchema:
		name.Table = source.Schema + "_" + source.Name
	}
	name.Table = freeName(t.Traits(), name.Table, func(table string) bool {
		return taken[t.Slot(dialect.Name{Schema: name.Schema, Table: table})]
	})
	return name
}

// Slot is equal for two names if the target takes them for the same table.
func (t *Target) Slot(name dialect.Name) string {
	return dialect.OwnName("table", t.fold(name.Schema), t.fold(name.Table))
}

func (t *Target) fold(name string) string {
	if t.Traits().FoldsCase {
		return strings.ToLower(name)
	}
	return name
}

// freeName is wanted, or else the first free one of wanted_2, wanted_3 and so on.
func freeName(traits dialect.Traits, wanted string, taken func(string) bool) string {
	name := shorten(traits, wanted, "")
	for n := 2; taken(name); n++ {
		name = shorten(traits, wanted, "_"+strconv.Itoa(n))
	}
	return name
}

func shorten(traits dialect.Traits, name, suffix string) string {
	for traits.MaxName > 0 && len(name)+len(suffix) > traits.MaxName {
		_, size := utf8.DecodeLastRuneInString(name)
		name = name[:len(name)-size]
	}
	return name + suffix
}
