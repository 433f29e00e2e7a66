package client

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/dialect/mysql"
	"tailrace/internal/dialect/mysql/schema"
)

// lookupBatch keeps a condition small enough for the server to use the index.
const lookupBatch = 500

// Resplit implements [capture.Resumer].
func (r *Reader) Resplit(ctx context.Context, table *change.Table, names []string) (parts []capture.Part, err error) {
	ranges := make([]keyRange, len(names))
	for i, name := range names {
		if json.Unmarshal([]byte(name), &ranges[i]) != nil || !ranges[i].wellFormed() {
			return nil, capture.ErrTableChanged
		}
	}
	err = r.withTable(ctx, table, func(conn *Conn, live *schema.Table) error {
		if slices.ContainsFunc(ranges, func(k keyRange) bool { return k.Order != orderOf(live) }) {
			return capture.ErrTableChanged
		}
		rows, err := conn.estimateRows(ctx, live)
		parts = r.parts(table, live, ranges, rows)
		return err
	})
	return parts, err
}

// Lookup implements [capture.Resumer].
func (r *Reader) Lookup(ctx context.Context, table *change.Table, identities change.Rows, emit func(change.Rows) error) error {
	return r.withTable(ctx, table, func(conn *Conn, live *schema.Table) error {
		for batch := range slices.Chunk(slices.Collect(identities.All()), lookupBatch) {
			wanted := make(map[string]bool, len(batch))
			condition := dialect.Join(batch, " OR ", func(_ int, identity change.Row) string {
				wanted[string(identity)] = true
				return dialect.Join(identity.Cells(nil), " AND ", func(i int, cell change.Cell) string {
					return equals(&live.Columns[table.Identity[i]], cell.Value())
				})
			})
			if err := conn.selectRows(ctx, table, live, condition, exactly(wanted, table.Identity, emit)); err != nil {
				return err
			}
		}
		return nil
	})
}

// exactly drops the rows that only a collation took to be wanted.
func exactly(wanted map[string]bool, identity []int, emit func(change.Rows) error) func(change.Rows) error {
	var cells []change.Cell
	var key, kept []byte
	return func(rows change.Rows) error {
		kept = kept[:0]
		for row := range rows.All() {
			cells = row.Cells(cells)
			if key = change.AppendPicked(key[:0], cells, identity); wanted[string(key)] {
				kept = append(kept, row...)
			}
		}
		if len(kept) == 0 {
			return nil
		}
		return emit(kept)
	}
}

// equals is true at least of the rows whose column gives this value.
func equals(column *schema.Column, value []byte) string {
	name, kind := mysql.Quote(column.Name), column.Kind()
	// Text in other character sets need not survive the way to UTF-8 and back.
	lossy := column.Encoded() && !strings.HasPrefix(column.Charset, "utf") &&
		bytes.ContainsFunc(value, func(r rune) bool { return r >= utf8.RuneSelf || r == '?' || r == '\\' })
	switch text := change.AppendText(nil, kind, value); {
	case lossy || kind.OffCalendar(value):
		return fmt.Sprintf("CAST(CONVERT(%s USING utf8mb4) AS BINARY) = x'%x'", name, value)
	case kind == change.Bytes:
		return fmt.Sprintf("%s = x'%x'", name, value)
	case kind == change.Float32 || kind == change.Float64:
		return name + " = " + strconv.FormatFloat(change.Float(value), 'e', -1, 64)
	case kind == change.Int16 || kind == change.Int32 || kind == change.Int64 || kind == change.Decimal:
		return name + " = " + string(text)
	case kind == change.TimestampTZ:
		return fmt.Sprintf("%s = '%s'", name, bytes.TrimSuffix(text, []byte("+00")))
	default:
		return fmt.Sprintf("%s = _utf8mb4 x'%x'", name, text)
	}
}
