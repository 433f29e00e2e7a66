package staged

import (
	"context"
	"slices"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
	"tailrace/subscribe"
)

// Reshape gives a table, in place, the definition that its source table now has,
// and the given name in the same schema. An error marked [fault.Table] says that
// only a load can.
func (s *Session) Reshape(ctx context.Context, from *Layout, oldSource string, source *change.Table, shape *subscribe.Shape, name dialect.Name) (*Layout, error) {
	to, err := s.PlanShaped(ctx, source, shape, name)
	if err != nil {
		return nil, err
	}
	to.Journal = from.Journal
	if !slices.Equal(pickIDs(from, from.Key), pickIDs(to, to.Key)) || to.Journal != nil && !slices.Equal(pickIDs(from, from.Identity), pickIDs(to, to.Identity)) {
		return nil, fault.Table("its key changed")
	}
	rejects, err := s.renameRejects(ctx, oldSource, source.String())
	if err != nil {
		return nil, err
	}
	alteration := s.dropAndRename(from, to, from.Columns)
	for at, column := range to.Columns {
		was := slices.Index(from.IDs, to.IDs[at])
		if was < 0 {
			fill := change.Null
			if row := source.Columns[at].Fill; len(row) > 0 {
				fill = row.Body()
			}
			if fits := s.Fits(column.Type); fill.IsAbsent() || fits != nil && fill.HasValue() && !fits(fill.Value()) {
				return nil, fault.Table("the target cannot hold the default of the new column %s", column.Name)
			}
			alteration.Add = append(alteration.Add, dialect.Addition{Column: column, Fill: fill})
		} else if old := from.Columns[was]; !converts(old.Type, column.Type) || old.SQL != column.SQL && rejects > 0 {
			// A wider column may hold what was rejected before.
			return nil, fault.Table("the type of column %s changed", column.Name)
		} else if old.SQL != column.SQL {
			alteration.Retype = append(alteration.Retype, column)
		}
	}
	var filled []dialect.Addition
	if to.Journal != nil {
		if filled, err = s.keepColumns(ctx, alteration, from, to); err != nil {
			return nil, err
		}
	}
	if shape.Keeps() == subscribe.Changelog && to.Journal != nil {
		if _, err := s.Reshape(ctx, from.mirror(), source.String(), source, shape, to.Journal.Current); err != nil {
			return nil, err
		}
	}
	if from.Name != name {
		if err := s.Rename(ctx, from.Name, name.Table); err != nil {
			return nil, err
		}
	}
	if err := s.alterIfNeeded(ctx, alteration); err != nil {
		return nil, err
	}
	for _, added := range filled {
		if err := s.fillCurrent(ctx, to, added); err != nil {
			return nil, err
		}
	}
	return to, s.Index(ctx, to.stored())
}

// converts reports whether every target turns the values of one type into the
// very cells that the source has after a change to the other.
func converts(from, to change.Type) bool {
	integers := []change.Kind{change.Int16, change.Int32, change.Int64}
	if rank := slices.Index(integers, from.Kind); rank >= 0 {
		return slices.Index(integers, to.Kind) >= rank
	}
	return from.Kind == to.Kind && (from.Scale == to.Scale || to.Precision == 0)
}

func pickIDs(layout *Layout, positions []int) []change.ColumnID {
	ids := make([]change.ColumnID, len(positions))
	for i, at := range positions {
		ids[i] = layout.IDs[at]
	}
	return ids
}

func (s *Session) alterIfNeeded(ctx context.Context, alteration *dialect.Alteration) error {
	if !alters(alteration) {
		return nil
	}
	return s.Alter(ctx, alteration)
}

func alters(a *dialect.Alteration) bool {
	return a.Rekey || len(a.Drop)+len(a.Rename)+len(a.Retype)+len(a.Add) > 0
}

// dropAndRename begins an alteration with the fates of from's columns, as far as they are among existing.
func (s *Session) dropAndRename(from, to *Layout, existing []dialect.Column) *dialect.Alteration {
	alteration := &dialect.Alteration{To: &to.Table}
	var second []dialect.Renaming
	for was, column := range from.Columns {
		if s.columnNamed(existing, column.Name) < 0 {
			continue
		}
		at := slices.Index(to.IDs, from.IDs[was])
		switch {
		case at < 0:
			alteration.Drop = append(alteration.Drop, column.Name)
		case to.Columns[at].Name == column.Name:
		case s.columnNamed(existing, to.Columns[at].Name) < 0:
			alteration.Rename = append(alteration.Rename, dialect.Renaming{From: column.Name, To: to.Columns[at].Name})
		default:
			// Columns may have swapped names.
			aside := dialect.OwnName("rename", column.Name)
			alteration.Rename = append(alteration.Rename, dialect.Renaming{From: column.Name, To: aside})
			second = append(second, dialect.Renaming{From: aside, To: to.Columns[at].Name})
		}
	}
	alteration.Rename = append(alteration.Rename, second...)
	return alteration
}

func (s *Session) columnNamed(columns []dialect.Column, name string) int {
	return slices.IndexFunc(columns, func(c dialect.Column) bool { return s.fold(c.Name) == s.fold(name) })
}
