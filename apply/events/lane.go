package events

import (
	"tailrace/change"
	"tailrace/internal/fault"
	"tailrace/subscribe"
)

// lane is the one place where a table's events get the shape that the target sees.
type lane struct {
	// source is as the log defines it. The shaping starts from the same with all its earlier names.
	source *change.Table
	*subscribe.Shaped
}

var kinds = map[Op]change.RecordKind{Insert: change.Insert, Update: change.Update, Delete: change.Delete}

// pass rewrites an event, and reports whether it is one of the subscriber's.
func (l *lane) pass(event *Event) (kept bool, err error) {
	if event.Table = l.Placed; l.Err != nil {
		return false, l.Err
	} else if l.Projection.Table == l.Source || event.Op == Truncate || event.Op == Indirect {
		return true, nil
	}
	kind, isRow := kinds[event.Op]
	if !isRow {
		if kind = change.Cascade; !l.SelectsBy(l.present(event.Before)...) {
			return false, fault.Table("the source changed rows without listing them, by columns that the shaping hides, changes or filters")
		}
	}
	record := change.Record{Kind: kind, Old: event.Before, New: event.After}
	fate, err := l.Projection.Record(&record)
	if event.Before, event.After = record.Old, record.New; isRow {
		event.Op = ops[record.Kind]
	}
	return fate != subscribe.Skipped, err
}

// present lists the columns for which a row has cells.
func (l *lane) present(row change.Row) (columns []change.ColumnID) {
	for at, cell := range row.Cells(nil) {
		if !cell.IsAbsent() {
			columns = append(columns, l.source.Columns[at].ID)
		}
	}
	return columns
}
