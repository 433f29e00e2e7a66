package staged

import (
	"context"
	"errors"

	"tailrace/internal/dialect"
)

// ErrRestoring says that the target may be half restored, so that nothing can be written to it safely.
var ErrRestoring = errors.New("the _tailrace tables at the target were dropped or made anew, as by a restore from a dump: " +
	"once that has ended, resume, and run `tailrace verify --repair` for what was written meanwhile")

// Births tell each table from a later one of its name. They are empty if the engine cannot.
type Births map[dialect.Name]birth

// birth has the last two columns of [dialect.Traits.BirthList].
type birth struct{ mark, circumstances string }

// Births are those of now.
func (s *Session) Births(ctx context.Context) (Births, error) {
	births, list := make(Births), s.Traits().BirthList
	if list == "" {
		return births, nil
	}
	rows, err := s.Query(ctx, list)
	for _, row := range rows {
		births[dialect.Name{Schema: row[0], Table: row[1]}] = birth{row[2], row[3]}
	}
	return births, err
}

// Replaced reports whether a table is known to have gone since, or to be another.
func (b Births) Replaced(name dialect.Name, now Births) bool {
	was, existed := b[name]
	is, exists := now[name]
	return existed && (!exists || is.mark != "" && was.mark != is.mark && was.circumstances == is.circumstances)
}

// ProgressTable is known after the first Claim.
func (t *Target) ProgressTable() dialect.Name { return t.subscribers.Name }
