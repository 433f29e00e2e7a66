package fold

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"tailrace/change"
)

// Set is a run of rows and their number.
type Set struct {
	Rows  change.Rows
	Count int64
}

func (s *Set) add(row []byte) {
	s.Rows = append(change.Room(s.Rows, len(row)), row...)
	s.Count++
}

// Net is the effect of a fold. To apply it: read the rows that Moves name, do
// Deletes, Updates and Patches, write the moved rows, do Inserts, then Removals.
// Deletes, Updates and Patches are in the order of their identities.
type Net struct {
	// Deletes are identities, among them the origins of Moves.
	Deletes Set
	// Updates are whole rows that keep their identity.
	Updates Set
	// Patches are rows with absent cells that keep their identity.
	Patches Set
	// Moves are the identity that a row had, then the row with its absent cells.
	Moves Set
	// Inserts are whole rows.
	Inserts change.Rows
	// Removals are the distinct rows that left a table with no identity, each
	// with one more cell that counts the copies. Count is the sum of those.
	Removals Set

	inserts change.Rows
	order   []ranked
}

// Style says which changes a target would rather not make in place.
type Style int

// The styles.
const (
	// InPlace updates every row that keeps its identity.
	InPlace Style = iota
	// ReplaceWhole deletes and inserts whole rows.
	ReplaceWhole
	// ReplaceAll updates nothing, so that no other unique key is ever held twice.
	ReplaceAll
)

type ranked struct {
	prefix uint64
	entry  int
}

// Net overwrites net, whose rows are valid until the fold or net is used again.
func (f *Fold) Net(net *Net, style Style) {
	for _, set := range [...]*Set{&net.Deletes, &net.Updates, &net.Patches, &net.Moves, &net.Removals} {
		*set = Set{Rows: set.Rows[:0]}
	}
	if !f.indexed {
		net.Inserts = f.arena
		for row, copies := range f.removed {
			cells := change.Row(row)
			net.Removals.Rows = append(change.BeginRow(net.Removals.Rows, cells.Count()+1), cells.Body()...)
			net.Removals.Rows = change.AppendInt(net.Removals.Rows, change.Int64, copies)
			net.Removals.Count += copies
		}
		return
	}
	net.inserts, net.order = net.inserts[:0], slices.Grow(net.order[:0], len(f.entries))
	for i, e := range f.entries {
		if e.origin != (span{}) {
			net.order = append(net.order, ranked{sortPrefix(f.bytes(e.origin)), i})
		} else {
			net.inserts = append(change.Room(net.inserts, e.row.size), f.bytes(e.row)...)
		}
	}
	slices.SortFunc(net.order, func(a, b ranked) int {
		if a.prefix != b.prefix {
			return cmp.Compare(a.prefix, b.prefix)
		}
		return bytes.Compare(f.bytes(f.entries[a.entry].origin), f.bytes(f.entries[b.entry].origin))
	})
	for _, rank := range net.order {
		e := &f.entries[rank.entry]
		origin, row := change.Row(f.bytes(e.origin)), change.Row(f.bytes(e.row))
		stays := e.origin == e.key
		switch {
		case len(row) == 0:
			net.Deletes.add(origin)
		case stays && !e.partial && style == InPlace:
			net.Updates.add(row)
		case !e.partial:
			net.Deletes.add(origin)
			net.inserts = append(change.Room(net.inserts, len(row)), row...)
		case stays && style != ReplaceAll:
			net.Patches.add(row)
		default:
			net.Deletes.add(origin)
			net.Moves.Rows = append(change.BeginRow(net.Moves.Rows, origin.Count()+row.Count()), origin.Body()...)
			net.Moves.add(row.Body())
		}
	}
	net.Inserts = net.inserts
}

// sortPrefix is the start of a key's first value, which orders most keys on its own.
func sortPrefix(key change.Row) uint64 {
	var prefix [8]byte
	copy(prefix[:], change.Cell(key.Body()).Value())
	return binary.BigEndian.Uint64(prefix[:])
}
