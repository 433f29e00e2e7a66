package events

import (
	"slices"

	"tailrace/change"
	"tailrace/internal/fault"
	"tailrace/subscribe"
)

// lane is the one place where a table's events get the shape that the target sees.
type lane struct {
	source, placed *change.Table
	shape          *subscribe.Shape
	projection     *subscribe.Projection
	// plain says that rows stay as they are.
	plain bool
	// broken says why the rules do not fit the table. Only placed's name is then of use.
	broken error
}

// newLane takes the source table, and the same with all its earlier names.
func newLane(rules *subscribe.Rules, source, recalled *change.Table, wants func(change.Column) bool) *lane {
	l := &lane{source: source, placed: rules.Place(&change.Table{
		ID: source.ID, Schema: source.Schema, InDefaultSchema: source.InDefaultSchema, Name: source.Name, Past: recalled.Past,
	})}
	if l.shape, l.broken = rules.Shape(recalled); l.broken == nil {
		l.projection, l.broken = subscribe.Project(recalled, l.shape, rules.HashKey, wants)
	}
	if l.broken == nil {
		l.placed, l.plain = rules.Place(l.projection.Table), l.projection.Table == recalled
	}
	return l
}

var kinds = map[Op]change.RecordKind{Insert: change.Insert, Update: change.Update, Delete: change.Delete}

// pass rewrites an event, and reports whether it is one of the subscriber's.
func (l *lane) pass(event *Event) (kept bool, err error) {
	if event.Table = l.placed; l.broken != nil {
		return false, l.broken
	} else if l.plain || event.Op == Truncate || event.Op == Indirect {
		return true, nil
	}
	kind, isRow := kinds[event.Op]
	if !isRow {
		if kind = change.Cascade; !l.keepsMeaning(event.Before) {
			return false, fault.Table("the source changed rows without listing them, by columns that the shaping hides, changes or filters")
		}
	}
	record := change.Record{Kind: kind, Old: event.Before, New: event.After}
	fate, err := l.projection.Record(&record)
	if event.Before, event.After = record.Old, record.New; isRow {
		event.Op = ops[record.Kind]
	}
	return fate != subscribe.Skipped, err
}

// keepsMeaning reports whether a row that selects others would select the same ones at the target.
func (l *lane) keepsMeaning(selector change.Row) bool {
	cells := selector.Cells(nil)
	return !l.shape.Filters() && !slices.ContainsFunc(l.source.Columns, func(c change.Column) bool {
		return !cells[l.source.Position(c.ID)].IsAbsent() && (l.shape.Alters(c.ID) || l.placed.Position(c.ID) < 0)
	})
}
