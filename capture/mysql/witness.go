package mysql

import (
	"hash/maphash"
	"slices"
	"sync"

	"tailrace/change"
	"tailrace/internal/dialect/mysql/schema"
)

const (
	// A table of which one transaction changes more rows than this gives no evidence.
	witnessedPerGroup = 200
	// witnessLimit bounds the bytes that a witness keeps.
	witnessLimit = 32 << 20
	// witnessOverhead is about what it keeps for a group or a row, keys apart.
	witnessOverhead = 128
)

// witness keeps what the stream reads while a snapshot is being located. Groups
// are numbered from 1. The stream's methods do nothing on a nil witness.
type witness struct {
	mu     sync.Mutex
	stream *stream
	// ends holds where the first group began, and then where each ended.
	ends   []place
	tables map[change.TableID]*witnessed
	// closed says that it takes no more, and spoiled that it is of no use.
	closed, spoiled bool
	size            int
	cells           []change.Cell
}

// witnessed is what became of one table.
type witnessed struct {
	table *change.Table
	name  schema.Name
	// rows holds the versions of each identity, unless the table is opaque: not all of its changes are known row by row.
	rows   map[string][]version
	opaque bool
	// changedIn lists the groups that changed it, and writtenIn those that did so by no cascade.
	changedIn, writtenIn []int
	rowsInGroup          int
}

// version is a row from a group on.
type version struct {
	since int
	// digest is 0 for no row.
	digest uint64
}

var digestSeed = maphash.MakeSeed()

func digestOf(row change.Row) uint64 { return maphash.Bytes(digestSeed, row) | 1 }

func (w *witness) record(note func()) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.closed && !w.spoiled {
		note()
		w.size += witnessOverhead
		w.spoiled = w.spoiled || w.size > witnessLimit
	}
}

func (w *witness) spoil() { w.record(func() { w.spoiled = true }) }

func (w *witness) begin(s *stream) {
	w.record(func() {
		if w.stream == nil {
			w.stream, w.ends, w.tables = s, []place{s.group.start}, map[change.TableID]*witnessed{}
		}
		w.spoiled = w.stream != s
	})
}

func (w *witness) end(at place) { w.record(func() { w.ends = append(w.ends, at) }) }

func (w *witness) of(id change.TableID) *witnessed {
	if w.tables[id] == nil {
		w.tables[id] = &witnessed{rows: map[string][]version{}}
	}
	return w.tables[id]
}

// noteGroup adds the current group to a list, and reports whether it was new there.
func (w *witness) noteGroup(groups *[]int) bool {
	isNew := len(*groups) == 0 || (*groups)[len(*groups)-1] != len(w.ends)
	if isNew {
		*groups = append(*groups, len(w.ends))
	}
	return isNew
}

// stale notes changes that the log leaves out. They need no exact place: a
// snapshot that is taken for older than it is only makes the table load again.
func (w *witness) stale(id change.TableID) { w.record(func() { w.of(id).opaque = true }) }

func (w *witness) cascade(into []change.TableID) {
	w.record(func() {
		for _, id := range into {
			w.of(id).opaque = true
			w.noteGroup(&w.of(id).changedIn)
		}
	})
}

func (w *witness) row(b *binding, before, after change.Row) {
	w.record(func() {
		t := w.of(b.id)
		if t.table == nil {
			t.table, t.name = b.table.Canonical(), b.table.Name
		}
		if w.noteGroup(&t.changedIn); w.noteGroup(&t.writtenIn) {
			t.rowsInGroup = 0
		}
		t.rowsInGroup++
		t.opaque = t.opaque || b.identity == nil || t.rowsInGroup > witnessedPerGroup
		if before != nil && !t.opaque {
			w.replace(t, before, digestOf(before), 0)
		}
		if after != nil && !t.opaque {
			w.replace(t, after, 0, digestOf(after))
		}
		if t.opaque {
			w.size -= witnessOverhead
		}
	})
}

func (w *witness) replace(t *witnessed, row change.Row, was, becomes uint64) {
	if w.cells = row.Cells(w.cells); slices.ContainsFunc(w.cells, change.Cell.IsAbsent) {
		t.opaque = true
		return
	}
	key := string(change.AppendPicked(nil, w.cells, t.table.Identity))
	versions := t.rows[key]
	if versions == nil {
		versions, w.size = []version{{0, was}}, w.size+len(key)
	}
	t.rows[key] = append(versions, version{len(w.ends), becomes})
}
