package jobs

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/spool"
)

const (
	bucketBytes = 512
	maxBuckets  = 8 << 20
)

// overflow is the rows of a lookup for which its memory has no room. They end up in a file,
// bucket after bucket and within each in the order of the input, so that a probe is one read.
type overflow struct {
	// waiting has a row for each entry, with its hash in one cell, and its key and row in another.
	waiting     *spool.Spool
	batcher     dialect.Batcher
	count, size int64

	// file has the second of those cells, and starts the offset of each bucket and of the end.
	file    *os.File
	starts  []int64
	section io.SectionReader
	reader  *bufio.Reader
	found   []byte
}

func (o *overflow) add(hash uint32, key []byte, row change.Row) error {
	if o.waiting == nil {
		o.waiting = spool.New(spool.NewBudget(0))
		o.batcher = dialect.Batcher{Size: dialect.ReadChunk, Emit: o.waiting.Append}
	}
	entry, start := change.BeginCell(change.AppendInt(change.BeginRow(o.batcher.Rows, 2), change.Int64, int64(hash)))
	o.batcher.Rows = change.EndCell(append(append(entry, key...), row...), start)
	o.count, o.size = o.count+1, o.size+int64(len(key)+len(row))
	return o.batcher.FlushIfFull()
}

// arrange measures the buckets in one pass, and fills them in another.
func (o *overflow) arrange() (err error) {
	if err := o.batcher.Flush(); err != nil || o.count == 0 {
		return err
	}
	defer o.waiting.Close()
	buckets := min(o.size/bucketBytes+1, o.count, maxBuckets)
	each := func(visit func(bucket int64, entry change.Cell) error) error {
		var cells []change.Cell
		return o.waiting.Read(func(rows change.Rows) error {
			for row := range rows.All() {
				cells = row.Cells(cells)
				if err := visit(change.Int(cells[0].Value())%buckets, cells[1]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	// Each start is kept one place late, where filling its bucket makes it the start of the next.
	o.starts = make([]int64, buckets+2)
	if err := each(func(bucket int64, entry change.Cell) error {
		o.starts[bucket+2] += int64(len(entry))
		return nil
	}); err != nil {
		return err
	}
	for i := range o.starts[1:] {
		o.starts[i+1] += o.starts[i]
	}
	if o.file, err = os.CreateTemp("", ".tailrace-lookup-"); err != nil {
		return err
	}
	o.starts, o.reader = o.starts[:buckets+1], bufio.NewReader(nil)
	return errors.Join(os.Remove(o.file.Name()), each(func(bucket int64, entry change.Cell) error {
		written, err := o.file.WriteAt(entry, o.starts[bucket+1])
		o.starts[bucket+1] += int64(written)
		return err
	}))
}

// find appends a key's rows, but no more than it takes to choose one. They are valid until the next call.
func (o *overflow) find(found []change.Row, hash uint32, key []byte, match string) ([]change.Row, error) {
	bucket := int(hash % uint32(len(o.starts)-1))
	o.section, o.found = *io.NewSectionReader(o.file, o.starts[bucket], o.starts[bucket+1]-o.starts[bucket]), o.found[:0]
	o.reader.Reset(&o.section)
	for left := o.section.Size(); left > 0 && (match == "last" || needsMore(match, len(found))); {
		head, err := o.reader.Peek(len(change.Null))
		if err != nil {
			return nil, err
		}
		start, size := len(o.found), len(head)+int(binary.BigEndian.Uint32(head))
		o.found, left = slices.Grow(o.found, size)[:start+size], left-int64(size)
		if _, err := io.ReadFull(o.reader, o.found[start:]); err != nil {
			return nil, err
		}
		// A key is so many cells, so none is the start of another.
		if row, matches := bytes.CutPrefix(o.found[start+len(head):], key); !matches {
			o.found = o.found[:start]
		} else if match == "last" {
			o.found = append(o.found[:0], row...)
			found = append(found[:0], o.found)
		} else {
			found = append(found, row)
		}
	}
	return found, nil
}

func (o *overflow) close() {
	if o.waiting != nil {
		o.waiting.Close()
		_ = o.file.Close() // It has no name, and may never have been made.
	}
}
