package mysql

import (
	"bytes"
	"slices"
	"strings"

	"tailrace/capture/mysql/binlog"
	"tailrace/change"
	"tailrace/internal/dialect/mysql/schema"
)

const (
	errPartialRow  = binlog.Unreadable("a row was logged without a column that is needed: set binlog_row_image=FULL in every session")
	errPartialJSON = binlog.Unreadable("a JSON value was logged as a difference: set binlog_row_value_options='' in every session")

	reasonCascade = "a foreign key changed its rows in a way that a target cannot repeat exactly: " +
		"a table on the way is not captured, or the key's collation takes different values as equal"
)

// images are the buffers for one row's change.
type images struct {
	before, after           binlog.Image
	beforeCells, afterCells []change.Cell
	spare                   change.Row
}

func (s *stream) emitRows(b *binding, event *binlog.Event) error {
	switch {
	case event.Type == binlog.Insert && b.id == 0:
		return nil
	case b.trouble != "":
		return binlog.Unreadable(b.trouble)
	case event.Type == binlog.JSONUpdate:
		return errPartialJSON
	}
	rows, err := event.Rows()
	for err == nil && rows.More() {
		err = s.emitRow(b, event.Type, &rows)
	}
	return err
}

func (s *stream) emitRow(b *binding, kind binlog.Type, rows *binlog.Rows) error {
	m := &s.images
	var before, after change.Row
	if kind != binlog.Insert {
		if err := b.decoder.Next(rows, &m.before); err != nil {
			return err
		}
		if !m.before.Historic {
			before = m.before.Row
		}
	}
	if kind != binlog.Delete {
		if err := b.decoder.Next(rows, &m.after); err != nil {
			return err
		}
		if !m.after.Historic {
			after = m.after.Row
		}
	}
	if before != nil && m.before.Partial || after != nil && m.after.Partial {
		s.source.notePartialRow(b)
		var err error
		if after, err = m.complete(b, before, after); err != nil {
			return err
		}
	}
	if before != nil && len(b.cascades) > 0 && !rows.Unchecked {
		if err := s.cascade(b, before, after); err != nil {
			return err
		}
	}
	if b.id == 0 || before == nil && after == nil {
		return nil
	}
	s.group.witness.row(b, before, after)
	record := change.Record{Kind: change.Update, Table: b.id, Old: before, New: after}
	if before == nil {
		record.Kind = change.Insert
	} else if after == nil {
		record.Kind = change.Delete
	}
	if b.wantsWhole {
		record.Mark = s.entry.nextMark()
	}
	s.group.wrote = true
	return s.feed.Append(record)
}

// complete checks that partial images say enough, and fills in what it can of the new one.
func (m *images) complete(b *binding, before, after change.Row) (change.Row, error) {
	if before != nil {
		m.beforeCells = before.Cells(m.beforeCells)
		unnamed := b.identity == nil && m.before.Partial || slices.ContainsFunc(b.identity, func(at int) bool { return m.beforeCells[at].IsAbsent() })
		if unnamed && b.id != 0 {
			return nil, errPartialRow
		}
	}
	if after == nil {
		return nil, nil
	}
	m.afterCells = after.Cells(m.afterCells)
	m.spare = change.BeginRow(m.spare[:0], len(m.afterCells))
	for i, cell := range m.afterCells {
		switch column := &b.table.Columns[i]; {
		case !cell.IsAbsent():
		case before == nil && column.Default != nil:
			cell = column.Default
		case before == nil || column.Generated && b.id != 0 && m.changesInput(b.table, column):
			return nil, errPartialRow
		default:
			cell = m.beforeCells[i]
		}
		m.spare = append(m.spare, cell...)
	}
	return m.spare, nil
}

// changesInput reports whether an update may have changed what a generated column is made from.
func (m *images) changesInput(table *schema.Table, generated *schema.Column) bool {
	for i := range table.Columns {
		input := &table.Columns[i]
		changed := !m.afterCells[i].IsAbsent() && !bytes.Equal(m.afterCells[i], m.beforeCells[i])
		if (changed || input.Generated) && slices.ContainsFunc(generated.Inputs, func(word string) bool { return strings.EqualFold(word, input.Name) }) {
			return true
		}
	}
	return false
}

// cascade announces what the foreign keys did for a deleted or updated parent row.
func (s *stream) cascade(b *binding, before, after change.Row) error {
	m := &s.images
	if m.beforeCells = before.Cells(m.beforeCells); after != nil {
		m.afterCells = after.Cells(m.afterCells)
	}
	followed := false
	for i := range b.cascades {
		c := &b.cascades[i]
		reach := &c.onDelete
		if after != nil {
			if reach = &c.onUpdate; !slices.ContainsFunc(c.columns, func(at int) bool { return !bytes.Equal(m.beforeCells[at], m.afterCells[at]) }) {
				continue
			}
		}
		var err error
		switch {
		case slices.ContainsFunc(c.columns, func(at int) bool { return m.beforeCells[at].IsNull() }):
		case slices.ContainsFunc(c.columns, func(at int) bool { return m.beforeCells[at].IsAbsent() }):
			err = s.stale(string(errPartialRow), reach.All...)
		default:
			followed, err = followed || reach.Followed, s.stale(reasonCascade, reach.Inexact...)
		}
		if err != nil {
			return err
		}
	}
	if !followed {
		return nil
	}
	s.group.witness.cascade(b.descendants)
	return s.feed.Cascade(b.id, before, after)
}

func (s *Source) notePartialRow(b *binding) {
	if b.wantsWhole && !s.warnedOfPartialRows.Swap(true) {
		s.options.Logger.Warn("a subscriber needs whole rows, but the binlog has only some columns: set binlog_row_image=FULL in every session",
			"table", b.table.Name.Table)
	}
}
