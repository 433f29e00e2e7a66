package sourcetest

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"tailrace/change"
)

// mirror is a table that follows the log one record at a time. It forgives
// nothing: each insert must be new, and each update and delete must find its row.
type mirror struct {
	table *change.Table
	// rows are grouped by identity, or by all cells if there is none.
	rows map[string][][]change.Cell
}

func newMirror(table *change.Table) *mirror {
	return &mirror{table: table, rows: map[string][][]change.Cell{}}
}

func cellsOf(row change.Row) []change.Cell {
	if len(row) == 0 {
		return nil
	}
	return slices.Clone(row).Cells(nil)
}

func (m *mirror) key(cells []change.Cell) string {
	var key []byte
	for at, cell := range cells {
		if len(m.table.Identity) == 0 || slices.Contains(m.table.Identity, at) {
			key = append(key, cell...)
		}
	}
	return string(key)
}

func (m *mirror) insert(cells []change.Cell) error {
	key := m.key(cells)
	switch {
	case len(cells) != len(m.table.Columns):
		return fmt.Errorf("a row of %s has %d cells for %d columns", m.table, len(cells), len(m.table.Columns))
	case slices.ContainsFunc(cells, change.Cell.IsAbsent):
		return fmt.Errorf("a new row of %s lacks a cell: %s", m.table, m.text(cells))
	case len(m.table.Identity) > 0 && len(m.rows[key]) > 0:
		return fmt.Errorf("%s already has the identity of %s", m.table, m.text(cells))
	}
	m.rows[key] = append(m.rows[key], cells)
	return nil
}

func (m *mirror) load(rows change.Rows) error {
	for row := range rows.All() {
		if err := m.insert(cellsOf(row)); err != nil {
			return err
		}
	}
	return nil
}

func (m *mirror) remove(cells []change.Cell) ([]change.Cell, error) {
	key := m.key(cells)
	found := m.rows[key]
	if len(found) == 0 {
		return nil, fmt.Errorf("%s has no row %s", m.table, m.text(cells))
	}
	if m.rows[key] = found[1:]; len(found) == 1 {
		delete(m.rows, key)
	}
	return found[0], nil
}

func (m *mirror) update(before, after []change.Cell) error {
	if before == nil {
		before = after
	}
	stored, err := m.remove(before)
	if err != nil {
		return err
	}
	for at := range min(len(after), len(stored)) {
		if after[at].IsAbsent() {
			after[at] = stored[at]
		}
	}
	return m.insert(after)
}

func (m *mirror) all() (rows [][]change.Cell) {
	for _, group := range m.rows {
		rows = append(rows, group...)
	}
	return rows
}

func (m *mirror) prune(p change.Pruning) {
	maps.DeleteFunc(m.rows, func(_ string, rows [][]change.Cell) bool {
		cell := rows[0][m.table.Position(p.Column)]
		if len(p.Values) > 0 {
			return slices.ContainsFunc(p.Values, func(value change.Cell) bool { return bytes.Equal(value, cell) })
		}
		return cell.HasValue() && (p.From.IsNull() || change.Int(cell.Value()) >= change.Int(p.From.Value())) &&
			(p.Below.IsNull() || change.Int(cell.Value()) < change.Int(p.Below.Value()))
	})
}

// altered returns the rows under a new definition.
func (m *mirror) altered(table *change.Table) (*mirror, error) {
	next := newMirror(table)
	for _, row := range m.all() {
		cells := make([]change.Cell, len(table.Columns))
		for i, column := range table.Columns {
			switch at := m.table.Position(column.ID); {
			case at < 0 && column.Fill == nil:
				cells[i] = change.Null
			case at < 0:
				cells[i] = cellsOf(column.Fill)[0]
			case !row[at].HasValue() || m.table.Columns[at].Type.Kind == column.Type.Kind:
				cells[i] = row[at]
			default:
				var err error
				if cells[i], err = change.AppendParsed(nil, column.Type.Kind, change.AppendText(nil, m.table.Columns[at].Type.Kind, row[at].Value())); err != nil {
					return nil, fmt.Errorf("retype %s.%s: %w", table, column.Name, err)
				}
			}
		}
		if err := next.insert(cells); err != nil {
			return nil, err
		}
	}
	return next, nil
}

