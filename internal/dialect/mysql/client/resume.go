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
			exact := capture.Exactly(table, change.Rows(slices.Concat(batch...)), emit)
			if err := conn.selectRows(ctx, table, live, anyOf(live, table.Identity, batch), exact); err != nil {
				return err
			}
		}
		return nil
	})
}

// anyOf is true at least of the rows that have one of the identities. The server
// searches an IN list, where it would try each term of an OR on each row.
func anyOf(table *schema.Table, positions []int, identities []change.Row) string {
	var terms []string
	lists := map[string][]string{}
	for _, identity := range identities {
		cells := identity.Cells(nil)
		if len(cells) == 1 {
			expression, literal := operands(&table.Columns[positions[0]], cells[0].Value())
			lists[expression] = append(lists[expression], literal)
			continue
		}
		terms = append(terms, dialect.Join(cells, " AND ", func(i int, cell change.Cell) string {
			expression, literal := operands(&table.Columns[positions[i]], cell.Value())
			return expression + " = " + literal
		}))
	}
	for expression, literals := range lists {
		terms = append(terms, expression+" IN ("+strings.Join(literals, ", ")+")")
	}
	return strings.Join(terms, " OR ")
}

// operands are equal at least in the rows whose column gives this value.
func operands(column *schema.Column, value []byte) (expression, literal string) {
	name, kind := mysql.Quote(column.Name), column.Kind()
	// Text in other character sets need not survive the way to UTF-8 and back.
	lossy := column.Encoded() && !strings.HasPrefix(column.Charset, "utf") &&
		bytes.ContainsFunc(value, func(r rune) bool { return r >= utf8.RuneSelf || r == '?' || r == '\\' })
	switch text := change.AppendText(nil, kind, value); {
	case lossy || kind.OffCalendar(value):
		return "CAST(CONVERT(" + name + " USING utf8mb4) AS BINARY)", fmt.Sprintf("x'%x'", value)
	case kind == change.Bytes:
		return name, fmt.Sprintf("x'%x'", value)
	case kind == change.Float32 || kind == change.Float64:
		return name, strconv.FormatFloat(change.Float(value), 'e', -1, 64)
	case kind == change.Int16 || kind == change.Int32 || kind == change.Int64 || kind == change.Decimal:
		return name, string(text)
	case kind == change.TimestampTZ:
		return name, fmt.Sprintf("'%s'", bytes.TrimSuffix(text, []byte("+00")))
	default:
		return name, mysql.Literal(string(text))
	}
}
