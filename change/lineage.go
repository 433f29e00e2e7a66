package change

import "slices"

// Name is a table's name at its source.
type Name struct {
	Schema string `json:"schema,omitempty"`
	Table  string `json:"table"`
}

// Past holds the other names of a table or column, so that no rename gets it past a rule.
type Past[N comparable] struct {
	// Formerly are the names that it had.
	Formerly []N `json:"formerly,omitempty"`
	// Suspected are those that it may have had: it came as they went, at a time
	// when a rename could not be told from a replacement.
	Suspected []N `json:"suspected,omitempty"`
}

// inherit adds the names of a predecessor.
func (p *Past[N]) inherit(own, name N, past Past[N], sure bool) {
	names := append(slices.Clone(past.Formerly), name)
	if sure {
		p.Formerly, names = union(p.Formerly, names, own), nil
	}
	p.Suspected = union(p.Suspected, append(names, past.Suspected...), own)
}

// union leaves its arguments as they are.
func union[N comparable](names, more []N, except N) []N {
	for _, name := range more {
		if name != except && !slices.Contains(names, name) {
			names = append(slices.Clip(names), name)
		}
	}
	return names
}

// Evidence says how much is known of what happened between two definitions of a table.
type Evidence int

// The kinds of evidence.
const (
	// Guessed says that names, ids and positions of columns are hints and no more.
	Guessed Evidence = iota
	// Continuous says that columns with the same id are the same.
	Continuous
	// Recorded says that the past of the later definition, which may be either, already tells.
	Recorded
)

// After returns the table with the past of an earlier definition added to its own.
func (t *Table) After(before *Table, evidence Evidence) *Table {
	if before == nil {
		return t
	}
	after := *t
	after.Columns = slices.Clone(t.Columns)
	after.inherit(t.FullName(), before.FullName(), before.Past, before.ID == t.ID || before.FullName() == t.FullName())
	after.Departed = union(t.Departed, before.Departed, "")
	came := make([]bool, len(t.Columns))
	for at, column := range t.Columns {
		came[at] = before.Named(column.Name) < 0
	}
	for was, old := range before.Columns {
		went := t.Named(old.Name) < 0
		if went {
			after.Departed = union(after.Departed, []string{old.Name}, "")
		}
		for at := range after.Columns {
			sure, suspected := t.descends(at, before, was, evidence, went && came[at])
			if !sure && !suspected {
				continue
			}
			column := &after.Columns[at]
			if column.inherit(column.Name, old.Name, old.Past, sure); sure {
				column.Usurped = union(column.Usurped, old.Usurped, "")
			}
			borne := slices.Contains(before.Departed, column.Name) || !came[at]
			if evidence != Recorded && borne && old.Name != column.Name && !slices.Contains(old.Formerly, column.Name) {
				column.Usurped = union(column.Usurped, []string{column.Name}, "")
			}
		}
	}
	return &after
}

// descends reports whether a column is, or may be, one of an earlier definition.
// Replaces says that its name came as the other's went.
func (t *Table) descends(at int, before *Table, was int, evidence Evidence, replaces bool) (sure, suspected bool) {
	column, old := &t.Columns[at], &before.Columns[was]
	sameID, sameName := before.ID == t.ID && old.ID == column.ID, old.Name == column.Name
	switch evidence {
	case Continuous:
		return sameID, false
	case Recorded:
		renamed := slices.Contains(column.Formerly, old.Name) || slices.Contains(old.Formerly, column.Name)
		usurped := slices.Contains(column.Usurped, old.Name) || slices.Contains(old.Usurped, old.Name)
		return sameID && (sameName || renamed) || sameName && !usurped,
			slices.Contains(column.Suspected, old.Name) || slices.Contains(old.Suspected, column.Name)
	default:
		samePlace := at == was && len(t.Columns) == len(before.Columns)
		return sameName || sameID && replaces, replaces || (sameID || samePlace) && old.Type.Kind == column.Type.Kind
	}
}

// Resembles reports whether both tables have columns of the same names.
func (t *Table) Resembles(other *Table) bool {
	return slices.EqualFunc(t.Columns, other.Columns, func(a, b Column) bool { return a.Name == b.Name })
}
