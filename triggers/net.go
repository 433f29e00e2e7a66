package triggers

import (
	"bytes"
	"context"
	"encoding/binary"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/spool"
)

const reasonUnbalanced = "the logged changes of a row do not add up, so some write fired no trigger"

// RowWriter takes row changes, as [capture.Feed] does.
type RowWriter interface {
	Insert(table change.TableID, row change.Row) error
	Update(table change.TableID, before, after change.Row) error
	Delete(table change.TableID, before change.Row) error
	Truncate(table change.TableID) error
	Prune(table change.TableID, rows change.Pruning) error
	Stale(table change.TableID, reason string) error
}

// Net works out the difference between two states from change rows, in whatever
// order the triggers fired. A table is reported either by whole rows, to Add, or
// by keys, to Touch. Memory is bounded: the rest goes to a temporary file. The
// zero value is ready for use.
type Net struct {
	rows, touches spool.Tally
	touched       uint64
	entry         []byte
	cells         []change.Cell
	stale         map[change.TableID]string
}

// An entry starts with a table id and a cell that holds a row's identity, so
// that sorting puts a key's entries side by side.
const (
	tableSize   = 4
	entryHeader = tableSize + 4
)

// splitEntry returns an entry's table and identity as one prefix, and the rest.
func splitEntry(entry []byte) (prefix, rest []byte) {
	end := entryHeader + int(binary.BigEndian.Uint32(entry[tableSize:]))
	return entry[:end], entry[end:]
}

// Add counts a row that came (1) or went (-1).
func (n *Net) Add(table *change.Table, row change.Row, count int64) error {
	entry, start := change.BeginCell(binary.BigEndian.AppendUint32(n.entry[:0], uint32(table.ID)))
	if len(table.Identity) > 0 {
		n.cells = row.Cells(n.cells)
	}
	for _, position := range table.Identity {
		entry = append(entry, n.cells[position]...)
	}
	n.entry = append(change.EndCell(entry, start), row...)
	return n.rows.Add(n.entry, count)
}

// GiveUp leaves out all of a table's rows, and marks it stale instead.
func (n *Net) GiveUp(table change.TableID, reason string) {
	if n.stale == nil {
		n.stale = map[change.TableID]string{}
	}
	n.stale[table] = reason
}

// LeaveOutStale gives up the tables whose change rows may not match their new definitions.
func (n *Net) LeaveOutStale(definitions []capture.Definition) {
	for _, definition := range definitions {
		if definition.Stale != "" {
			n.GiveUp(definition.Table.ID, definition.Stale)
		}
	}
}

// Close frees the temporary files.
func (n *Net) Close() {
	n.rows.Close()
	n.touches.Close()
}

// Drain writes the difference of the added rows, with at most one change for each key.
func (n *Net) Drain(ctx context.Context, out RowWriter) error {
	group := keyGroup{net: n, out: out}
	err := n.rows.Each(func(entry []byte, count int64) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return group.add(entry, count)
	})
	if err == nil {
		err = group.flush()
	}
	for table, reason := range n.stale {
		if err == nil {
			err = out.Stale(table, reason)
		}
	}
	return err
}

// keyGroup pairs the row that a key lost with the one that it gained.
type keyGroup struct {
	net           *Net
	out           RowWriter
	table         change.TableID
	key           []byte
	before, after change.Row
}

func (g *keyGroup) add(entry []byte, count int64) error {
	key, row := splitEntry(entry)
	if !bytes.Equal(key, g.key) {
		if err := g.flush(); err != nil {
			return err
		}
		g.table, g.key = change.TableID(binary.BigEndian.Uint32(key)), append(g.key[:0], key...)
	}
	switch {
	case g.net.stale[g.table] != "":
	case len(key) == entryHeader:
		return g.writeCopies(row, count)
	case count == -1 && len(g.before) == 0:
		g.before = append(g.before, row...)
	case count == 1 && len(g.after) == 0:
		g.after = append(g.after, row...)
	default:
		g.before, g.after = g.before[:0], g.after[:0]
		g.net.GiveUp(g.table, reasonUnbalanced)
	}
	return nil
}

func (g *keyGroup) writeCopies(row change.Row, count int64) (err error) {
	for ; count > 0 && err == nil; count-- {
		err = g.out.Insert(g.table, row)
	}
	for ; count < 0 && err == nil; count++ {
		err = g.out.Delete(g.table, row)
	}
	return err
}

func (g *keyGroup) flush() error {
	before, after := g.before, g.after
	g.before, g.after = before[:0], after[:0]
	switch {
	case len(before) > 0 && len(after) > 0:
		return g.out.Update(g.table, before, after)
	case len(before) > 0:
		return g.out.Delete(g.table, before)
	case len(after) > 0:
		return g.out.Insert(g.table, after)
	default:
		return nil
	}
}
