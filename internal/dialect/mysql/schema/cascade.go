package schema

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"tailrace/change"
)

// Sorted lists the tables by name.
func (s Schema) Sorted() []*Table {
	return slices.SortedFunc(maps.Values(s), func(a, b *Table) int {
		return cmp.Or(cmp.Compare(a.Name.Database, b.Name.Database), cmp.Compare(a.Name.Table, b.Name.Table))
	})
}

// KeysTo yields the foreign keys that refer to a table, each with its child.
func (s Schema) KeysTo(parent Name) iter.Seq2[*Table, *ForeignKey] {
	return func(yield func(*Table, *ForeignKey) bool) {
		for _, child := range s {
			for i := range child.ForeignKeys {
				if key := &child.ForeignKeys[i]; key.Parent == parent && !yield(child, key) {
					return
				}
			}
		}
	}
}

// Exact reports whether a target that compares cells as bytes finds just the
// child rows that the key acts on, and changes all that changes in them. Both
// tables must be captured, which is to say have an ID.
func (s Schema) Exact(child *Table, key *ForeignKey) bool {
	parent := s[key.Parent]
	if parent == nil || parent.ID == 0 || child.ID == 0 {
		return false
	}
	columns, parentColumns := child.Positions(key.Columns), parent.Positions(key.ParentColumns)
	if columns == nil || len(columns) != len(parentColumns) {
		return false
	}
	rewrites := key.OnUpdate != "" || key.OnDelete == change.SetNull
	for i, at := range columns {
		column := &child.Columns[at]
		if !comparesAsBytes(column, &parent.Columns[parentColumns[i]]) || rewrites && (child.Versioned || child.feedsGenerated(column)) {
			return false
		}
	}
	return true
}

func (t *Table) feedsGenerated(input *Column) bool {
	return slices.ContainsFunc(t.Columns, func(c Column) bool { return slices.Contains(c.Inputs, strings.ToLower(input.Name)) })
}

func comparesAsBytes(a, b *Column) bool {
	switch {
	case a.Kind() != b.Kind() || a.Scale != b.Scale || a.Base == "float" || a.Base == "double":
		return false
	case a.Labels != nil || b.Labels != nil:
		return slices.Equal(a.Labels, b.Labels)
	case a.Encoded():
		// Most binary collations still ignore trailing spaces, which a CHAR cell never has.
		keepsSpaces := strings.HasSuffix(a.Collation, "_nopad_bin") || strings.HasSuffix(a.Collation, "_0900_bin")
		fixed := a.Base == "char"
		return a.Base == b.Base && strings.HasSuffix(a.Collation, "_bin") && (fixed && !keepsSpaces || !fixed && keepsSpaces)
	case a.Base == "binary" || b.Base == "binary":
		return a.Base == b.Base && a.Size == b.Size
	default:
		return true
	}
}

// References lists the child's acting keys that a target can follow exactly.
func (s Schema) References(child *Table) (references []change.ForeignKey) {
	ids := func(table *Table, names []string) (ids []change.ColumnID) {
		for _, at := range table.Positions(names) {
			ids = append(ids, table.Columns[at].ID)
		}
		return ids
	}
	for _, key := range child.ForeignKeys {
		if parent := s[key.Parent]; key.Acts() && s.Exact(child, &key) {
			references = append(references, change.ForeignKey{
				Columns: ids(child, key.Columns), Parent: parent.ID, ParentColumns: ids(parent, key.ParentColumns),
				OnDelete: key.OnDelete, OnUpdate: key.OnUpdate,
			})
		}
	}
	// The server prints keys in an order of its own.
	slices.SortFunc(references, func(a, b change.ForeignKey) int {
		return cmp.Or(slices.Compare(a.Columns, b.Columns), cmp.Compare(a.Parent, b.Parent))
	})
	return references
}

// Ancestors lists the tables whose changes can cascade into the child, whether or not the schema holds them.
func (s Schema) Ancestors(child *Table) (ancestors []Name) {
	var visit func(*Table)
	visit = func(table *Table) {
		for _, key := range table.ForeignKeys {
			if key.Acts() && !slices.Contains(ancestors, key.Parent) {
				if ancestors = append(ancestors, key.Parent); s[key.Parent] != nil {
					visit(s[key.Parent])
				}
			}
		}
	}
	visit(child)
	slices.SortFunc(ancestors, func(a, b Name) int { return cmp.Compare(a.String(), b.String()) })
	return ancestors
}

// Reach is where a change to a parent row leads by one key, over all levels.
type Reach struct {
	// Followed says that a target can follow the first step.
	Followed bool
	// All are the captured tables that can change, and Inexact those of them that a target cannot keep right.
	All, Inexact []change.TableID
}

// Reach traces the deletion of a parent row, or else the update of its key.
func (s Schema) Reach(child *Table, key *ForeignKey, deletes bool) Reach {
	type step struct {
		key            *ForeignKey
		deletes, exact bool
	}
	var reach Reach
	seen := map[step]bool{}
	var visit func(*Table, step)
	visit = func(table *Table, at step) {
		action := at.key.OnUpdate
		if at.deletes {
			action = at.key.OnDelete
		}
		if at.exact = at.exact && s.Exact(table, at.key); action == "" || seen[at] {
			return
		}
		seen[at], reach.Followed = true, reach.Followed || at.exact
		if table.ID != 0 {
			if reach.All = append(reach.All, table.ID); !at.exact {
				reach.Inexact = append(reach.Inexact, table.ID)
			}
		}
		removes := at.deletes && action == change.Follow
		for grandchild, next := range s.KeysTo(table.Name) {
			if removes || overlap(next.ParentColumns, at.key.Columns) {
				visit(grandchild, step{next, removes, at.exact})
			}
		}
	}
	visit(child, step{key, deletes, true})
	return reach
}

// Descendants lists the captured tables that any change to a table can cascade into.
func (s Schema) Descendants(parent Name) (ids []change.TableID) {
	for child, key := range s.KeysTo(parent) {
		ids = slices.Concat(ids, s.Reach(child, key, true).All, s.Reach(child, key, false).All)
	}
	return ids
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(x string) bool {
		return slices.ContainsFunc(b, func(y string) bool { return strings.EqualFold(x, y) })
	})
}

// Unfollowed is the same reach for a target that follows no step.
func (r Reach) Unfollowed() Reach { return Reach{All: r.All, Inexact: r.All} }

// SameActions reports whether the same foreign keys change both tables' rows. A nil table has none.
func (t *Table) SameActions(other *Table) bool { return slices.Equal(t.actions(), other.actions()) }

func (t *Table) actions() (actions []string) {
	if t == nil {
		return nil
	}
	for _, key := range t.ForeignKeys {
		if key.Name = ""; key.Acts() {
			actions = append(actions, strings.ToLower(fmt.Sprintf("%q", key)))
		}
	}
	slices.Sort(actions)
	return actions
}
