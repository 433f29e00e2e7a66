package mysql

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"sort"
	"strconv"

	"tailrace/change"
	"tailrace/internal/dialect/mysql/client"
	"tailrace/internal/fault"
	"tailrace/triggers"
)

const (
	keysPerLookup       = 5000
	imageBytesPerLookup = 4 << 20
	reasonUnlogged      = "a trigger could not log a change: a key column was altered, a row was too long, or a cascade could not be followed"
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
	columns    map[change.TableID][]change.Column
	byID       map[change.TableID]*followed
	byImager   map[int64]*followed
	batch      []pending
	imageBytes int
	row, key   change.Row
	cells      []change.Cell
	keys       change.Rows
}

// pending is a touched key that waits for its row to be looked up.
type pending struct {
	triggers.Touched
	found bool
}

func (d *drain) run(ctx context.Context, changes string) error {
	d.columns, d.byID = map[change.TableID][]change.Column{}, map[change.TableID]*followed{}
	d.byImager = map[int64]*followed{}
	for _, table := range d.tables {
		if table.imager != nil {
			d.byImager[table.imager.tag] = table
		}
		id := table.definition.ID
		for _, column := range table.logged {
			d.columns[id] = append(d.columns[id], table.definition.Columns[table.Position(column.Name)])
		}
		d.byID[id] = table
	}
	if err := d.conn.Run(ctx, client.Step{SQL: "SELECT id, tag, event, image FROM " + changes + " ORDER BY id", Row: d.note}); err != nil {
		return err
	}
	err := d.net.EachTouched(ctx, func(touched *triggers.Touched) (err error) {
		if len(d.batch) == keysPerLookup || d.imageBytes > imageBytesPerLookup {
			err = d.lookUp(ctx)
		}
		var spare pending
		if len(d.batch) < cap(d.batch) {
			spare = d.batch[:len(d.batch)+1][len(d.batch)]
		}
		next := pending{Touched: *touched}
		next.Key, next.Image = append(spare.Key[:0], touched.Key...), slices.Clone(touched.Image)
		d.batch, d.imageBytes = append(d.batch, next), d.imageBytes+len(next.Image)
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
		return d.noteOldRow(d.byImager[tag], fields[3])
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

func (d *drain) noteOldRow(table *followed, image []byte) error {
	if table == nil {
		return nil
	}
	var valid bool
	if d.row, valid = appendImage(d.row[:0], table.definition.Columns, image); !valid {
		return nil
	}
	d.cells = d.row.Cells(d.cells)
	d.key = change.AppendPicked(d.key[:0], d.cells, table.definition.Identity)
	return d.net.Touch(table.definition.ID, d.key, triggers.Changed, d.row)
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
	batch := d.batch
	d.batch, d.keys, d.imageBytes = batch[:0], d.keys[:0], 0
	var lookups []client.Lookup
	for rest := batch; len(rest) > 0; {
		table, start, count := d.byID[rest[0].Table], len(d.keys), 0
		for ; count < len(rest) && rest[count].Table == rest[0].Table; count++ {
			d.keys = append(d.keys, rest[count].Key...)
		}
		lookups = append(lookups, client.Lookup{
			Table: table.definition, Described: table.Table, Identities: d.keys[start:], Emit: d.writeFound(table.definition, rest[:count]),
		})
		rest = rest[count:]
	}
	err := d.conn.LookUpEach(ctx, lookups, func(i int, err error) error {
		if refused := orBusy(err); fault.IsTable(refused) || fault.IsSetting(refused) {
			d.net.GiveUp(lookups[i].Table.ID, "its rows cannot be looked up: "+err.Error())
			return nil
		}
		return fmt.Errorf("read table %s: %w", lookups[i].Table, err)
	})
	for i := range batch {
		if err == nil && !batch[i].found {
			err = d.net.WriteKeyed(d.out, d.byID[batch[i].Table].definition, &batch[i].Touched, nil)
		}
		batch[i].Image = nil
	}
	return err
}

// writeFound takes the rows that some of one table's touched keys have now.
func (d *drain) writeFound(table *change.Table, touched []pending) func(change.Rows) error {
	return func(rows change.Rows) error {
		for row := range rows.All() {
			d.cells = row.Cells(d.cells)
			d.key = change.AppendPicked(d.key[:0], d.cells, table.Identity)
			at, _ := sort.Find(len(touched), func(i int) int {
				return cmp.Or(cmp.Compare(len(d.key), len(touched[i].Key)), bytes.Compare(d.key, touched[i].Key))
			})
			touched[at].found = true
			if err := d.net.WriteKeyed(d.out, table, &touched[at].Touched, row); err != nil {
				return err
			}
		}
		return nil
	}
}