func (m *mirror) text(cells []change.Cell) string {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		switch {
		case cell.IsNull():
			texts[i] = "NULL"
		case cell.IsAbsent() || i >= len(m.table.Columns):
			texts[i] = "?"
		default:
			texts[i] = fmt.Sprintf("%.60s", change.AppendText(nil, m.table.Columns[i].Type.Kind, cell.Value()))
		}
	}
	return strings.Join(texts, "|")
}

// differences compares cells as bytes, and lists a few rows that only one side has.
func (m *mirror) differences(snapshot *mirror) (lines []string) {
	const shown = 6
	surplus := map[string]int{}
	for sign, side := range map[int]*mirror{1: m, -1: snapshot} {
		for _, cells := range side.all() {
			surplus[string(append(change.BeginRow(nil, len(cells)), slices.Concat(cells...)...))] += sign
		}
	}
	for row, count := range surplus {
		if count != 0 && len(lines) < shown {
			lines = append(lines, fmt.Sprintf("%+d in the log: %s (%.80x)", count, m.text(cellsOf(change.Row(row))), row))
		}
	}
	return lines
}

// mirrors are the tables that are loaded and not stale.
type mirrors map[change.TableID]*mirror

// cascade does to child rows what their foreign keys did. after is nil for a delete.
func (all mirrors) cascade(parent *change.Table, before, after []change.Cell) error {
	for _, child := range all {
		for _, reference := range child.table.References {
			if reference.Parent != parent.ID {
				continue
			}
			if err := all.follow(child, reference, parent, before, after); err != nil {
				return err
			}
		}
	}
	return nil
}

func (all mirrors) follow(child *mirror, reference change.ForeignKey, parent *change.Table, before, after []change.Cell) error {
	pick := func(table *change.Table, ids []change.ColumnID, cells []change.Cell) (picked []change.Cell) {
		for _, id := range ids {
			picked = append(picked, cells[table.Position(id)])
		}
		return picked
	}
	equal := func(a, b []change.Cell) bool { return bytes.Equal(slices.Concat(a...), slices.Concat(b...)) }
	action, referenced := reference.OnDelete, pick(parent, reference.ParentColumns, before)
	if after != nil {
		action = reference.OnUpdate
	}
	if action == "" || slices.ContainsFunc(referenced, change.Cell.IsNull) || after != nil && equal(referenced, pick(parent, reference.ParentColumns, after)) {
		return nil
	}
	for _, row := range child.all() {
		if !equal(pick(child.table, reference.Columns, row), referenced) || len(child.rows[child.key(row)]) == 0 {
			continue
		}
		var changed []change.Cell
		if after != nil || action == change.SetNull {
			changed = slices.Clone(row)
			for i, id := range reference.Columns {
				changed[child.table.Position(id)] = change.Null
				if action == change.Follow {
					changed[child.table.Position(id)] = after[parent.Position(reference.ParentColumns[i])]
				}
			}
		}
		_, err := child.remove(row)
		if err == nil && changed != nil {
			err = child.insert(changed)
		}
		if err == nil {
			err = all.cascade(child.table, row, changed)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// apply takes one record. The catalog is as of after it.
func (all mirrors) apply(record *change.Record, catalog change.Catalog) (err error) {
	m := all[record.Table]
	switch kind := record.Kind; {
	case kind == change.Commit, kind == change.Identify:
	case kind == change.Stale, kind == change.Drop:
		delete(all, record.Table)
	case catalog.Tables[record.Table] == nil:
		return fmt.Errorf("a record names table %d, which is not defined", record.Table)
	case kind == change.Cascade:
		return all.cascade(catalog.Tables[record.Table], cellsOf(record.Old), cellsOf(record.New))
	case m == nil:
	case kind == change.Schema:
		all[record.Table], err = m.altered(catalog.Tables[record.Table])
	case kind == change.Truncate:
		clear(m.rows)
	case kind == change.Prune:
		m.prune(record.Pruning())
	case kind == change.Insert:
		return m.insert(cellsOf(record.New))
	case kind == change.Update:
		return m.update(cellsOf(record.Old), cellsOf(record.New))
	case kind == change.Delete:
		_, err = m.remove(cellsOf(record.Old))
	default:
		return fmt.Errorf("a record has the unknown kind %d", kind)
	}
	return err
}

func (m *mirror) texts() (texts []string) {
	for _, cells := range m.all() {
		texts = append(texts, m.text(cells))
	}
	slices.Sort(texts)
	return texts
}
