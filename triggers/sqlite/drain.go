package sqlite

import (
	"context"
	"errors"
	"fmt"
	"slices"

	direct "zombiezen.com/go/sqlite"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/dialect/sqlite"
	"tailrace/triggers"
)

// drained is a table during one drain.
type drained struct {
	tracked
	// keyColumns give the types of its locator.
	keyColumns []change.Column
	finder     *sqlite.Finder
}

// drain turns one view's change rows into the changes of rows.
type drain struct {
	conn     *sqlite.Conn
	out      triggers.RowWriter
	net      triggers.Net
	byTag    map[int64]*drained
	byID     map[change.TableID]*drained
	key, row change.Row
	cells    []change.Cell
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
			// Until they were made anew, the triggers may have logged other columns.
			t.imaged = t.imaged && v.to.SchemaVersion == v.from.SchemaVersion
			t.keyColumns = sqlite.KeyColumns(&table.Table)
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
		if table.finder != nil {
			table.finder.Close()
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
	if table.imaged && (event == triggers.Changed || event == triggers.Threatened) {
		// An image that does not fit is of a row that no target has held.
		if d.row, err = sqlite.AppendRow(d.row, table.Columns, logged, firstValue+len(table.keyColumns)); err != nil {
			d.row = d.row[:0]
		}
	}
	return d.net.Touch(table.ID, d.key, event, d.row)
}

// noteStrayKey handles a key that is NULL or does not fit. No target holds such a
// row, so it matters only if it is still there.
func (d *drain) noteStrayKey(table *drained, logged *direct.Stmt, first int) error {
	loose := slices.Repeat([]change.Column{{Type: change.Type{Kind: change.Variant}}}, len(table.keyColumns))
	key, err := sqlite.AppendRow(nil, loose, logged, first)
	if err != nil {
		return err
	}
	anyKey := &drained{tracked: table.tracked, keyColumns: loose}
	row, err := d.find(anyKey, key)
	if anyKey.finder != nil {
		anyKey.finder.Close()
	}
	if len(row) > 0 {
		d.misfits[table.Name] = true
	}
	return err
}

// find returns the key's row, or none.
func (d *drain) find(table *drained, key change.Row) (_ change.Row, err error) {
	if table.finder == nil {
		if table.finder, err = d.conn.NewFinder(&table.Table, table.locator(), table.keyColumns); sqlite.IsUnreadable(err) {
			d.net.GiveUp(table.ID, "its rows cannot be looked up without the application's own functions")
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	}
	row, err := table.finder.Find(key)
	if errors.Is(err, sqlite.ErrMisfit) {
		d.misfits[table.Name] = true
		return nil, nil
	}
	return row, err
}

func (d *drain) write(touched *triggers.Touched) error {
	table := d.byID[touched.Table]
	now, err := d.find(table, touched.Key)
	if err != nil || len(d.misfits) > 0 {
		return err
	}
	if len(table.Key) == 0 {
		return d.countKeyless(table, touched, now)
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
