// Package fold reduces a run of changes to one table to their net effect.
package fold

import (
	"bytes"
	"errors"

	"tailrace/change"
)

// ErrContradiction says that the changes cannot all have happened to one table.
var ErrContradiction = errors.New("a change contradicts an earlier one")

// span is a part of the arena. The zero span is nothing.
type span struct{ start, size int }

// entry is the history of one row.
type entry struct {
	// origin is the identity under which the target holds the row, if it does.
	origin span
	key    span
	// row is empty once the row has been deleted.
	row     span
	partial bool
}

// Fold collects changes. It copies what it is given.
type Fold struct {
	identity []int
	// arena holds rows and keys. Until indexed is set it is a plain run of
	// inserted rows, so a table that only grows is neither hashed nor copied again.
	arena   []byte
	indexed bool
	entries []entry
	index   index
	// removed counts the deleted copies of each row of a table with no identity.
	removed     map[string]int64
	removedSize int

	before, after, kept []change.Cell
	key, merged         []byte
}

// New folds changes that name their row by the cells at the given positions, if any.
func New(identity []int) *Fold { return &Fold{identity: identity} }

// Size is about the number of bytes held.
func (f *Fold) Size() int {
	const entryOverhead = 96
	return len(f.arena) + f.removedSize + entryOverhead*(len(f.entries)+len(f.removed))
}

// Reset forgets all changes.
func (f *Fold) Reset() {
	f.arena, f.entries, f.indexed = f.arena[:0], f.entries[:0], false
	f.removed, f.removedSize = nil, 0
	f.index.reset()
}

// Add takes an Insert, Update or Delete.
func (f *Fold) Add(record *change.Record) error {
	if record.Kind == change.Insert && !f.indexed {
		f.store(record.New)
		return nil
	}
	if len(f.identity) == 0 {
		return f.addKeyless(record)
	}
	if err := f.indexInserts(); err != nil {
		return err
	}
	switch record.Kind {
	case change.Insert:
		f.after = change.Row(record.New).Cells(f.after)
		return f.place(f.after, entry{row: f.store(record.New)})
	case change.Delete:
		f.before = change.Row(record.Old).Cells(f.before)
		deleted, err := f.find(f.before)
		if err == nil {
			deleted.row = span{}
		}
		return err
	default:
		return f.update(record)
	}
}

func (f *Fold) addKeyless(record *change.Record) error {
	if len(record.Old) == 0 || change.Row(record.Old).HasAbsent() {
		return errors.New("a change to a table with no key lacks the old row")
	}
	if f.removed == nil {
		f.removed = make(map[string]int64)
	}
	f.removed[string(record.Old)]++
	f.removedSize += len(record.Old)
	if record.Kind == change.Update {
		f.before, f.after = change.Row(record.Old).Cells(f.before), change.Row(record.New).Cells(f.after)
		f.arena, _ = merge(f.arena, f.after, f.before)
	}
	return nil
}

func (f *Fold) indexInserts() error {
	if f.indexed {
		return nil
	}
	f.indexed = true
	start := 0
	for row := range change.Rows(f.arena).All() {
		f.after = row.Cells(f.after)
		if err := f.place(f.after, entry{row: span{start, len(row)}}); err != nil {
			return err
		}
		start += len(row)
	}
	return nil
}

func (f *Fold) update(record *change.Record) error {
	row := record.New
	f.after = change.Row(row).Cells(f.after)
	named := f.after
	if len(record.Old) > 0 {
		f.before = change.Row(record.Old).Cells(f.before)
		named = f.before
		for _, at := range f.identity {
			if f.after[at].IsAbsent() {
				f.after[at] = f.before[at]
			}
		}
	}
	updated, err := f.find(named)
	if err != nil {
		return err
	}
	partial := false
	if change.Row(row).HasAbsent() {
		f.kept = f.kept[:0]
		if updated.row != untouched {
			f.kept = change.Row(f.bytes(updated.row)).Cells(f.kept)
		}
		f.merged, partial = merge(f.merged[:0], f.after, f.kept)
		row = f.merged
	}
	if updated.row.size == len(row) {
		copy(f.bytes(updated.row), row)
	} else {
		updated.row = f.store(row)
	}
	updated.partial = partial
	if len(record.Old) == 0 || bytes.Equal(f.keyOf(f.after), f.bytes(updated.key)) {
		return nil
	}
	// A whole row is deleted here and inserted there. A partial one needs the
	// cells that only the target has, so it takes its origin along.
	moved := entry{row: updated.row, partial: partial}
	if partial {
		moved.origin, updated.origin = updated.origin, span{}
	}
	updated.row = span{}
	return f.place(f.after, moved)
}

// untouched stands for a row that only the target knows.
var untouched = span{start: -1}

// find returns the entry of a row that must exist. It is valid until the next is added.
func (f *Fold) find(cells []change.Cell) (*entry, error) {
	if !f.hasIdentity(cells) {
		return nil, errNoIdentity
	}
	key := f.keyOf(cells)
	slot := f.slotOf(key)
	if slot.entry == 0 {
		stored := f.store(key)
		f.entries = append(change.Room(f.entries, 1), entry{origin: stored, key: stored, row: untouched})
		slot.entry = uint32(len(f.entries))
	}
	found := &f.entries[slot.entry-1]
	if found.row == (span{}) {
		return nil, ErrContradiction
	}
	return found, nil
}

// place puts a row under an identity that must be free.
func (f *Fold) place(cells []change.Cell, placed entry) error {
	if !f.hasIdentity(cells) {
		return errNoIdentity
	}
	key := f.keyOf(cells)
	slot := f.slotOf(key)
	if slot.entry == 0 {
		placed.key = f.store(key)
	} else {
		earlier := &f.entries[slot.entry-1]
		if earlier.row != (span{}) {
			return ErrContradiction
		}
		if !placed.partial {
			earlier.row, earlier.partial = placed.row, false
			return nil
		}
		placed.key = earlier.key
	}
	f.entries = append(change.Room(f.entries, 1), placed)
	slot.entry = uint32(len(f.entries))
	return nil
}

var errNoIdentity = errors.New("a change does not say which row it means")

func (f *Fold) hasIdentity(cells []change.Cell) bool {
	for _, at := range f.identity {
		if !cells[at].HasValue() {
			return false
		}
	}
	return true
}

// keyOf returns the identity's cells as a row, which is valid until the next call.
func (f *Fold) keyOf(cells []change.Cell) []byte {
	f.key = change.AppendPicked(f.key[:0], cells, f.identity)
	return f.key
}

func (f *Fold) store(data []byte) span {
	f.arena = append(change.Room(f.arena, len(data)), data...)
	return span{len(f.arena) - len(data), len(data)}
}

func (f *Fold) bytes(s span) []byte { return f.arena[s.start : s.start+s.size] }

// merge appends a row of cells, taking the absent ones from fallback if there is one.
func merge(dst []byte, cells, fallback []change.Cell) (merged []byte, partial bool) {
	dst = change.BeginRow(dst, len(cells))
	for i, cell := range cells {
		if cell.IsAbsent() && len(fallback) > 0 {
			cell = fallback[i]
		}
		partial = partial || cell.IsAbsent()
		dst = append(dst, cell...)
	}
	return dst, partial
}
