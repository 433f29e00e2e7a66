package mysql

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"sort"
	"strconv"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/dialect/mysql"
	"tailrace/internal/dialect/mysql/client"
	"tailrace/internal/dialect/mysql/schema"
	"tailrace/internal/fault"
	"tailrace/triggers"
)

const (
	keysPerLookup  = 500
	reasonUnlogged = "a trigger could not log a change: a key column was altered, a row was too long, or a cascade could not be followed"
)

// drain turns one snapshot's change rows into the changes of rows.
type drain struct {
	conn   *client.Conn
	out    triggers.RowWriter
	tables map[int64]*followed
	net    triggers.Net

	ids       idSetBuilder
	sawChange bool

	// columns holds, by table, the definitions of those in its images.
	columns  map[change.TableID][]change.Column
	byID     map[change.TableID]*followed
	batch    []pending
	row, key change.Row
	cells    []change.Cell
	query    []byte
}

// pending is a touched key that waits for its row to be looked up.
type pending struct {
	triggers.Touched
	found bool
}

func (d *drain) run(ctx context.Context, changes string) error {
	d.columns, d.byID = map[change.TableID][]change.Column{}, map[change.TableID]*followed{}
	for _, table := range d.tables {
		id := table.definition.ID
		for _, column := range table.logged {
			d.columns[id] = append(d.columns[id], table.definition.Columns[table.Position(column.Name)])
		}
		d.byID[id] = table
	}
	if err := d.conn.Scan(ctx, "SELECT id, tag, event, image FROM "+changes+" ORDER BY id", d.note); err != nil {
		return err
	}
	err := d.net.EachTouched(ctx, func(touched *triggers.Touched) (err error) {
		if len(d.batch) == keysPerLookup || len(d.batch) > 0 && d.batch[0].Table != touched.Table {
			err = d.lookUp(ctx)
		}
		var key change.Row
		if len(d.batch) < cap(d.batch) {
			key = d.batch[:len(d.batch)+1][len(d.batch)].Key[:0]
		}
		d.batch = append(d.batch, pending{Touched: *touched})
		d.batch[len(d.batch)-1].Key = append(key, touched.Key...)
		return err
	})
	if err == nil && len(d.batch) > 0 {
		err = d.lookUp(ctx)
	}
	if err != nil {
		return err
	}
	return d.net.Drain(ctx, d.out)
}

func (d *drain) note(fields [][]byte) error {
	id, idErr := strconv.ParseUint(string(fields[0]), 10, 64)
	tag, tagErr := strconv.ParseInt(string(fields[1]), 10, 64)
	if err := cmp.Or(idErr, tagErr); err != nil {
		return err
	}
	d.ids.add(id)
	d.sawChange = d.sawChange || tag != 0
	table, event := d.tables[tag], triggers.Event(fields[2][0]-'0')
	if table == nil {
		return nil
	}
	var valid bool
	switch d.row, valid = appendImage(d.row[:0], d.columns[table.definition.ID], fields[3]); {
	case !valid:
		d.net.GiveUp(table.definition.ID, reasonUnlogged)
		return nil
	case table.byKey:
		return d.net.Touch(table.definition.ID, d.row, event, nil)
	case event == triggers.Deleted:
		return d.net.Add(table.definition, d.row, -1)
	default:
		return d.net.Add(table.definition, d.row, 1)
	}
}

// appendImage appends the row in an image; see [field].
func appendImage(dst []byte, columns []change.Column, image []byte) (_ []byte, valid bool) {
	dst = change.BeginRow(dst, len(columns))
	for i := range columns {
		var value []byte
		if rest, null := bytes.CutPrefix(image, []byte("-")); null {
			image = rest
		} else {
			digits, rest, _ := bytes.Cut(image, []byte(":"))
			size, err := strconv.Atoi(string(digits))
			if err != nil || size > len(rest) {
				return dst, false
			}
			value, image = rest[:size], rest[size:]
		}
		var err error
		if dst, err = client.AppendField(dst, columns[i].Type.Kind, value); err != nil {
			return dst, false
		}
	}
	return dst, len(image) == 0
}

// lookUp reads the rows of the batch, and writes what became of each key.
func (d *drain) lookUp(ctx context.Context) error {
	batch, table := d.batch, d.byID[d.batch[0].Table]
	d.batch = batch[:0]
	err := d.conn.Scan(ctx, d.selectRows(table, batch), func(fields [][]byte) (err error) {
		if d.row, err = client.AppendRow(d.row[:0], table.definition.Columns, fields); err != nil {
			d.net.GiveUp(table.definition.ID, err.Error())
			return nil
		}
		d.cells, d.key = d.row.Cells(d.cells), change.BeginRow(d.key[:0], len(table.logged))
		for _, at := range table.definition.Identity {
			d.key = append(d.key, d.cells[at]...)
		}
		// Under a collation, a row that was found may have another spelling of the key.
		at, found := sort.Find(len(batch), func(i int) int {
			return cmp.Or(cmp.Compare(len(d.key), len(batch[i].Key)), bytes.Compare(d.key, batch[i].Key))
		})
		if !found {
			return nil
		}
		batch[at].found = true
		return d.net.WriteKeyed(d.out, table.definition, &batch[at].Touched, d.row)
	})
	if mysql.ErrorNumber(orBusy(err)) != 0 && (fault.IsTable(err) || fault.IsSetting(err)) {
		d.net.GiveUp(table.definition.ID, "its rows cannot be looked up: "+err.Error())
		return nil
	}
	for i := range batch {
		if err == nil && !batch[i].found {
			err = d.net.WriteKeyed(d.out, table.definition, &batch[i].Touched, nil)
		}
	}
	return err
}

func (d *drain) selectRows(table *followed, batch []pending) string {
	list := dialect.Join(table.Columns, ", ", func(_ int, c schema.Column) string { return client.Printable(&c, mysql.Quote(c.Name)) })
	query := append(d.query[:0], "SELECT "+list+" FROM "+client.Qualified(table.Name)+" WHERE "...)
	// A key of one column makes a list. Any other makes a condition for each row.
	opening, between, comparisons := mysql.Quote(table.logged[0].Name)+" IN (", ",", []string{""}
	if len(table.logged) > 1 {
		opening, between, comparisons = "(", " OR ", nil
		for _, column := range table.logged {
			comparisons = append(comparisons, " AND "+mysql.Quote(column.Name)+" = ")
		}
		comparisons[0] = comparisons[0][len(" AND "):]
	}
	query, columns := append(query, opening...), d.columns[table.definition.ID]
	for i := range batch {
		if d.cells = batch[i].Key.Cells(d.cells); i > 0 {
			query = append(query, between...)
		}
		for j, cell := range d.cells {
			query = appendLiteral(append(query, comparisons[j]...), columns[j].Type.Kind, cell)
		}
	}
	d.query = append(query, ')')
	return string(d.query)
}

func appendLiteral(dst []byte, kind change.Kind, cell change.Cell) []byte {
	if !cell.HasValue() {
		return append(dst, "NULL"...)
	}
	switch kind {
	case change.Int16, change.Int32, change.Int64, change.Decimal:
		return change.AppendText(dst, kind, cell.Value())
	case change.Text:
		dst = append(dst, "_utf8mb4 "...)
		fallthrough
	case change.Bytes:
		return append(hex.AppendEncode(append(dst, "x'"...), cell.Value()), '\'')
	case change.TimestampTZ:
		kind = change.Timestamp // The session is in UTC.
	default:
	}
	return append(change.AppendText(append(dst, '\''), kind, cell.Value()), '\'')
}
