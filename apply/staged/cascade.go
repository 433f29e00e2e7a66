package staged

import (
	"slices"
	"strconv"

	"tailrace/change"
)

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
