package conformance

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"tailrace/change"
	"tailrace/internal/dialect"
)

// removeOnce removes one copy of each row.
func (f *fixture) removeOnce(table *dialect.Table, lines ...string) {
	f.Helper()
	var doomed change.Rows
	for row := range f.parse(table.Columns, lines...).All() {
		doomed = appendRow(doomed, append(row.Cells(nil), number(1))...)
	}
	removed, err := f.session.RemoveCopies(f.ctx, table, doomed)
	if f.must(err); removed != int64(len(lines)) {
		f.Fatalf("removed %d rows, want %d", removed, len(lines))
	}
}

func numbered(count int, format string) (lines []string) {
	for n := range count {
		lines = append(lines, fmt.Sprintf(format, n))
	}
	return lines
}

func TestPostgresReadsATableOnceIfItsRowsShareAHash(t *testing.T) {
	eachOfFamily(t, "postgres", func(f *fixture) {
		table := f.define("documents", "kind text", "body json")
		lines := numbered(4000, `order|[%d, "`+strings.Repeat("x", 400)+`"]`)
		f.load(table, f.parse(table.Columns, lines...))
		f.transaction(func() {
			f.removeOnce(table, lines[0])
			const read = `(SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
				WHERE oid = 'documents'::regclass OR oid IN (SELECT indexrelid FROM pg_index WHERE indrelid = 'documents'::regclass))`
			f.exec("CREATE TEMPORARY TABLE earlier AS SELECT " + read + " AS n")
			f.removeOnce(table, lines[1:100]...)
			if got := f.query("SELECT round((" + read + " - n) / 4000) FROM earlier"); got != "[[1]]" {
				f.Errorf("the table was read %s times", got)
			}
		})
		f.expect(table, f.parse(table.Columns, lines[100:]...))
	})
}

func TestSQLiteIndexesALargeTableThatLosesCopies(t *testing.T) {
	eachOfFamily(t, "sqlite", func(f *fixture) {
		table := f.define("entries", "kind text", "n int32", "x float64")
		lines := numbered(6000, "a|%d|1")
		f.load(table, f.parse(table.Columns, slices.Concat(lines, []string{"NULL|NULL|0", "NULL|NULL|0", "NULL|NULL|NULL", "A|1|1"})...))
		requireIndexes := func(want string) {
			f.Helper()
			if got := f.query("SELECT count(*) FROM pragma_index_list('entries')"); got != want {
				f.Fatalf("the table has %s indexes, want %s", got, want)
			}
		}
		requireIndexes("[[0]]")
		f.transaction(func() { f.removeOnce(table, "NULL|NULL|0", "A|1|1") })
		f.transaction(func() { f.removeOnce(table, "NULL|NULL|NULL") })
		requireIndexes("[[1]]")
		f.expect(table, f.parse(table.Columns, slices.Concat(lines, []string{"NULL|NULL|0"})...))

		to := f.define("entries", "kind text", "n int32")
		f.must(f.session.Alter(f.ctx, &dialect.Alteration{To: to, Drop: []string{"x"}}))
		f.transaction(func() { f.removeOnce(to, "NULL|NULL") })
		requireIndexes("[[1]]")
		f.expect(to, f.parse(to.Columns, numbered(6000, "a|%d")...))
	})
}

func TestMySQLIndexesALargeTableThatLosesCopies(t *testing.T) {
	eachOfFamily(t, "mysql", func(f *fixture) {
		table := f.define("entries", "kind text", "n int32", "x float64")
		lines := numbered(6000, "a|%d|1")
		f.load(table, f.parse(table.Columns, slices.Concat(lines, []string{"NULL|NULL|0", "NULL|NULL|0", "NULL|NULL|NULL", "A|1|1", "A|2|1"})...))
		earlier := f.snapshot()
		f.transaction(func() { f.removeOnce(table, "A|1|1") })
		if got := f.read(earlier, table).Count(); got != 6005 {
			f.Errorf("a snapshot from before the index has %d rows", got)
		}
		earlier.Close()
		f.exec("FLUSH STATUS")
		f.transaction(func() { f.removeOnce(table, "NULL|NULL|0", "NULL|NULL|NULL", "A|2|1") })
		if read := f.mysqlRowsRead(); read > 200 {
			f.Errorf("removing three rows read %d", read)
		}
		f.expect(table, f.parse(table.Columns, slices.Concat(lines, []string{"NULL|NULL|0"})...))

		to := f.define("entries", "kind text", "n int32")
		f.must(f.session.Alter(f.ctx, &dialect.Alteration{To: to, Drop: []string{"x"}}))
		f.transaction(func() { f.removeOnce(to, "NULL|NULL") })
		f.expect(to, f.parse(to.Columns, numbered(6000, "a|%d")...))
	})
}

func TestMySQLReadsATableOnceIfItsIndexTellsNoRowsApart(t *testing.T) {
	eachOfFamily(t, "mysql", func(f *fixture) {
		table := f.define("documents", "body text")
		lines := numbered(5100, strings.Repeat("x", 800)+"%d")
		f.load(table, f.parse(table.Columns, lines...))
		f.transaction(func() { f.removeOnce(table, lines[0]) })
		f.exec("FLUSH STATUS")
		f.transaction(func() { f.removeOnce(table, lines[1:100]...) })
		if read := f.mysqlRowsRead(); read > 3*len(lines) {
			f.Errorf("removing 99 of %d rows read %d", len(lines), read)
		}
	})
}
