package staged

import (
	"context"
	"slices"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
)

// Publish puts a shadow table's rows under the given name, and returns the layout
// there. A table of that name, last known as previous or else nil, keeps what
// users have added to it: views, grants, indexes and columns. The shadow may remain.
func (s *Session) Publish(ctx context.Context, shadow, previous *Layout, name dialect.Name) (*Layout, error) {
	published := shadow.Named(name)
	existing, err := s.Describe(ctx, name)
	if err != nil {
		return nil, err
	} else if existing == nil {
		return published, s.Rename(ctx, shadow.Name, name.Table)
	}
	if err := s.refuseInterference(ctx, name); err != nil {
		return nil, err
	}
	wanted, err := s.describeShadow(ctx, shadow)
	if err != nil {
		return nil, err
	}
	alteration := s.refit(existing, wanted, previous, published)
	swapper, swaps := s.Session.(dialect.Swapper)
	if !swaps {
		return published, s.refill(ctx, shadow, alteration)
	}
	twin := dialect.Name{Schema: name.Schema, Table: dialect.OwnName("twin", name.Table)}
	if !alters(alteration) {
		if err := s.refill(ctx, shadow, alteration); err != nil {
			return nil, err
		}
		return published, s.Drop(ctx, twin) // A crash just after the swap has left the old rows there.
	}
	// DDL would commit the deletion and show readers an empty table.
	alteration.To = &published.Named(twin).Table
	if err := swapper.CloneEmpty(ctx, name, twin); err != nil {
		return nil, err
	}
	if err := s.refill(ctx, shadow, alteration); err != nil {
		return nil, err
	}
	if err := swapper.Swap(ctx, name, twin); err != nil {
		return nil, err
	}
	return published, s.Drop(ctx, twin)
}

func (s *Session) refuseInterference(ctx context.Context, name dialect.Name) error {
	if inspector, inspects := s.Session.(dialect.Inspector); inspects {
		return inspector.Interference(ctx, name)
	}
	return nil
}

// describeShadow gives its types in the engine's own spelling, which can be compared with another table's.
func (s *Session) describeShadow(ctx context.Context, shadow *Layout) (*dialect.Table, error) {
	table, err := s.Describe(ctx, shadow.Name)
	if table == nil && err == nil {
		err = fault.Table("its shadow table %s was dropped", shadow.Name)
	}
	return table, err
}

func (s *Session) refill(ctx context.Context, shadow *Layout, alteration *dialect.Alteration) error {
	table := alteration.To
	if err := s.Empty(ctx, table.Name); err != nil {
		return err
	}
	if err := s.alterIfNeeded(ctx, alteration); err != nil {
		return err
	}
	if _, err := s.Exec(ctx, dialect.InsertSelect(s, table, dialect.Names(s, table.Columns), shadow.Name.SQL(s))); err != nil {
		return err
	}
	return s.Index(ctx, table)
}

// refit says how the existing table, once emptied, comes to have the wanted columns and key.
func (s *Session) refit(existing, wanted *dialect.Table, previous, to *Layout) *dialect.Alteration {
	alteration := s.dropAndRename(s.pairColumns(existing, previous, to), to, existing.Columns)
	alteration.Emptied = true
	columns := slices.Clone(existing.Columns)
	for _, name := range alteration.Drop {
		columns[s.columnNamed(columns, name)].Name = dialect.DoomedName(name)
	}
	for _, renaming := range alteration.Rename {
		columns[s.columnNamed(columns, renaming.From)].Name = renaming.To
	}
	for _, column := range to.Columns {
		if at := s.columnNamed(columns, column.Name); at < 0 {
			alteration.Add = append(alteration.Add, dialect.Addition{Column: column, Fill: change.Null})
		} else if described := s.columnNamed(wanted.Columns, column.Name); described < 0 || columns[at].SQL != wanted.Columns[described].SQL {
			alteration.Retype = append(alteration.Retype, column)
		}
	}
	alteration.Rekey = len(existing.Key) > 0 && !slices.EqualFunc(existing.Key, wanted.Key, func(has, wants int) bool {
		return s.fold(columns[has].Name) == s.fold(wanted.Columns[wants].Name)
	})
	return alteration
}

// pairColumns returns the columns that Tailrace made, each with the id of the one
// that takes its place, or 0. A name that stays counts for more than an id, since
// the rows are replaced anyway and users' views know columns by name.
func (s *Session) pairColumns(existing *dialect.Table, previous, to *Layout) *Layout {
	if previous == nil {
		return &Layout{}
	}
	paired := previous.Orphaned()
	for was, column := range previous.Columns {
		if at := s.columnNamed(to.Columns, column.Name); at >= 0 {
			paired.IDs[was] = to.IDs[at]
		} else if at := slices.Index(to.IDs, previous.IDs[was]); at >= 0 && s.columnNamed(existing.Columns, to.Columns[at].Name) < 0 {
			paired.IDs[was] = to.IDs[at]
		}
	}
	return paired
}
