package staged

import (
	"context"
	"slices"

	"tailrace/apply/fold"
	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
	"tailrace/subscribe"
)

// Journal is what a table has besides the source's columns, in any mode but mirror.
type Journal struct {
	Mode subscribe.Mode `json:"mode"`
	// Stamps are the mode's own columns. Outside a changelog, the last is NULL in current rows.
	Stamps []dialect.Column `json:"stamps"`
	// Current is the mirror behind a changelog, from which a reload's differences are known.
	Current dialect.Name `json:"current,omitzero"`
}

var (
	momentType = change.Type{Kind: change.TimestampTZ}

	stampsOf = map[subscribe.Mode][]change.Column{
		subscribe.SoftDelete: {{Name: "_deleted_at", Type: momentType}},
		subscribe.History:    {{Name: "_valid_from", Type: momentType}, {Name: "_valid_to", Type: momentType}},
		subscribe.Changelog:  {{Name: "_op", Type: textType}, {Name: "_offset", Type: countType}, {Name: "_committed_at", Type: momentType}},
	}
)

// Stamp places a change in time, which is in Unix microseconds.
type Stamp struct {
	Offset    change.Offset
	Committed int64
	// At is Committed, or just after the At of the transaction before.
	At int64
	// Continued says that earlier changes of the transaction may have been flushed.
	Continued bool
}

func appendMoment(dst []byte, micros int64) []byte {
	return change.AppendInt(dst, change.TimestampTZ, micros-change.EpochMicros)
}

// stored is the table as it is defined at the target. A journal has no unique key, since its source's may change.
func (l *Layout) stored() *dialect.Table {
	if l.Journal == nil {
		return &l.Table
	}
	table := &dialect.Table{Name: l.Name, Columns: slices.Concat(l.Columns, l.Journal.Stamps)}
	if l.Journal.Mode != subscribe.Changelog {
		table.Indexes = [][]int{append(slices.Clone(l.Identity), len(table.Columns)-1)}
	}
	return table
}

// mirror is the layout of a changelog's current rows.
func (l *Layout) mirror() *Layout {
	mirror := l.Named(l.Journal.Current)
	mirror.Journal = nil
	return mirror
}

// Reader is a [dialect.Snapshot], or a session that can do without one.
type Reader interface {
	Read(ctx context.Context, table *dialect.Table, emit func(change.Rows) error) error
}

// ReadCurrent passes on the rows that the source should have too.
func (l *Layout) ReadCurrent(ctx context.Context, snapshot Reader, emit func(change.Rows) error) error {
	return l.readCurrent(ctx, snapshot, l.Columns, func([]change.Cell) {}, emit)
}

// readCurrent reads some columns, and shows the stamps of every row to see.
func (l *Layout) readCurrent(ctx context.Context, snapshot Reader, columns []dialect.Column, see func([]change.Cell), emit func(change.Rows) error) error {
	if l.Journal == nil {
		return snapshot.Read(ctx, &dialect.Table{Name: l.Name, Columns: columns}, emit)
	} else if l.Journal.Mode == subscribe.Changelog {
		return l.mirror().readCurrent(ctx, snapshot, columns, see, emit)
	}
	var current change.Rows
	var cells []change.Cell
	return snapshot.Read(ctx, &dialect.Table{Name: l.Name, Columns: slices.Concat(columns, l.Journal.Stamps)}, func(rows change.Rows) error {
		current = current[:0]
		for row := range rows.All() {
			cells = row.Cells(cells)
			if see(cells[len(columns):]); cells[len(cells)-1].IsNull() {
				current = change.BeginRow(current, len(columns))
				for _, cell := range cells[:len(columns)] {
					current = append(current, cell...)
				}
			}
		}
		if len(current) == 0 {
			return nil
		}
		return emit(current)
	})
}

// recorder collects the changes to a journal. It copies what it is given.
type recorder interface {
	add(record *change.Record, stamp Stamp, doubtful bool) error
	size() int
	flush(ctx context.Context, s *Session, net *fold.Net) error
}

// Note is Add for a table with a journal. New rows must be whole.
func (w *Writer) Note(record *change.Record, stamp Stamp, doubtful bool) error {
	if err := w.checkWidth(record); err != nil {
		return err
	}
	return w.recorder.add(record, stamp, doubtful)
}

// keys tells the identities of a change.
type keys struct {
	identity []int
	cells    []change.Cell
	from, to change.Row
}

// read sets from and to, of which an Insert or a Delete leaves one empty.
func (k *keys) read(record *change.Record) error {
	old := record.Old
	if record.Kind == change.Update && len(old) == 0 {
		old = record.New
	}
	k.from, k.to = k.pick(k.from[:0], old), k.pick(k.to[:0], record.New)
	if len(k.from) > 0 && k.from.HasAbsent() {
		return fault.Table("a change does not say which row it means")
	}
	return nil
}

func (k *keys) pick(dst []byte, row change.Row) []byte {
	if len(row) == 0 {
		return dst
	}
	k.cells = row.Cells(k.cells)
	return change.AppendPicked(dst, k.cells, k.identity)
}

// appendStamped adds rows that end in the stamps.
func (w *Writer) appendStamped(ctx context.Context, s *Session, rows change.Rows) error {
	if len(rows) == 0 {
		return nil
	}
	rows, err := w.Screen.Pass(rows, 0, true)
	if err != nil {
		return err
	}
	return s.insert(ctx, w.Layout.stored(), rows)
}
