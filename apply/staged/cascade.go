package staged

import (
	"slices"
	"strconv"

	"tailrace/change"
)

// Link is a foreign key and the table that has it.
type Link struct {
	Child *change.Table
	change.ForeignKey
}

// Links lists, by parent, the foreign keys that act on children.
type Links map[change.TableID][]Link

// LinksOf collects a catalog's foreign keys.
func LinksOf(catalog change.Catalog) Links {
	links := make(Links)
	for _, table := range catalog.Sorted() {
		for _, key := range table.References {
			links[key.Parent] = append(links[key.Parent], Link{Child: table, ForeignKey: key})
		}
	}
	return links
}

// Descendants lists the tables that a change to the parent can reach.
func (l Links) Descendants(parent change.TableID) []change.TableID {
	var found []change.TableID
	for next := 0; ; next++ {
		for _, link := range l[parent] {
			if !slices.Contains(found, link.Child.ID) {
				found = append(found, link.Child.ID)
			}
		}
		if next == len(found) {
			return found
		}
		parent = found[next]
	}
}

// Effect is what a record does to a table.
type Effect int

// The effects.
const (
	OnNoRows Effect = iota
	// OnOneRow is that of an Insert, Update or Delete.
	OnOneRow
	// OnUnknownRows is any other change to its rows or their shape.
	OnUnknownRows
)

// EffectOn says what a record does to a table, given the catalog after the record.
func (l Links) EffectOn(table *change.Table, record *change.Record, catalog change.Catalog) Effect {
	switch {
	case record.Kind == change.Cascade:
		if len(table.References) > 0 && slices.Contains(l.Descendants(record.Table), table.ID) {
			return OnUnknownRows
		}
		return OnNoRows
	case record.Kind == change.Schema && len(table.References) > 0:
		return OnUnknownRows // The links may no longer be right.
	case record.Table != table.ID, record.Kind == change.Schema && catalog.Tables[table.ID].SameShape(table):
		return OnNoRows
	case record.Kind == change.Insert, record.Kind == change.Update, record.Kind == change.Delete:
		return OnOneRow
	default:
		return OnUnknownRows
	}
}

// referenced lists the columns of the parent that its children name.
func (l Links) referenced(parent change.TableID) (ids []change.ColumnID) {
	for _, link := range l[parent] {
		ids = append(ids, link.ParentColumns...)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// Follows reports whether a cascade can be repeated on a table, which takes all its rows and the very values of its links.
func (l Links) Follows(layout *Layout, table *change.Table) bool {
	return layout.Journal == nil && !layout.Shape.Filters() && !slices.ContainsFunc(l.referenced(table.ID), layout.Shape.Alters) &&
		!slices.ContainsFunc(table.References, func(k change.ForeignKey) bool { return slices.ContainsFunc(k.Columns, layout.Shape.Alters) })
}

// Cascade collects deleted or changed parent rows whose effects can be applied as one set.
type Cascade struct {
	Parent *change.Table
	// Reaches lists the tables whose changes must not be reordered with the cascade.
	Reaches []change.TableID

	links     Links
	deletes   bool
	positions []int
	rows      change.Rows
	// seen holds the values that updates have left or taken, per foreign key.
	seen          map[string]bool
	before, after []change.Cell
}

// NewCascade begins a set for records of the same table and kind as first.
func NewCascade(links Links, parent *change.Table, first *change.Record) *Cascade {
	return &Cascade{
		Parent: parent, Reaches: links.Descendants(parent.ID), links: links, deletes: len(first.New) == 0,
		positions: positions(parent, links.referenced(parent.ID)), seen: make(map[string]bool),
	}
}

// Size is about the number of bytes held.
func (c *Cascade) Size() int { return len(c.rows) + 64*len(c.seen) }

// Add takes a Cascade record, unless its effect depends on that of the set so far.
func (c *Cascade) Add(record *change.Record) bool {
	if record.Table != c.Parent.ID || c.deletes != (len(record.New) == 0) {
		return false
	}
	c.before = change.Row(record.Old).Cells(c.before)
	c.after = append(c.after[:0], c.before...)
	if !c.deletes {
		c.after = change.Row(record.New).Cells(c.after)
		for at, cell := range c.after {
			if cell.IsAbsent() {
				c.after[at] = c.before[at]
			}
		}
		if !c.independent() {
			return false
		}
	}
	c.rows = change.BeginRow(c.rows, 2*len(c.positions))
	for _, at := range c.positions {
		c.rows = append(append(c.rows, c.before[at]...), c.after[at]...)
	}
	return true
}

// independent notes the values of an update, and reports whether all are new to the set.
func (c *Cascade) independent() bool {
	var values []string
	for i, link := range c.links[c.Parent.ID] {
		for _, cells := range [...][]change.Cell{c.before, c.after} {
			values = append(values, string(change.AppendPicked([]byte(strconv.Itoa(i)), cells, positions(c.Parent, link.ParentColumns))))
		}
	}
	if slices.ContainsFunc(values, func(value string) bool { return c.seen[value] }) {
		return false
	}
	for _, value := range values {
		c.seen[value] = true
	}
	return true
}
