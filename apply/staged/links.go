package staged

import (
	"slices"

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
