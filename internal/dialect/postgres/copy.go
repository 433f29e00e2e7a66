package postgres

import (
	"bytes"
	"context"

	"github.com/jackc/pgx/v5"

	"tailrace/change"
	"tailrace/internal/dialect"
)

// What precedes and follows the rows of a binary COPY.
var (
	CopyHeader  = []byte("PGCOPY\n\xff\r\n\x00\x00\x00\x00\x00\x00\x00\x00\x00")
	CopyTrailer = []byte{0xff, 0xff}
)

// CopyOut passes on the rows of a query in binary, in chunks that are valid only
// during the call. An error from emit is returned as it is, and closes conn.
func CopyOut(ctx context.Context, conn *pgx.Conn, query string, emit func(change.Rows) error) error {
	chunks := rowChunker{Batcher: dialect.Batcher{Size: dialect.ReadChunk, Emit: emit}}
	_, err := conn.PgConn().CopyTo(ctx, &chunks, "COPY ("+query+") TO STDOUT (FORMAT binary)")
	switch {
	case chunks.err != nil:
		return chunks.err
	case err != nil:
		return Classify(err)
	default:
		return chunks.Flush()
	}
}

// rowChunker relies on the protocol's promise of one message, so one Write, per row.
type rowChunker struct {
	dialect.Batcher
	err error
}

func (c *rowChunker) Write(message []byte) (int, error) {
	// No row starts like the header: that would be a count of 20,551 cells.
	if row := bytes.TrimPrefix(message, CopyHeader); !bytes.Equal(row, CopyTrailer) {
		c.Rows = append(c.Rows, row...)
	}
	c.err = c.FlushIfFull()
	return len(message), c.err
}
