package sqlserver

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/dialect/sqlserver"
)

const keysPerLookup = 200

func (r *reader) Lookup(ctx context.Context, defined *change.Table, identities change.Rows, emit func(change.Rows) error) error {
	return r.with(ctx, defined, func(s *session, t *sqlserver.Table) error {
		batcher := dialect.Batcher{Size: dialect.ReadChunk, Emit: emit}
		var cells []change.Cell
		var key []byte
		for keys := range slices.Chunk(slices.Collect(identities.All()), keysPerLookup) {
			err := s.find(ctx, t, keys, func(i int, row change.Row) error {
				cells = row.Cells(cells)
				if key = change.AppendPicked(key[:0], cells, t.Key); bytes.Equal(key, keys[i]) {
					batcher.Rows = append(batcher.Rows, row...)
				}
				return batcher.FlushIfFull()
			})
			if err != nil {
				return err
			}
		}
		return batcher.Flush()
	})
}

// find passes on the row of each key that has one, as the server compares keys.
// The error is [capture.ErrTableChanged] for a key that SQL cannot spell.
func (s *session) find(ctx context.Context, t *sqlserver.Table, keys []change.Row, found func(i int, row change.Row) error) error {
	tuples := make([]string, len(keys))
	for i, key := range keys {
		tuples[i] = fmt.Sprint("(", i)
		for at, cell := range key.Cells(nil) {
			value, spelt := literal(&t.Columns[t.Key[at]], cell.Value())
			if !spelt {
				return capture.ErrTableChanged
			}
			tuples[i] += ", " + value
		}
		tuples[i] += ")"
	}
	names := dialect.Join(t.Key, ", ", func(i, _ int) string { return fmt.Sprint("k", i) })
	on := dialect.Join(t.Key, " AND ", func(i, at int) string { return fmt.Sprintf("t.%s = k.k%d", sqlserver.Quote(t.Columns[at].Name), i) })
	query := fmt.Sprintf("SELECT k.n, %s FROM (VALUES %s) AS k (n, %s) JOIN %s AS t ON %s",
		sqlserver.SelectList("t", t.Columns), strings.Join(tuples, ", "), names, t.SQL(), on)
	var i int
	var row []byte
	return sqlserver.Each(ctx, s, query, append([]any{&i}, sqlserver.Fields(t.Columns, &row)...), func() error {
		defer func() { row = row[:0] }()
		return found(i, row)
	})
}

// literal has the column's own type and collation, so that the server seeks in its index.
func literal(c *sqlserver.Column, value []byte) (_ string, spelt bool) {
	t := c.Type()
	if t.Kind == change.Bytes {
		return fmt.Sprintf("0x%x", value), t.Declared != ""
	}
	text := change.AppendText(nil, t.Kind, value)
	operand := sqlserver.Literal(string(text))
	switch {
	case c.Collation != "":
		operand += " COLLATE " + c.Collation
	case strings.Contains(c.Base, "date") || c.Base == "time":
		operand += ", 121"
	}
	return "CONVERT(" + t.Declared + ", " + operand + ")", t.Declared != "" && utf8.Valid(text)
}
