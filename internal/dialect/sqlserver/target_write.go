package sqlserver

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	mssql "github.com/microsoft/go-mssqldb"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
)

const (
	stageTable = "#" + change.OwnPrefix + "_stage"
	// copySlice is how many bytes of rows one bulk copy takes.
	copySlice = 4 << 20
)

// Append copies straight into a table of Tailrace's own. Any other is written by
// INSERT, so that the server checks each value and constraint.
func (s *targetSession) Append(ctx context.Context, table *dialect.Table, rows change.RowReader) error {
	name, columns := table.Name.SQL(s), storedColumns(table.Columns)
	direct := change.IsOwn(table.Name.Table) && !slices.ContainsFunc(columns, func(c storedColumn) bool { return c.staged() != c.SQL() })
	if err := s.restoreSettings(ctx); err != nil {
		return err
	}
	return s.use(ctx, func() error {
		return dialect.Rechunk(rows, copySlice, func(slice change.Rows) error {
			if direct {
				return s.bulkCopy(ctx, name, columns, slice)
			}
			_, err := s.ExecStaged(ctx, table.Columns, slice, func(relation string) string {
				return fmt.Sprintf("INSERT INTO %s (%s) SELECT %[2]s FROM %s", name, dialect.Names(s, table.Columns), relation)
			})
			return err
		})
	})
}

// bulkCopy needs a table whose columns have their staged types.
func (s *targetSession) bulkCopy(ctx context.Context, table string, columns []storedColumn, rows change.Rows) error {
	names, values := make([]string, len(columns)), make([]any, len(columns))
	for i := range columns {
		names[i] = columns[i].Name
	}
	err := s.use(ctx, func() error {
		return s.conn.Raw(func(conn any) error {
			bulk := conn.(*mssql.Conn).CreateBulkContext(ctx, table, names)
			bulk.Options.KeepNulls = true
			var cells []change.Cell
			var sent int64
			for row := range rows.All() {
				cells = row.Cells(cells)
				if err := convertRow(values, columns, cells); err != nil {
					return err
				} else if err := bulk.AddRow(values); err != nil {
					return Classify(err)
				}
				sent++
			}
			stored, err := bulk.Done()
			if err == nil && stored != sent {
				return fault.Table("the target stored %d of %d rows in %s", stored, sent, table)
			}
			return Classify(err)
		})
	})
	s.failed = err // The connection may be in the middle of a message.
	return err
}

func convertRow(values []any, columns []storedColumn, cells []change.Cell) error {
	for i := range columns {
		exact := true
		if values[i] = nil; cells[i].HasValue() {
			values[i], exact = columns[i].driverValue(cells[i].Value())
		}
		if !exact {
			return fault.Table("a value does not fit column %s, which is %s at the target: correct it at the source", columns[i].Name, columns[i].SQL())
		}
	}
	return nil
}

func (s *targetSession) ExecStaged(ctx context.Context, columns []dialect.Column, rows change.Rows, statement func(string) string) (int64, error) {
	if err := s.restoreSettings(ctx); err != nil {
		return 0, err
	}
	stored := storedColumns(columns)
	definitions := dialect.Join(stored, ", ", func(_ int, c storedColumn) string { return c.stagedAs(c.staged()) })
	if err := s.execAll(ctx, "DROP TABLE IF EXISTS "+stageTable, "CREATE TABLE "+stageTable+" ("+definitions+")"); err != nil {
		return 0, err
	}
	if err := s.bulkCopy(ctx, stageTable, stored, rows); err != nil {
		return 0, err
	}
	if err := s.use(ctx, func() error { return s.toCodePages(ctx, stored) }); err != nil {
		return 0, err
	}
	return s.Exec(ctx, statement(stageTable+" AS s"))
}

// stagedAs defines the column in the stage. Text would otherwise have the server's collation, which the database's may clash with.
func (c *storedColumn) stagedAs(declared string) string {
	if c.isText() {
		declared += " COLLATE " + cmp.Or(c.Collation, "DATABASE_DEFAULT")
	}
	return Quote(c.Name) + " " + declared + " NULL"
}

// toCodePages turns the staged text of varchar columns into varchar, unless that would alter it. As nvarchar it
// would be compared by other rules than the column's own: under the default collation, 'ß' would match the key 'ss'.
func (s *targetSession) toCodePages(ctx context.Context, columns []storedColumn) error {
	for _, c := range columns {
		if !c.hasCodePage() {
			continue
		}
		altered, err := s.Query(ctx, s.AnyRow(fmt.Sprintf("%s WHERE CONVERT(nvarchar(max), CONVERT(varchar(max), %s)) <> %[2]s COLLATE %s",
			stageTable, Quote(c.Name), exactCollation)))
		if err != nil {
			return err
		} else if len(altered) > 0 {
			return fault.Table("column %s is %s at the target, and a value has a character that its code page lacks: make it nvarchar", c.Name, c.SQL())
		}
		if err := s.execAll(ctx, "ALTER TABLE "+stageTable+" ALTER COLUMN "+c.stagedAs("varchar("+size(c.length(), longestInRow)+")")); err != nil {
			return err
		}
	}
	return nil
}
