package dialect

import (
	"bytes"

	"tailrace/change"
)

// AppendStored appends the cell that a target holds in the form of
// [change.AppendText], or an absent cell if no cell has that text. A Variant
// comes back as text, whatever it was.
func AppendStored(dst []byte, kind change.Kind, text []byte) []byte {
	switch kind {
	case change.Text, change.JSON, change.Native:
		return change.AppendCell(dst, text)
	case change.Variant:
		dst, start := change.BeginCell(dst)
		return change.EndCell(append(append(dst, change.VariantText), text...), start)
	}
	parsed, err := change.AppendParsed(dst, kind, text)
	if err == nil {
		printed := change.AppendText(parsed, kind, change.Cell(parsed[len(dst):]).Value())
		if bytes.Equal(printed[len(parsed):], text) {
			return printed[:len(parsed)]
		}
	}
	return append(dst, change.Absent...)
}

// Batcher gathers rows and passes them on in chunks.
type Batcher struct {
	// Rows is where the caller appends whole rows.
	Rows []byte
	// Size is the number of bytes that make a chunk.
	Size int
	Emit func(change.Rows) error
}

// ReadChunk is the size of the chunks that a [Snapshot] passes on.
const ReadChunk = 256 << 10

// FlushIfFull passes the rows on if they make a chunk.
func (b *Batcher) FlushIfFull() error {
	if len(b.Rows) < b.Size {
		return nil
	}
	return b.Flush()
}

// Flush passes on what has been gathered.
func (b *Batcher) Flush() error {
	if len(b.Rows) == 0 {
		return nil
	}
	rows := b.Rows
	b.Rows = b.Rows[:0]
	return b.Emit(rows)
}

// Rechunk passes rows on in chunks of about size bytes.
func Rechunk(rows change.RowReader, size int, emit func(change.Rows) error) error {
	batcher := Batcher{Size: size, Emit: emit}
	err := rows(func(chunk change.Rows) error {
		for row := range chunk.All() {
			batcher.Rows = append(batcher.Rows, row...)
			if err := batcher.FlushIfFull(); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return batcher.Flush()
}
