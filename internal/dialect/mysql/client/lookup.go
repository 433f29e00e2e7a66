package client

import (
	"bytes"
	"context"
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

const (
	// keysPerList keeps a condition small enough for the server to use the index.
	keysPerList = 500
	// keysPerOr is for keys of several columns. The server searches an IN list, but tries each term of an OR on each row.
	keysPerOr = 32
)

// Lookup asks for the rows of a table that have the given identities.
type Lookup struct {
	Table *change.Table
	// Described is the table as the server last gave it.
	Described  *schema.Table
	Identities change.Rows
	Emit       func(change.Rows) error
}

// LookUpEach reads from the session's snapshot, with no round trip for each table. Failed is as in [Conn.RunEach].
func (c *Conn) LookUpEach(ctx context.Context, lookups []Lookup, failed func(lookup int, err error) error) error {
	scripts := make([][]Step, len(lookups))
	for i, lookup := range lookups {
		scripts[i] = c.lookupSteps(lookup)
		defer c.held.set(c.nameOf(lookup.Table), false)
	}
	return c.RunEach(ctx, scripts, failed)
}

// Lookup implements [capture.Resumer].
func (r *Reader) Lookup(ctx context.Context, table *change.Table, identities change.Rows, emit func(change.Rows) error) error {
	return r.lend(ctx, table, func(conn *Conn) error {
		lookup := Lookup{Table: table, Identities: identities, Emit: emit}
		if err := conn.Run(ctx, conn.lock(table, &lookup.Described, unlock)...); err != nil {
			return err
		}
		return conn.Run(ctx, conn.lookupSteps(lookup)...)
	})
}

func (c *Conn) lookupSteps(lookup Lookup) []Step {
	var selections []selection
	var indexed, scanned []change.Row
	var cells []change.Cell
	for identity := range lookup.Identities.All() {
		cells = identity.Cells(cells)
		if unsearchable(&lookup.Described.Columns[lookup.Table.Identity[0]], cells[0].Value()) {
			scanned = append(scanned, identity)
		} else {
			indexed = append(indexed, identity)
		}
	}
	add := func(identities []change.Row, size int) {
		for batch := range slices.Chunk(identities, size) {
			exact := capture.Exactly(lookup.Table, change.Rows(slices.Concat(batch...)), lookup.Emit)
			selections = append(selections, selection{anyOf(lookup.Described, lookup.Table.Identity, batch), exact})
		}
	}
	if add(scanned, keysPerList); len(lookup.Table.Identity) == 1 {
		add(indexed, keysPerList)
	} else {
		add(indexed, keysPerOr)
	}
	return c.readSteps(lookup.Table, lookup.Described, selections...)
}

// anyOf is true at least of the rows that have one of the identities.
func anyOf(table *schema.Table, positions []int, identities []change.Row) string {
	var terms []string
	var cells []change.Cell
	lists := map[string][]string{}
	for _, identity := range identities {
		if cells = identity.Cells(cells); len(cells) == 1 {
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

// unsearchable reports whether no literal is sure to find a value through the column's index.
func unsearchable(column *schema.Column, value []byte) bool {
	// Text in other character sets need not survive the way to UTF-8 and back.
	lossy := column.Encoded() && !strings.HasPrefix(column.Charset, "utf") && column.Charset != "latin1" &&
		bytes.ContainsFunc(value, func(r rune) bool { return r >= utf8.RuneSelf || r == '?' || r == '\\' })
	return lossy || column.Kind().OffCalendar(value)
}

// operands are equal at least in the rows whose column gives this value.
func operands(column *schema.Column, value []byte) (expression, literal string) {
	name, kind := mysql.Quote(column.Name), column.Kind()
	switch text := change.AppendText(nil, kind, value); {
	case unsearchable(column, value):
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
