package sqlite

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	direct "zombiezen.com/go/sqlite"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/dialect/sqlite"
	"tailrace/triggers"
)

// drained is a table during one drain.
type drained struct {
	tracked
	// keyColumns give the types of its locator.
	keyColumns []change.Column
	lookup     *direct.Stmt
}

// drain turns one view's change rows into the changes of rows.
type drain struct {
	conn          *sqlite.Conn
	out           triggers.RowWriter
	net           triggers.Net
	byTag         map[int64]*drained
	byID          map[change.TableID]*drained
	key, row      change.Row
	cells, others []change.Cell
	// misfits holds the tables whose definitions have to be looked at again.
	misfits map[string]bool
}

func (s *session) drain(ctx context.Context, v *view, definitions []capture.Definition, out triggers.RowWriter) error {
	if v.to.ID == v.from.ID {
		return nil
	}
	d := drain{conn: v.conn, out: out, byTag: map[int64]*drained{}, byID: map[change.TableID]*drained{}, misfits: map[string]bool{}}
	defer d.close()
	d.net.LeaveOutStale(definitions)
	width := 1
	for _, table := range s.tables {
		if table.Unstreamed != "" {
			continue
		}
		t := &drained{tracked: table, keyColumns: []change.Column{{Type: change.Type{Kind: change.Int64}}}}
		if len(table.Key) > 0 {
			t.keyColumns = nil
		}
		for _, at := range table.Key {
			t.keyColumns = append(t.keyColumns, table.Columns[at])
		}
		d.byTag[table.tag], d.byID[table.ID], width = t, t, max(width, table.width())
	}
	query := fmt.Sprintf("SELECT tag, event, %s FROM %s WHERE id > ? ORDER BY id", valueColumns(width), s.changes())
	if err := v.conn.Each(query, d.note, v.from.ID); err != nil {
		return err
	}
	if err := d.net.EachTouched(ctx, d.write); err != nil {
		return err
	}
	if len(d.misfits) == 0 {
		return d.net.Drain(ctx, out)
	}
	for name := range d.misfits {
		s.noteMisfit(name)
	}
	return triggers.ErrBusy
}

func (d *drain) close() {
	d.net.Close()
	for _, table := range d.byID {
		if table.lookup != nil {
			_ = table.lookup.Finalize() // It repeats the error of the last step.
		}
	}
}

func (d *drain) note(logged *direct.Stmt) (err error) {
	const firstValue = 2
	table, event := d.byTag[logged.ColumnInt64(0)], triggers.Event(logged.ColumnInt(1))
	if table == nil {
		return nil
	}
	d.key, err = sqlite.AppendRow(d.key[:0], table.keyColumns, logged, firstValue)
	if d.cells = d.cells[:0]; err == nil {
		d.cells = d.key.Cells(d.cells)
	}
	if err != nil || slices.ContainsFunc(d.cells, change.Cell.IsNull) {
		return d.noteStrayKey(table, logged, firstValue)
	}
	d.row = d.row[:0]
	if len(table.Key) == 0 && (event == triggers.Changed || event == triggers.Threatened) {
		// An image that does not fit is of a row that no target has held.
		if d.row, err = sqlite.AppendRow(d.row, table.Columns, logged, firstValue+1); err != nil {
			d.row = d.row[:0]
		}
	}
	return d.net.Touch(table.ID, d.key, event, d.row)
}

// noteStrayKey handles a key that is NULL or does not fit. No target holds such a
// row, so it matters only if it is still there.
func (d *drain) noteStrayKey(table *drained, logged *direct.Stmt, first int) (err error) {
	loose := slices.Repeat([]change.Column{{Type: change.Type{Kind: change.Variant}}}, len(table.keyColumns))
	if d.key, err = sqlite.AppendRow(d.key[:0], loose, logged, first); err != nil {
		return err
	}
	row, err := d.find(table, loose, d.key)
	if len(row) > 0 {
		d.others = row.Cells(d.others)
		if slices.ContainsFunc(table.Key, func(at int) bool { return d.others[at].IsNull() }) {
			d.misfits[table.Name] = true
		}
	}
	return err
}

// find returns the row that SQLite takes for equal to the key, or none.
func (d *drain) find(table *drained, keyColumns []change.Column, key change.Row) (_ change.Row, err error) {
	if table.lookup == nil {
		where := dialect.Join(table.locator(), " AND ", func(_ int, name string) string { return name + " IS ?" })
		if table.lookup, _, err = d.conn.PrepareTransient(sqlite.SelectAll(&table.Table) + " WHERE " + where); sqlite.IsUnreadable(err) {
			d.net.GiveUp(table.ID, "its rows cannot be looked up without the application's own functions")
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	}
	d.cells = key.Cells(d.cells)
	for i, cell := range d.cells {
		sqlite.Bind(table.lookup, i+1, keyColumns[i].Type.Kind, cell)
	}
	d.row = d.row[:0]
	found, err := table.lookup.Step()
	if found {
		d.row, err = sqlite.AppendRow(d.row, table.Columns, table.lookup, 0)
	}
	if errors.Is(err, sqlite.ErrMisfit) {
		d.misfits[table.Name], d.row, err = true, d.row[:0], nil
	}
	if err != nil {
		return nil, err
	}
	return d.row, table.lookup.Reset()
}

func (d *drain) write(touched *triggers.Touched) error {
	table := d.byID[touched.Table]
	now, err := d.find(table, table.keyColumns, touched.Key)
	if err != nil || len(d.misfits) > 0 {
		return err
	}
	if len(table.Key) == 0 {
		return d.countKeyless(table, touched, now)
	}
	if len(now) > 0 {
		// Under a collation, the row that was found may have another spelling of the key.
		d.others = now.Cells(d.others)
		if !slices.EqualFunc(table.Key, d.cells, func(at int, cell change.Cell) bool { return bytes.Equal(d.others[at], cell) }) {
			now = nil
		}
	}
	return d.net.WriteKeyed(d.out, &table.Table, touched, now)
}

func (d *drain) countKeyless(table *drained, touched *triggers.Touched, now change.Row) error {
	if d.net.Existed(touched, len(now) > 0) {
		if len(touched.Image) == 0 {
			d.net.GiveUp(table.ID, triggers.ReasonInterrupted)
		} else if err := d.net.Add(&table.Table, touched.Image, -1); err != nil {
			return err
		}
	}
	if len(now) == 0 {
		return nil
	}
	return d.net.Add(&table.Table, now, 1)
}
