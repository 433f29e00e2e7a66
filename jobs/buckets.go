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

// buckets keep values by key in a temporary file: bucket after bucket, and within each in
// the order in which they were added, so that one read finds a key's. No key is the start of another.
type buckets struct {
	// waiting has a row for each entry, with its hash in one cell, and its key and value in another.
	waiting     *spool.Spool
	batcher     dialect.Batcher
	count, size int64

	// file has the second of those cells, and starts the offset of each bucket and of the end.
	file   *os.File
	starts []int64
}

func (b *buckets) add(hash uint32, key, value []byte) error {
	if b.waiting == nil {
		b.waiting = spool.New(spool.NewBudget(0))
		b.batcher = dialect.Batcher{Size: dialect.ReadChunk, Emit: b.waiting.Append}
	}
	entry, start := change.BeginCell(change.AppendInt(change.BeginRow(b.batcher.Rows, 2), change.Int64, int64(hash)))
	b.batcher.Rows = change.EndCell(append(append(entry, key...), value...), start)
	b.count, b.size = b.count+1, b.size+int64(len(key)+len(value))
	return b.batcher.FlushIfFull()
}

// arrange measures the buckets in one pass, and fills them in another.
func (b *buckets) arrange() (err error) {
	if err := b.batcher.Flush(); err != nil || b.count == 0 {
		return err
	}
	defer b.waiting.Close()
	count := min(b.size/bucketBytes+1, b.count, maxBuckets)
	each := func(visit func(bucket int64, entry change.Cell) error) error {
		var cells []change.Cell
		return b.waiting.Read(func(rows change.Rows) error {
			for row := range rows.All() {
				cells = row.Cells(cells)
				if err := visit(change.Int(cells[0].Value())%count, cells[1]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	// Each start is kept one place late, where filling its bucket makes it the start of the next.
	b.starts = make([]int64, count+2)
	if err := each(func(bucket int64, entry change.Cell) error {
		b.starts[bucket+2] += int64(len(entry))
		return nil
	}); err != nil {
		return err
	}
	for i := range b.starts[1:] {
		b.starts[i+1] += b.starts[i]
	}
	if b.file, err = os.CreateTemp("", ".tailrace-buckets-"); err != nil {
		return err
	}
	b.starts = b.starts[:count+1]
	return errors.Join(os.Remove(b.file.Name()), each(func(bucket int64, entry change.Cell) error {
		written, err := b.file.WriteAt(entry, b.starts[bucket+1])
		b.starts[bucket+1] += int64(written)
		return err
	}))
}

// bucketReader has the buffers of one goroutine.
type bucketReader struct {
	section io.SectionReader
	reader  bufio.Reader
	entry   []byte
}

// each visits a key's values while visit wants more. A value is valid during its visit.
func (r *bucketReader) each(b *buckets, hash uint32, key []byte, visit func(value []byte) (more bool, _ error)) error {
	if b.count == 0 {
		return nil
	}
	bucket := hash % uint32(len(b.starts)-1)
	r.section = *io.NewSectionReader(b.file, b.starts[bucket], b.starts[bucket+1]-b.starts[bucket])
	r.reader.Reset(&r.section)
	for left := r.section.Size(); left > 0; left -= int64(len(r.entry)) {
		head, err := r.reader.Peek(len(change.Null))
		if err != nil {
			return err
		}
		size := len(head) + int(binary.BigEndian.Uint32(head))
		r.entry = slices.Grow(r.entry[:0], size)[:size]
		if _, err := io.ReadFull(&r.reader, r.entry); err != nil {
			return err
		}
		if value, matches := bytes.CutPrefix(r.entry[len(head):], key); matches {
			if more, err := visit(value); !more || err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *buckets) close() {
	if b.waiting != nil {
		b.waiting.Close()
		_ = b.file.Close() // It has no name, and may never have been made.
	}
}
