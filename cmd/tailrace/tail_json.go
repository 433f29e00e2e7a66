package main

import (
	"bufio"
	"bytes"
	"fmt"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"tailrace/change"
	"tailrace/config"
	"tailrace/subscribe"
)

func jsonPrinter(subscriber config.Subscriber) printer {
	shaper := subscribe.Shaper{Rules: &subscriber.Rules, Wants: subscriber.Tables.Match}
	lines := changeLines{source: subscriber.Source}
	var line []byte
	return func(out *bufio.Writer, c *subscribe.Change) error {
		return shaper.Each(c, func(c *subscribe.Change) error {
			var err error
			if line, err = lines.appendRecord(line[:0], c.Offset, &c.Record, c.Definition); err == nil {
				err = writeLine(out, line)
			}
			return err
		})
	}
}

var operations = [change.LastKind + 1]string{
	change.Insert: "insert", change.Update: "update", change.Delete: "delete", change.Truncate: "truncate",
	change.Cascade: "cascade", change.Commit: "commit", change.Schema: "schema", change.Drop: "drop", change.Stale: "stale",
	change.Prune: "prune",
}

// changeLines writes one source's records as JSON. It does so by hand to keep
// columns in order and numbers exact, and to allocate nothing per cell.
type changeLines struct {
	source string
	// open says that something was printed since the last commit.
	open  bool
	cells []change.Cell
	text  []byte
	keys  map[change.TableID]keys
}

// keys are a table's column names as JSON, each with its colon.
type keys struct {
	table *change.Table
	spelt []string
}

func (c *changeLines) keysOf(table *change.Table) []string {
	known := c.keys[table.ID]
	if known.table != table {
		known = keys{table: table}
		for _, column := range table.Columns {
			known.spelt = append(known.spelt, string(appendString(nil, column.Name))+":")
		}
		if c.keys == nil {
			c.keys = make(map[change.TableID]keys)
		}
		c.keys[table.ID] = known
	}
	return known.spelt
}

// appendRecord appends a line, or nothing if the record is of no interest.
func (c *changeLines) appendRecord(dst []byte, offset change.Offset, record *change.Record, table *change.Table) ([]byte, error) {
	isCommit := record.Kind == change.Commit
	if isCommit && !c.open || !isCommit && table == nil {
		return dst, nil
	}
	c.open = !isCommit
	dst = appendString(append(dst, `{"source":`...), c.source)
	dst = strconv.AppendUint(append(dst, `,"offset":`...), uint64(offset), 10)
	dst = appendString(append(dst, `,"op":`...), operations[record.Kind])
	if isCommit {
		return append(record.Time().AppendFormat(append(dst, `,"time":"`...), time.RFC3339Nano), "\"}\n"...), nil
	}
	if table.Schema != "" {
		dst = appendString(append(dst, `,"schema":`...), table.Schema)
	}
	dst = appendString(append(dst, `,"table":`...), table.Name)
	switch record.Kind {
	case change.Schema:
		dst = appendColumns(dst, table)
	case change.Stale:
		dst = appendString(append(dst, `,"reason":`...), record.New)
	case change.Prune:
		pruning := record.Pruning()
		at := table.Position(pruning.Column)
		if at < 0 {
			return dst, fmt.Errorf("the record at offset %d names a column that %s lacks", offset, table)
		}
		dst = c.appendPruning(dst, &table.Columns[at], pruning)
	case change.Insert, change.Update, change.Delete, change.Cascade:
		for i, row := range [...]change.Row{record.Old, record.New} {
			if len(row) == 0 {
				continue
			}
			if row.Count() != len(table.Columns) {
				return dst, fmt.Errorf("the row at offset %d does not have the columns of %s", offset, table)
			}
			dst = c.appendRow(append(dst, [...]string{`,"before":`, `,"after":`}[i]...), table, row)
		}
	default:
	}
	return append(dst, "}\n"...), nil
}

func appendColumns(dst []byte, table *change.Table) []byte {
	dst = append(dst, `,"columns":{`...)
	for _, column := range table.Columns {
		dst = appendString(appendKey(dst, column.Name), string(column.Type.Kind))
	}
	return append(dst, '}')
}

func (c *changeLines) appendRow(dst []byte, table *change.Table, row change.Row) []byte {
	dst, c.cells = append(dst, '{'), row.Cells(c.cells)
	for i, key := range c.keysOf(table) {
		if cell := c.cells[i]; !cell.IsAbsent() {
			dst = append(c.appendCell(append(dst, key...), table.Columns[i].Type.Kind, cell), ',')
		}
	}
	return append(bytes.TrimSuffix(dst, []byte(",")), '}')
}

func (c *changeLines) appendPruning(dst []byte, column *change.Column, pruning change.Pruning) []byte {
	dst = appendString(append(dst, `,"column":`...), column.Name)
	if len(pruning.Values) == 0 {
		dst = c.appendCell(append(dst, `,"from":`...), column.Type.Kind, pruning.From)
		return c.appendCell(append(dst, `,"below":`...), column.Type.Kind, pruning.Below)
	}
	dst = append(dst, `,"values":[`...)
	for _, cell := range pruning.Values {
		dst = append(c.appendCell(dst, column.Type.Kind, cell), ',')
	}
	return append(dst[:len(dst)-1], ']')
}

func (c *changeLines) appendCell(dst []byte, kind change.Kind, cell change.Cell) []byte {
	if cell.IsNull() {
		return append(dst, "null"...)
	}
	value := cell.Value()
	if kind == change.Variant {
		kind, value = change.Unwrap(value)
	}
	switch kind {
	case change.Bool, change.Int16, change.Int32, change.Int64, change.Float32, change.Float64, change.Decimal:
		// JSON has no number for NaN or Infinity.
		if written := change.AppendText(dst, kind, value); kind == change.Bool || written[len(written)-1] <= '9' {
			return written
		}
	default:
	}
	c.text = change.AppendText(c.text[:0], kind, value)
	if written, err := jsontext.AppendQuote(dst, c.text); err == nil {
		return written
	}
	c.text = change.AppendText(c.text[:0], change.Bytes, value) // It is not UTF-8.
	return appendString(dst, c.text)
}

func appendKey(dst []byte, name string) []byte {
	if dst[len(dst)-1] != '{' {
		dst = append(dst, ',')
	}
	return append(appendString(dst, name), ':')
}

func appendString[Text string | []byte](dst []byte, text Text) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // What is not UTF-8 becomes U+FFFD.
	return dst
}
