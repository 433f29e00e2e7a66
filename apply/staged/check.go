package staged

import (
	"context"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
)

// Ping connects.
func (t *Target) Ping(ctx context.Context) error {
	s, err := t.Open(ctx)
	if err != nil {
		return err
	}
	defer s.Release()
	return s.planOwnTables(ctx)
}

// Occupied is the refusal to touch a table that is not Tailrace's.
func Occupied(name dialect.Name) error {
	return fault.Table("the target's table %s holds rows and Tailrace did not create it: "+
		"move it away, or take it over with --adopt, which replaces its rows", name)
}

// Obstacles says what would keep the tables from being loaded. It changes nothing.
func (t *Target) Obstacles(ctx context.Context, tables []*change.Table) (problems []error) {
	s, err := t.Open(ctx)
	if err != nil {
		return []error{err}
	}
	defer s.Release()
	if err := s.planOwnTables(ctx); err != nil {
		return []error{err}
	}
	used, err := s.Describe(ctx, s.tables.Name)
	if err != nil {
		return []error{err}
	}
	taken := make(map[string]bool)
	for _, table := range tables {
		name := t.NameOf(t.Rules.Place(table), taken)
		taken[t.Slot(name)] = true
		var holder *Holder
		occupied, err := s.HasRows(ctx, name)
		if occupied && used != nil {
			holder, err = s.HolderOf(ctx, name)
		}
		if err != nil {
			problems = append(problems, err)
		} else if occupied && (holder == nil || holder.Name != t.subscriber) {
			problems = append(problems, Occupied(name))
		}
	}
	return problems
}
