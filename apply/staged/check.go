package staged

import (
	"context"
	"regexp"
	"slices"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
	"tailrace/internal/preflight"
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

var textSQL = regexp.MustCompile(`(?i)^(n?(var)?char|(long)?text|varbinary|longblob)`)

// Check reports on the target, and on how it would take the tables, which the rules have shaped. It changes nothing.
func (t *Target) Check(ctx context.Context, tables []*change.Table, adopt bool, findings *preflight.Findings) error {
	s, err := t.Open(ctx)
	if err != nil {
		return err
	}
	defer s.Release()
	if err := s.planOwnTables(ctx); err != nil {
		return err
	}
	var names []dialect.Name
	layouts, taken := map[*change.Table]*Layout{}, map[string]bool{}
	for _, table := range tables {
		name := t.NameOf(table, taken)
		names, taken[t.Slot(name)] = append(names, name), true
		if layouts[table], err = s.Plan(ctx, table, name); err != nil {
			return err
		}
	}
	if checker, checks := s.Session.(dialect.Checker); checks {
		found, err := checker.Check(ctx, slices.Concat(names, []dialect.Name{s.subscribers.Name, s.tables.Name, s.rejects.Name}))
		if findings.Add(found); err != nil {
			return err
		}
	}
	findings.Fallbacks(tables, func(table *change.Table, at int) bool {
		column := layouts[table].Columns[at]
		return column.SQL != column.Type.Declared && textSQL.MatchString(column.SQL)
	})
	if adopt || len(findings.Problems) > 0 { // Without its rights the user may not be able to look.
		return nil
	}
	return s.checkVacancy(ctx, names, findings)
}

func (s *Session) checkVacancy(ctx context.Context, names []dialect.Name, findings *preflight.Findings) error {
	used, err := s.Describe(ctx, s.tables.Name)
	if err != nil {
		return err
	}
	for _, name := range names {
		var holder *Holder
		occupied, err := s.HasRows(ctx, name)
		if occupied && used != nil {
			holder, err = s.HolderOf(ctx, name)
		}
		if err != nil {
			findings.Problems = append(findings.Problems, err)
		} else if occupied && (holder == nil || holder.Name != s.subscriber) {
			findings.Problems = append(findings.Problems, Occupied(name))
		}
	}
	return nil
}
