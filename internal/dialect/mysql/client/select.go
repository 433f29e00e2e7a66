package client

import (
	"slices"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/dialect/mysql"
	"tailrace/internal/dialect/mysql/schema"
	"tailrace/internal/fault"
)

// unlock follows [Conn.lock] soon, since DDL that waits for the lock would block the application.
var unlock = Step{SQL: "ROLLBACK TO SAVEPOINT before_table"}

func (c *Conn) nameOf(table *change.Table) schema.Name {
	return c.Server.Name(c.Server.Database, table.Name)
}

// lock returns the steps that keep a table from being altered, describe it in live, and then go on
// with the given ones. They fail unless it has the expected columns, and the order that live had before, if any.
func (c *Conn) lock(table *change.Table, live **schema.Table, then ...Step) []Step {
	var now *schema.Table
	name := c.nameOf(table)
	check := c.describe(name, &now)
	check.End = func() error {
		same := func(a schema.Column, b change.Column) bool { return a.Name == b.Name && a.Type() == b.Type }
		if now == nil || !slices.EqualFunc(now.Columns, table.Columns, same) || *live != nil && orderOf(*live) != orderOf(now) {
			return capture.ErrTableChanged
		}
		*live = now
		return nil
	}
	hold := Step{SQL: "SELECT 1 FROM " + Qualified(name) + " LIMIT 0", End: func() error { c.held.set(name, true); return nil }}
	return append([]Step{{SQL: "SAVEPOINT before_table"}, hold, check}, then...)
}

// selection is the rows that meet a condition, and where they go.
type selection struct {
	condition string
	emit      func(change.Rows) error
}

// readSteps read rows under a lock, provided that the table is still as described.
func (c *Conn) readSteps(table *change.Table, described *schema.Table, selections ...selection) []Step {
	list := dialect.Join(described.Columns, ", ", func(_ int, column schema.Column) string { return Printable(&column, mysql.Quote(column.Name)) })
	head := "SELECT " + list + " FROM " + Qualified(described.Name) + " WHERE "
	steps, batcher := c.lock(table, &described), &dialect.Batcher{Size: dialect.ReadChunk}
	for _, s := range selections {
		steps = append(steps, Step{SQL: head + s.condition, End: batcher.Flush, Row: func(fields [][]byte) (err error) {
			batcher.Emit = s.emit
			if batcher.Rows, err = AppendRow(batcher.Rows, table.Columns, fields); err != nil {
				return fault.Table("%w", err)
			}
			return batcher.FlushIfFull()
		}})
	}
	steps = append(steps, c.countTruncations(func(count string) error {
		if batcher.Rows == nil && count != c.truncations {
			return capture.ErrTableChanged
		}
		return nil
	})...)
	return append(steps, Step{SQL: unlock.SQL, End: func() error { batcher.Rows = nil; return nil }})
}

// countTruncations has a step only for MySQL 5.7. That shows a table which was truncated after the
// snapshot as empty, where the others refuse to read it. The count is of all the server's tables.
func (c *Conn) countTruncations(see func(count string) error) []Step {
	if c.Server.AtLeast(8, 0) {
		return nil
	}
	return []Step{{SQL: "SHOW GLOBAL STATUS LIKE 'Com_truncate'", Row: func(fields [][]byte) error { return see(string(fields[1])) }}}
}
