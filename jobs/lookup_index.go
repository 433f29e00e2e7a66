package jobs

import (
	"bytes"
	"context"
	"hash/maphash"
	"math"
	"math/bits"
	"slices"

	"tailrace/change"
	"tailrace/jobs/formula"
)

// lookupIndex is a lookup in memory. It holds few pointers, so it costs the collector nothing.
type lookupIndex struct {
	probes     []*formula.Formula
	converters []*formula.Converter
	kinds      []change.Kind
	seed       maphash.Seed
	// match is that of the lookup. Only for all does find give more rows than it takes to choose one.
	match string
	// budget bounds size, which is what the index will take once it has its buckets.
	budget, size int64
	// overflow has the rows that come after those.
	overflow buckets
	reader   bucketReader
	// read has the matches that were found there.
	read []byte
	// blocks hold each entry's key and then its row.
	blocks  [][]byte
	entries []indexEntry
	// buckets and indexEntry.next hold positions in entries, counted from 1.
	buckets   []uint32
	key, cell []byte
	// coming has the hashes of the next rows, and touched keeps their loads from being optimised away.
	coming  []uint32
	touched byte
}

type indexEntry struct{ hash, next, block, start, keyEnd, end uint32 }

const (
	smallestBlock, largestBlock = 16 << 10, 1 << 20
	// entryCost is an entry, its copy while the slice grows, and up to four buckets.
	entryCost = 2*24 + 4*4
)

func (x *lookupIndex) load(columns []change.Column, names []string, rows change.RowReader) error {
	key, err := positions(columnNames(columns), names)
	if err != nil {
		return err
	}
	for i, at := range key {
		// Text is read as the other side's type, so that 007 in a file matches 7 whichever side it is on.
		kind := columns[at].Type.Kind
		if other := x.probes[i].Type.Kind; (kind == change.Text || kind == change.Variant) && other != "" && other != change.Variant {
			kind = other
		}
		x.kinds, x.converters = append(x.kinds, kind), append(x.converters, formula.To(change.Type{Kind: kind}))
	}
	var cells []change.Cell
	if err := rows(func(chunk change.Rows) error {
		for row := range chunk.All() {
			cells, x.key = row.Cells(cells), x.key[:0]
			complete := true
			for i, at := range key {
				complete = complete && x.addToKey(i, formula.Of(columns[at].Type.Kind, cells[at]))
			}
			if !complete {
				continue
			} else if x.size < x.budget && len(x.entries) < math.MaxInt32 {
				x.add(row)
			} else if err := x.overflow.add(x.hash(), x.key, row); err != nil {
				return err
			}
		}
		return nil
	}); err != nil {
		return err
	}
	x.buckets = make([]uint32, 2<<bits.Len(uint(len(x.entries))))
	for n := range x.entries {
		// A chain starts with the entry that was linked last.
		i := len(x.entries) - n
		if x.match == "last" {
			i = n + 1
		}
		bucket := &x.buckets[x.entries[i-1].hash&uint32(len(x.buckets)-1)]
		x.entries[i-1].next, *bucket = *bucket, uint32(i)
	}
	return x.overflow.arrange()
}

func (x *lookupIndex) hash() uint32 { return uint32(maphash.Bytes(x.seed, x.key)) }

// addToKey is false for NULL, and for a value that equals none of the key's kind.
func (x *lookupIndex) addToKey(i int, value formula.Value) bool {
	var err error
	if x.cell, err = x.converters[i].Append(x.cell[:0], value); err != nil {
		return false
	}
	x.key = formula.AppendKey(x.key, x.kinds[i], x.cell)
	return change.Cell(x.cell).HasValue()
}

func (x *lookupIndex) add(row change.Row) {
	last, size := len(x.blocks)-1, len(x.key)+len(row)
	if last < 0 || cap(x.blocks[last])-len(x.blocks[last]) < size {
		x.blocks, last = append(x.blocks, slices.Grow([]byte(nil), x.blockSize(size))), last+1
		x.size += int64(cap(x.blocks[last]))
	}
	x.size += entryCost
	start := len(x.blocks[last])
	x.blocks[last] = append(append(x.blocks[last], x.key...), row...)
	x.entries = append(x.entries, indexEntry{
		hash: x.hash(), block: uint32(last), start: uint32(start), keyEnd: uint32(start + len(x.key)), end: uint32(start + size),
	})
}

// blockSize grows with the index, and is exact for a row that would leave much of a block unused.
func (x *lookupIndex) blockSize(row int) int {
	if size := int(min(max(x.size/8, smallestBlock), largestBlock)); row <= size/8 {
		return size
	}
	return row
}

// probe puts the current row's key in x.key. It is false if nothing can match.
func (x *lookupIndex) probe() (hash uint32, _ bool, _ error) {
	x.key = x.key[:0]
	for i, probe := range x.probes {
		if probe.Cell != nil && probe.Type.Kind == x.kinds[i] && probe.Cell.HasValue() {
			x.key = formula.AppendKey(x.key, x.kinds[i], *probe.Cell)
		} else if value, err := probe.Eval(); err != nil || !x.addToKey(i, value) {
			return 0, false, err
		}
	}
	return x.hash(), true, nil
}

func (x *lookupIndex) find(_ context.Context, found []change.Row) ([]change.Row, error) {
	hash, possible, err := x.probe()
	if err != nil {
		return found, rowError{err}
	} else if !possible {
		return found, nil
	}
	for at := x.buckets[hash&uint32(len(x.buckets)-1)]; at != 0; at = x.entries[at-1].next {
		if e := &x.entries[at-1]; e.hash == hash && bytes.Equal(x.blocks[e.block][e.start:e.keyEnd], x.key) {
			if found = append(found, x.blocks[e.block][e.keyEnd:e.end]); !needsMore(x.match, len(found)) {
				break
			}
		}
	}
	if x.overflow.count == 0 || x.match != "last" && !needsMore(x.match, len(found)) {
		return found, nil
	}
	x.read = x.read[:0]
	err = x.reader.each(&x.overflow, hash, x.key, func(row []byte) (bool, error) {
		if x.match == "last" {
			found, x.read = found[:0], x.read[:0]
		}
		x.read = append(x.read, row...)
		found = append(found, x.read[len(x.read)-len(row):])
		return x.match == "last" || needsMore(x.match, len(found)), nil
	})
	return found, err
}

// needsMore reports whether further matches count. A second one is an error unless match chooses.
func needsMore(match string, found int) bool {
	return found == 0 || match == "all" || found == 1 && match != "first" && match != "last"
}

// cachedEntries is the size up to which an index stays in the processor's cache by itself.
const cachedEntries = 10_000

// warm loads what the coming rows will find. In loops this tight the misses of the processor's cache overlap.
func (x *lookupIndex) warm(rows []change.Row, cells []change.Cell) {
	if len(x.entries) <= cachedEntries {
		return
	}
	x.coming = x.coming[:0]
	for _, row := range rows {
		row.Cells(cells)
		hash, _, _ := x.probe()
		x.coming = append(x.coming, hash)
	}
	for i, hash := range x.coming {
		x.coming[i] = max(x.buckets[hash&uint32(len(x.buckets)-1)], 1)
	}
	for _, at := range x.coming {
		x.touched += byte(x.entries[at-1].end)
	}
	for _, at := range x.coming {
		e := &x.entries[at-1]
		x.touched += x.blocks[e.block][e.start] + x.blocks[e.block][e.end-1] + byte(x.entries[max(e.next, 1)-1].hash)
	}
}
