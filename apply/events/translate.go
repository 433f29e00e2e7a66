package events

import (
	"bytes"
	"slices"

	"tailrace/apply/staged"
	"tailrace/change"
	"tailrace/subscribe"
)

// translator turns the log's changes to rows into events.
type translator struct {
	event         Event
	before, after []change.Cell
	row           []byte
	links         staged.Links
}

var ops = [change.LastKind + 1]Op{change.Insert: Insert, change.Update: Update, change.Delete: Delete, change.Truncate: Truncate}

// translate passes on a change's events, if it has any. It must see each change to the catalog.
func (t *translator) translate(c *subscribe.Change, emit func(*Event) error) error {
	t.event = Event{Op: ops[c.Kind], Table: c.Definition, Offset: c.Offset, Committed: c.Committed, Position: c.Ends, Previous: c.Follows, Mark: c.Mark}
	switch c.Kind {
	case change.Schema, change.Drop:
		t.links = nil
	case change.Cascade:
		return t.cascade(c, emit)
	case change.Prune:
		return t.prune(c.Pruning(), emit)
	case change.Insert, change.Update, change.Delete, change.Truncate:
		t.event.Before, t.event.After = c.Old, t.completed(c.Old, c.New)
		return emit(&t.event)
	default:
	}
	return nil
}

// completed takes the cells that an update left out from the row before it.
func (t *translator) completed(before, after change.Row) change.Row {
	if len(before) == 0 || len(after) == 0 || !after.HasAbsent() {
		return after
	}
	t.before, t.after = before.Cells(t.before), after.Cells(t.after)
	t.row = change.BeginRow(t.row[:0], len(t.after))
	for i, cell := range t.after {
		if cell.IsAbsent() {
			cell = t.before[i]
		}
		t.row = append(t.row, cell...)
	}
	return t.row
}

// sparseRow has only the given cells.
func sparseRow(table *change.Table, columns []change.ColumnID, cells ...change.Cell) change.Row {
	row := change.BeginRow(nil, len(table.Columns))
	for _, column := range table.Columns {
		if at := slices.Index(columns, column.ID); at >= 0 {
			row = append(row, cells[at]...)
		} else {
			row = append(row, change.Absent...)
		}
	}
	return row
}

func (t *translator) prune(pruning change.Pruning, emit func(*Event) error) error {
	event, column := t.event, []change.ColumnID{pruning.Column}
	if len(pruning.Values) == 0 {
		event.Op, event.Before, event.After = DeleteRange, sparseRow(event.Table, column, pruning.From), sparseRow(event.Table, column, pruning.Below)
		return emit(&event)
	}
	for _, value := range pruning.Values {
		event := t.event
		event.Op, event.Before = DeleteWhere, sparseRow(event.Table, column, value)
		if err := emit(&event); err != nil {
			return err
		}
	}
	return nil
}

func (t *translator) cascade(c *subscribe.Change, emit func(*Event) error) error {
	if t.links == nil {
		t.links = staged.LinksOf(c.Catalog)
	}
	deletes := len(c.New) == 0
	for i := range t.links[c.Table] {
		link := &t.links[c.Table][i]
		before, action := picked(c.Definition, c.Old, link.ParentColumns), link.OnDelete
		after := slices.Repeat([]change.Cell{change.Null}, len(before))
		if slices.ContainsFunc(before, change.Cell.IsAbsent) {
			// The columns are excluded at the source, so that no row can be named.
			if err := t.indirect(c.Definition, link, deletes, map[*staged.Link]bool{}, emit); err != nil {
				return err
			}
			continue
		} else if !deletes {
			moved := picked(c.Definition, t.completed(c.Old, c.New), link.ParentColumns)
			if action = link.OnUpdate; slices.EqualFunc(before, moved, func(a, b change.Cell) bool { return bytes.Equal(a, b) }) {
				continue
			} else if action == change.Follow {
				after = moved
			}
		}
		if action == "" || slices.ContainsFunc(before, change.Cell.IsNull) {
			continue
		}
		event, changed := t.event, link.Columns
		event.Op, event.Table, event.Before = UpdateWhere, link.Child, sparseRow(link.Child, link.Columns, before...)
		if deletes && action == change.Follow {
			event.Op, changed = DeleteWhere, nil
		} else {
			event.After = sparseRow(link.Child, link.Columns, after...)
		}
		if err := emit(&event); err != nil {
			return err
		}
		if err := t.passOn(link.Child, changed, map[*staged.Link]bool{}, emit); err != nil {
			return err
		}
	}
	return nil
}

func picked(table *change.Table, row change.Row, columns []change.ColumnID) (cells []change.Cell) {
	all := row.Cells(nil)
	for _, id := range columns {
		cells = append(cells, all[table.Position(id)])
	}
	return cells
}

// passOn announces the effects of unlisted rows, which were deleted if no column changed.
func (t *translator) passOn(parent *change.Table, changed []change.ColumnID, seen map[*staged.Link]bool, emit func(*Event) error) error {
	for i := range t.links[parent.ID] {
		link := &t.links[parent.ID][i]
		if changed != nil && !slices.ContainsFunc(link.ParentColumns, func(id change.ColumnID) bool { return slices.Contains(changed, id) }) {
			continue
		} else if err := t.indirect(parent, link, changed == nil, seen, emit); err != nil {
			return err
		}
	}
	return nil
}

// indirect announces that a link may have acted for rows that were deleted or updated.
func (t *translator) indirect(parent *change.Table, link *staged.Link, deleted bool, seen map[*staged.Link]bool, emit func(*Event) error) error {
	if deleted && link.OnDelete == "" || !deleted && link.OnUpdate == "" || seen[link] {
		return nil
	}
	event, next := t.event, link.Columns
	event.Op, event.Table, event.Reason, seen[link] = Indirect, link.Child, parent.String(), true
	if deleted && link.OnDelete == change.Follow {
		next = nil
	}
	if err := emit(&event); err != nil {
		return err
	}
	return t.passOn(link.Child, next, seen, emit)
}

// MovesKey reports whether an update's rows differ at any of the positions.
func MovesKey(before, after []change.Cell, key []int) bool {
	return len(before) > 0 && slices.ContainsFunc(key, func(at int) bool {
		return !before[at].IsAbsent() && !bytes.Equal(before[at], after[at])
	})
}
