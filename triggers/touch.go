package triggers

import (
	"bytes"
	"context"
	"encoding/binary"

	"tailrace/change"
)

// Event is what a trigger that logs only a key knows about its row. The values are stored.
type Event uint8

// The events.
const (
	// Changed says nothing about whether the row came or went.
	Changed Event = iota
	Inserted
	Deleted
	// Threatened is for a row that exists now and may go with no trigger firing:
	// one in the way of a REPLACE, or the child of a cascade.
	Threatened
)

// touchHeader is a touch's number in the poll and its event.
const touchHeader = 8 + 1

// Touch notes an event. Call it in the order of the change table. The key is a
// row of the identity's cells, and the image, if any, is the row before the event.
func (n *Net) Touch(table change.TableID, key change.Row, event Event, image change.Row) error {
	n.touched++
	entry := change.AppendCell(binary.BigEndian.AppendUint32(n.entry[:0], uint32(table)), key)
	entry = append(binary.BigEndian.AppendUint64(entry, n.touched), byte(event))
	n.entry = append(entry, image...)
	return n.touches.Add(n.entry, 1)
}

// Touched sums up the events of one key.
type Touched struct {
	Table change.TableID
	Key   change.Row
	// Image is the first that was logged.
	Image change.Row
	// events counts them all, and original says that the image came with the first.
	events   int
	original bool
	// gained counts insertions less deletions, up to the first threat.
	gained     int
	threatened bool
}

// EachTouched passes on each key once, by table and then in the order of the
// keys' bytes. What it passes is valid only during the call.
func (n *Net) EachTouched(ctx context.Context, yield func(*Touched) error) error {
	var current Touched
	var currentPrefix []byte
	flush := func() error {
		if currentPrefix == nil || n.stale[current.Table] != "" {
			return nil
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		return yield(&current)
	}
	err := n.touches.Each(func(entry []byte, _ int64) error {
		prefix, rest := splitEntry(entry)
		if !bytes.Equal(prefix, currentPrefix) {
			if err := flush(); err != nil {
				return err
			}
			currentPrefix = append(currentPrefix[:0], prefix...)
			current = Touched{Table: change.TableID(binary.BigEndian.Uint32(prefix)), Key: currentPrefix[entryHeader:], Image: current.Image[:0]}
		}
		current.add(Event(rest[touchHeader-1]), rest[touchHeader:])
		return nil
	})
	if err != nil {
		return err
	}
	return flush()
}

func (t *Touched) add(event Event, image []byte) {
	if t.events++; len(t.Image) == 0 {
		t.Image, t.original = append(t.Image, image...), t.events == 1 && len(image) > 0
	}
	switch {
	case t.threatened:
	case event == Inserted:
		t.gained++
	case event == Deleted:
		t.gained--
	case event == Threatened:
		t.threatened = true
	}
}

// Existed reports whether the key had a row before the poll, given whether it has
// one now. Counting, unlike the first event, stays right when the application's own
// trigger changes a new row before its insertion is logged. If the count is
// impossible, the table is given up.
func (n *Net) Existed(t *Touched, exists bool) bool {
	rows := -t.gained
	if exists || t.threatened {
		rows++
	}
	if rows != 0 && rows != 1 {
		n.GiveUp(t.Table, reasonUnbalanced)
	}
	return rows == 1
}

// WriteKeyed writes the change that a touched key had. The key has the types of
// the table's identity, and now is its row, or empty if it has none.
func (n *Net) WriteKeyed(out RowWriter, table *change.Table, t *Touched, now change.Row) error {
	switch existed := n.Existed(t, len(now) > 0); {
	case n.stale[table.ID] != "":
		return nil
	case existed && t.original && len(now) > 0:
		return out.Update(table.ID, t.Image, now)
	case existed && t.original:
		return out.Delete(table.ID, t.Image)
	case existed && len(now) > 0:
		return out.Update(table.ID, nil, now)
	case existed:
		return out.Delete(table.ID, n.keyOnly(table, t.Key))
	case len(now) > 0:
		return out.Insert(table.ID, now)
	default:
		return nil
	}
}

func (n *Net) keyOnly(table *change.Table, key change.Row) change.Row {
	n.cells = key.Cells(n.cells)
	row := change.BeginRow(n.entry[:0], len(table.Columns))
	for position := range table.Columns {
		cell := change.Absent
		for i, keyPosition := range table.Identity {
			if keyPosition == position {
				cell = n.cells[i]
			}
		}
		row = append(row, cell...)
	}
	n.entry = row
	return row
}
