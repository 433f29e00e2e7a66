package staged

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
	"tailrace/jobs/formula"
	"tailrace/subscribe"
)

// asideSuffix marks a column that keeps old values after its name has gone to another.
const asideSuffix = "_before"

// succession is how a journal comes to have a shadow's columns without losing a value.
type succession struct {
	*dialect.Alteration
	// heirs holds, for each new column, the old one whose values it carries on. That has no name if there is none.
	heirs []dialect.Column
}

func (s *Session) succeed(ctx context.Context, r *Reload, existing, wanted *dialect.Table, to *Layout) (*succession, error) {
	result := &succession{Alteration: &dialect.Alteration{To: to.stored()}, heirs: make([]dialect.Column, len(to.Columns))}
	paired := s.pairColumns(existing, r.Previous, to)
	erase := func(name string) {
		for _, column := range existing.Columns {
			aside := strings.HasPrefix(column.Name, name+asideSuffix) && s.columnNamed(to.Columns, column.Name) < 0
			if (aside || s.fold(column.Name) == s.fold(name)) && !slices.Contains(result.Drop, column.Name) {
				result.Drop = append(result.Drop, column.Name)
			}
		}
	}
	for _, hidden := range r.Hidden {
		if r.Previous != nil && slices.Contains(r.Previous.IDs, hidden.ID) {
			erase(r.Previous.Columns[slices.Index(r.Previous.IDs, hidden.ID)].Name)
		} else if s.columnNamed(to.Columns, hidden.Name) < 0 {
			erase(hidden.Name)
		}
	}
	for at, column := range to.Columns {
		old, hashed := column, column.Type == subscribe.HashType
		if was := slices.Index(paired.IDs, to.IDs[at]); was >= 0 && s.columnNamed(existing.Columns, paired.Columns[was].Name) >= 0 {
			old = paired.Columns[was]
		} else if hashed && s.columnNamed(existing.Columns, column.Name) >= 0 {
			if plain, err := s.holdsPlainText(ctx, existing, wanted.Columns[at]); err != nil {
				return nil, err
			} else if plain {
				old.Type = change.Type{}
			}
		}
		if hashed && old.Type != column.Type {
			erase(old.Name)
		}
		stored := s.columnNamed(existing.Columns, old.Name)
		carries := stored >= 0 && !slices.Contains(result.Drop, existing.Columns[stored].Name)
		switch {
		case !carries:
		case old.Type == subscribe.HashType && !hashed:
			carries = false
		case existing.Columns[stored].SQL == wanted.Columns[at].SQL && converts(old.Type, column.Type):
		case widens(old.Type, column.Type):
			result.Retype = append(result.Retype, column)
		default:
			carries = false
		}
		if !carries {
			result.Add = append(result.Add, dialect.Addition{Column: column, Fill: change.Null})
			continue
		}
		if result.heirs[at] = old; old.Name != column.Name {
			result.Rename = append(result.Rename, dialect.Renaming{From: old.Name, To: column.Name})
		}
	}
	s.setAside(result.Alteration, existing.Columns)
	return result, nil
}

// holdsPlainText looks at a column of which nothing is known.
func (s *Session) holdsPlainText(ctx context.Context, existing *dialect.Table, hashed dialect.Column) (bool, error) {
	if existing.Columns[s.columnNamed(existing.Columns, hashed.Name)].SQL != hashed.SQL {
		return true, nil
	}
	anyHash := strings.Repeat("_", subscribe.HashType.Length)
	rows, err := s.Query(ctx, s.AnyRow(fmt.Sprintf("%s WHERE %s NOT LIKE '%s'", existing.Name.SQL(s), s.Quote(hashed.Name), anyHash)))
	return len(rows) > 0, err
}

// setAside first renames the columns that would otherwise stand in an alteration's way.
func (s *Session) setAside(alteration *dialect.Alteration, existing []dialect.Column) {
	var aside []dialect.Renaming
	for _, column := range existing {
		same := func(name string) bool { return s.fold(name) == s.fold(column.Name) }
		leaves := slices.ContainsFunc(alteration.Drop, same) || slices.ContainsFunc(alteration.Rename, func(r dialect.Renaming) bool { return same(r.From) })
		claimed := slices.ContainsFunc(alteration.Add, func(a dialect.Addition) bool { return same(a.Name) }) ||
			slices.ContainsFunc(alteration.Rename, func(r dialect.Renaming) bool { return same(r.To) })
		if claimed && !leaves {
			aside = append(aside, dialect.Renaming{From: column.Name, To: freeName(s.Traits(), column.Name+asideSuffix, func(name string) bool {
				return s.columnNamed(existing, name) >= 0 || s.columnNamed(alteration.To.Columns, name) >= 0
			})})
		}
	}
	alteration.Rename = append(aside, alteration.Rename...)
}

// widens reports whether a changed type holds every value of the old one, and not just those that the source still has.
func widens(from, to change.Type) bool {
	if from.Kind != to.Kind {
		return converts(from, to)
	}
	if labels, _, isList := strings.Cut(from.Declared, "')"); isList {
		return strings.HasPrefix(to.Declared, labels+"',")
	}
	return (from.Length != to.Length || from.Precision != to.Precision) && formula.Holds(to, from)
}

// keepColumns turns the alteration of a mirror into that of a journal, from which no value
// goes. It returns the added columns that have a value, which only current rows are to get.
func (s *Session) keepColumns(ctx context.Context, alteration *dialect.Alteration, from, to *Layout) (filled []dialect.Addition, err error) {
	existing, err := s.Describe(ctx, from.Name)
	if err != nil {
		return nil, err
	} else if existing == nil {
		return nil, fault.Table("it was dropped at the target")
	}
	for _, column := range alteration.Retype {
		if was := slices.Index(from.IDs, to.IDs[s.columnNamed(to.Columns, column.Name)]); !widens(from.Columns[was].Type, column.Type) {
			return nil, fault.Table("the type of column %s changed", column.Name)
		}
	}
	alteration.To, alteration.Drop = to.stored(), nil
	s.setAside(alteration, existing.Columns)
	for i, addition := range alteration.Add {
		if alteration.Add[i].Fill = change.Null; addition.Fill.HasValue() && to.Journal.Mode != subscribe.Changelog {
			filled = append(filled, addition)
		}
	}
	return filled, nil
}

func (s *Session) fillCurrent(ctx context.Context, layout *Layout, added dialect.Addition) error {
	staged, stamps := dialect.StageColumns([]dialect.Column{added.Column}), layout.Journal.Stamps
	_, err := s.ExecStaged(ctx, staged, append(change.BeginRow(nil, 1), added.Fill...), func(relation string) string {
		set := []dialect.Assignment{{Column: s.Quote(added.Name), Value: "s." + staged[0].Name}}
		return s.UpdateJoined(layout.Name.SQL(s), relation, "t."+s.Quote(stamps[len(stamps)-1].Name)+" IS NULL", set)
	})
	return err
}
