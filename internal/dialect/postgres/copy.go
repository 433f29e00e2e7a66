package postgres

import (
	"bytes"
	"context"

	"github.com/jackc/pgx/v5"

	"tailrace/change"
)

// What precedes and follows the rows of a binary COPY.
var (
	CopyHeader  = []byte("PGCOPY\n\xff\r\n\x00\x00\x00\x00\x00\x00\x00\x00\x00")
	CopyTrailer = []byte{0xff, 0xff}
)

const copyChunkSize = 256 << 10

// CopyOut passes on the rows of a query in binary, in chunks that are valid only
// during the call. An error from emit is returned as it is, and closes conn.
func CopyOut(ctx context.Context, conn *pgx.Conn, query string, emit func(change.Rows) error) error {
	chunks := rowChunker{emit: emit}
	_, err := conn.PgConn().CopyTo(ctx, &chunks, "COPY ("+query+") TO STDOUT (FORMAT binary)")
	switch {
	case chunks.err != nil:
		return chunks.err
	case err != nil:
		return Classify(err)
	default:
		return chunks.flush()
	}
}

// rowChunker relies on the protocol's promise of one message, so one Write, per row.
type rowChunker struct {
	emit func(change.Rows) error
	rows []byte
	err  error
}

func (c *rowChunker) Write(message []byte) (int, error) {
	// No row starts like the header: that would be a count of 20,551 cells.
	if row := bytes.TrimPrefix(message, CopyHeader); !bytes.Equal(row, CopyTrailer) {
		c.rows = append(c.rows, row...)
	}
	if len(c.rows) >= copyChunkSize {
		c.err = c.flush()
	}
	return len(message), c.err
}

func (c *rowChunker) flush() error {
	rows := c.rows
	if len(rows) == 0 {
		return nil
	}
	c.rows = rows[:0]
	return c.emit(rows)
}
