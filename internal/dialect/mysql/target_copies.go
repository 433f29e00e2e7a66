package mysql

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tailrace/change"
	"tailrace/internal/dialect"
)

const (
	doomedRows = change.OwnPrefix + "_doomed"
	// rowsIndex has the start of a table's first columns, by which its copies are found.
	rowsIndex = change.OwnPrefix + "_rows"
	// scannedRows is the size up to which a table is read whole rather than indexed.
	scannedRows = 5000
	// indexRetry spaces out the tries at an index that was refused, since readers queue behind each.
	indexRetry = 10 * time.Minute
)

// RemoveCopies deletes all copies and puts back those that stay, as rows have no address.
func (s *targetSession) RemoveCopies(ctx context.Context, table *dialect.Table, rows change.Rows) (removed int64, err error) {
	last, staged := len(table.Columns), dialect.StageColumns(table.Columns)
	originals := slices.Collect(rows.All())
	var numbered change.Rows
	var cells []change.Cell
	for serial, row := range originals {
		cells = row.Cells(cells)
		numbered = change.AppendInt(append(numbered, row[:len(row)-len(cells[last])]...), change.Int64, int64(serial))
	}
	columns := append(slices.Clip(staged), dialect.Column{Name: "serial", Type: change.Type{Kind: change.Int64}, SQL: "bigint"})
	err = s.atomically(ctx, func() error {
		join, err := s.joinCopies(ctx, table, len(originals))
		if err != nil {
			return err
		}
		err = s.pushStaged(ctx, columns, numbered, func(relation string) string {
			return "CREATE TEMPORARY TABLE " + doomedRows + " (KEY checksum (checksum)) AS SELECT " + checksum("s.", staged) + " AS checksum, s.* FROM " + relation
		}, into(new(int64)))
		if err != nil {
			return err
		}
		var repeated [][]string
		count := keep("SELECT s.serial, count(*) FROM "+join+" GROUP BY s.serial HAVING count(*) > 1 FOR UPDATE", &repeated)
		remove := counted(step{sql: "DELETE t FROM " + join}, false, into(&removed), step{sql: s.DropTemporary(doomedRows)})
		if err := s.push(ctx, append([]step{count}, remove...)...); err != nil {
			return err
		} else if err := s.flush(); err != nil {
			return err
		}
		return s.Append(ctx, table, func(emit func(change.Rows) error) (err error) {
			for _, found := range repeated {
				serial, _ := strconv.Atoi(found[0])
				copies, _ := strconv.ParseInt(found[1], 10, 64)
				cells = originals[serial].Cells(cells)
				// The count at the row's end is beyond the table's columns, and is not written.
				for copies -= change.Int(cells[last].Value()); copies > 0 && err == nil; copies-- {
					err = emit(change.Rows(originals[serial]))
					removed--
				}
			}
			return err
		})
	})
	return removed, err
}

// checksum, with an index, stands in for the hash join that not every server has.
func checksum(alias string, columns []dialect.Column) string {
	return "CRC32(CONCAT_WS(',', " + dialect.Join(columns, ", ", func(_ int, c dialect.Column) string {
		return "CRC32(" + exactly(c, alias+Quote(c.Name)) + ")"
	}) + "))"
}

// joinCopies pairs so many doomed rows with their copies, and notes a table that should get an index.
func (s *targetSession) joinCopies(ctx context.Context, table *dialect.Table, doomed int) (string, error) {
	name, staged := table.Name.SQL(s), dialect.StageColumns(table.Columns)
	equal := dialect.Join(table.Columns, " AND ", func(i int, c dialect.Column) string {
		// A collation can make different strings equal, and different floats can print alike.
		return fmt.Sprintf("%[1]s <=> %[2]s AND CAST(%[1]s AS binary) <=> CAST(%[2]s AS binary)", exactly(c, "t."+Quote(c.Name)), exactly(c, "s."+staged[i].Name))
	})
	var parts, large [][]string
	if err := s.conn.play(ctx, keep("SHOW INDEX FROM "+name, &parts)); err != nil {
		return "", err
	}
	indexes := s.conn.parseIndexes(parts)
	at := slices.IndexFunc(indexes, func(i storedIndex) bool { return i.name == rowsIndex })
	// Where the index tells few rows apart, each doomed row would read a good part of the table.
	if at >= 0 && indexes[at].usable && doomed <= indexes[at].distinct {
		for i, c := range table.Columns {
			if slices.Contains(indexes[at].columns, c.Name) {
				equal = "t." + Quote(c.Name) + " <=> s." + staged[i].Name + " AND " + equal
			}
		}
		return doomedRows + " AS s STRAIGHT_JOIN " + name + " AS t FORCE INDEX (" + rowsIndex + ") ON " + equal, nil
	}
	if at < 0 && s.mirrors {
		if err := s.conn.play(ctx, keep(fmt.Sprintf("SELECT 1 FROM %s LIMIT 1 OFFSET %d", name, scannedRows), &large)); err != nil {
			return "", err
		}
	}
	if len(large) > 0 && !slices.ContainsFunc(s.unindexed, func(t *dialect.Table) bool { return t.Name == table.Name }) {
		s.unindexed = append(s.unindexed, table)
	}
	return name + " AS t STRAIGHT_JOIN " + doomedRows + " AS s FORCE INDEX (checksum) ON s.checksum = " + checksum("t.", table.Columns) + " AND " + equal, nil
}

// indexRows follows a commit, which DDL would force. A table that only grows never comes here, and so
// never pays for an index. Without one the table is scanned, so a failure only costs time.
func (s *targetSession) indexRows(ctx context.Context, table *dialect.Table) {
	columns := slices.DeleteFunc(slices.Clone(table.Columns), func(c dialect.Column) bool {
		t := parseSQLType(c.SQL)
		return t.base == "vector" || t.large() && !plainLargeType.MatchString(t.base)
	})
	if tried, found := s.indexTried.Load(table.Name); len(columns) == 0 || found && time.Since(tried.(time.Time)) < indexRetry {
		return
	}
	parts, _ := indexParts(columns)
	err := s.conn.play(ctx, step{sql: "SET lock_wait_timeout = 1"}, step{sql: "ALTER TABLE " + table.Name.SQL(s) + " ADD KEY " + rowsIndex + " " + parts},
		step{sql: "SET lock_wait_timeout = " + lockWait})
	if s.spoilt = s.spoilt || err != nil; err != nil && ctx.Err() == nil && ErrorNumber(err) != wire.ER_NO_SUCH_TABLE {
		s.indexTried.Store(table.Name, time.Now())
		s.logger.Warn("a table with no key could not be indexed for now, so each update or deletion reads all of it", "table", table.Name.String(), "error", err)
	}
}
