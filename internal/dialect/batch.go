package dialect

import "tailrace/change"

// ReadChunk is the size of the chunks in which tables and results are read.
const ReadChunk = 256 << 10

// Batcher gathers rows and passes them on in chunks.
type Batcher struct {
	// Rows is where the caller appends whole rows.
	Rows []byte
	// Size is the number of bytes that make a chunk.
	Size int
	Emit func(change.Rows) error
}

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
