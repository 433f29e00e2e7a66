package subscribe

import (
	"cmp"
	"slices"

	"tailrace/change"
	"tailrace/internal/fault"
)

// Rules say how a subscriber wants its tables. The zero value changes nothing.
type Rules struct {
	// Mode, Events and Schema are those of tables for which no rule names any.
	Mode    Mode
	Events  []string
	Schema  string
	HashKey string
	Tables  []Rule
}

// Rule shapes the tables that its pattern matches. Of several rules all filters,
// exclusions and hashes hold; otherwise the last one wins.
type Rule struct {
	Pattern string
	Matches func(schema, table string) bool

	Mode                   Mode
	Events                 []string
	Where                  string
	Include, Exclude, Hash []string
	Rename, Schema         string
	Columns                []ColumnRule
}

// ColumnRule gives a column another name or type.
type ColumnRule struct {
	Name, Rename string
	// Type has no kind if it stays.
	Type change.Type
}

// Empty reports whether the rules change no table.
func (r *Rules) Empty() bool { return r.Mode == "" && r.Schema == "" && len(r.Tables) == 0 }

// covers reports whether a rule is meant for a table, and whether it at least has to guard it.
func (r *Rule) covers(table *change.Table) (meant, guards bool) {
	matches := func(name change.Name) bool { return r.Matches(name.Schema, name.Table) }
	meant = matches(table.FullName()) || slices.ContainsFunc(table.Formerly, matches)
	return meant, meant || slices.ContainsFunc(table.Suspected, matches)
}

// Recall returns a source table with the earlier names that a subscriber has stored as known, which may be nil.
func Recall(source, known *change.Table) *change.Table {
	if known != nil && known.ID == source.ID {
		return source.After(known, change.Recorded)
	}
	return source.After(known, change.Guessed)
}

// NeedsWholeRows reports whether a table can be followed only with all the cells of each changed row.
func (r *Rules) NeedsWholeRows(schema, table string) bool {
	mode, _ := r.modeOf(&change.Table{Schema: schema, Name: table})
	return mode != "" || slices.ContainsFunc(r.Tables, func(rule Rule) bool { return rule.Where != "" && rule.Matches(schema, table) })
}

// Place returns a table under the name that the subscriber gives it.
func (r *Rules) Place(table *change.Table) *change.Table {
	placed, schema := *table, r.Schema
	for _, rule := range r.Tables {
		if meant, _ := rule.covers(table); meant {
			placed.Name, schema = cmp.Or(rule.Rename, placed.Name), cmp.Or(rule.Schema, schema)
		}
	}
	if schema != "" {
		placed.Schema, placed.InDefaultSchema = schema, false
	}
	return &placed
}

// Placement is a table's name as far as the rules decide it.
func (r *Rules) Placement(table *change.Table) (name change.Name) {
	placed := r.Place(table)
	if placed.Name != table.Name {
		name.Table = placed.Name
	}
	if placed.Schema != table.Schema || placed.InDefaultSchema != table.InDefaultSchema {
		name.Schema = placed.Schema
	}
	return name
}

// Hidden lists the positions of the columns that the rules leave out.
func (r *Rules) Hidden(table *change.Table) (positions []int) {
	for at := range table.Columns {
		if r.treat(table, at).Hidden {
			positions = append(positions, at)
		}
	}
	return positions
}

// Shape applies the rules to a table. It is nil if they leave the rows as they are.
func (r *Rules) Shape(table *change.Table) (*Shape, error) {
	shape := &Shape{Columns: make(map[change.ColumnID]Treatment)}
	for at, column := range table.Columns {
		treatment := r.treat(table, at)
		if column.Withheld {
			treatment = Treatment{Hidden: true}
		}
		if treatment.Hidden && (slices.Contains(table.Key, at) || slices.Contains(table.Identity, at)) {
			return nil, fault.Table("the column %s is left out, but rows are found by it: take it, perhaps with hash", column.Name)
		}
		if treatment.Hashed {
			shape.Key = keyPrint(r.HashKey)
		}
		if treatment != (Treatment{}) {
			shape.Columns[column.ID] = treatment
		}
	}
	if !slices.ContainsFunc(table.Columns, func(c change.Column) bool { return !shape.Columns[c.ID].Hidden }) && len(table.Columns) > 0 {
		return nil, fault.Table("all of its columns are left out")
	}
	for _, rule := range r.Tables {
		if _, guards := rule.covers(table); guards && rule.Where != "" {
			if err := shape.addFilter(rule.Where, table); err != nil {
				return nil, fault.Table("where: %w", err)
			}
		}
	}
	if shape.Mode, shape.Events = r.modeOf(table); shape.Mode != "" && shape.Mode != Changelog && len(table.Identity) == 0 {
		shape.Mode, shape.Asked = Changelog, shape.Mode // Without a key, no row is a version of another.
	}
	if shape.Mode == "" && len(shape.Columns) == 0 && len(shape.Where) == 0 {
		return nil, nil
	}
	return shape, nil
}

func (r *Rules) treat(table *change.Table, at int) (t Treatment) {
	column := &table.Columns[at]
	for _, rule := range r.Tables {
		meant, guards := rule.covers(table)
		if !guards {
			continue
		}
		t.Hidden = t.Hidden || mayBeAmong(column, rule.Exclude) || len(rule.Include) > 0 && !isAmong(column, rule.Include)
		t.Hashed = t.Hashed || mayBeAmong(column, rule.Hash)
		for _, wanted := range rule.Columns {
			if meant && find(table, wanted.Name) == at {
				t.Name, t.Type = cmp.Or(wanted.Rename, t.Name), cmp.Or(wanted.Type, t.Type)
			}
		}
	}
	switch {
	case t.Hidden:
		return Treatment{Hidden: true}
	case t.Hashed:
		t.Type = HashType
	}
	if t.Type.Kind != "" {
		t.From = change.Type{Kind: column.Type.Kind, Scale: column.Type.Scale}
		if t.From.Kind == change.Int16 || t.From.Kind == change.Int32 {
			t.From.Kind = change.Int64
		}
	}
	return t
}

// mayBeAmong errs on the side of hiding.
func mayBeAmong(column *change.Column, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		return name == column.Name || slices.Contains(column.Formerly, name) || slices.Contains(column.Suspected, name)
	})
}

// isAmong does too: a column is not let in by taking another's name.
func isAmong(column *change.Column, names []string) bool {
	allListed := !slices.ContainsFunc(slices.Concat(column.Formerly, column.Suspected, []string{column.Name}), func(name string) bool { return !slices.Contains(names, name) })
	return slices.ContainsFunc(names, func(name string) bool {
		return (name == column.Name || slices.Contains(column.Formerly, name)) && (allListed || !slices.Contains(column.Usurped, name))
	})
}

// find returns the position of the column that has a name or else had it, or -1.
func find(table *change.Table, name string) int {
	if at := table.Named(name); at >= 0 {
		return at
	}
	return slices.IndexFunc(table.Columns, func(c change.Column) bool { return slices.Contains(c.Formerly, name) })
}

// Surprises lists the columns that are hidden or hashed only for their past.
func (r *Rules) Surprises(table *change.Table) (names []string) {
	present := &change.Table{Schema: table.Schema, Name: table.Name, Columns: slices.Clone(table.Columns)}
	for at, column := range table.Columns {
		present.Columns[at].Past, present.Columns[at].Usurped = change.Past[string]{}, nil
		if is, would := r.treat(table, at), r.treat(present, at); is.Hidden && !would.Hidden || is.Hashed && !would.Hashed {
			names = append(names, column.Name)
		}
	}
	return names
}
