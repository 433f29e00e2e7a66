package conformance

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/dialect/duckdb"
	"tailrace/internal/dialect/mysql"
	"tailrace/internal/dialect/postgres"
	"tailrace/internal/dialect/sqlite"
	"tailrace/internal/testdb"
)

type engine struct {
	name, family string
	open         func(func() (string, error), *slog.Logger) dialect.Database
	url          func(testing.TB) string
}

func fileURL(scheme string) func(testing.TB) string {
	return func(t testing.TB) string { return scheme + ":" + filepath.Join(t.TempDir(), "shop.db") }
}

func serverURL(flavor testdb.Flavor) func(testing.TB) string {
	return func(t testing.TB) string { return flavor.Database(t).URL() }
}

// taggedEngines are those that a build tag adds, because the tests cannot start their servers.
var taggedEngines []engine

func engines() []engine {
	all := []engine{
		{"sqlite", "sqlite", sqlite.NewTarget, fileURL("sqlite")},
		{"duckdb", "duckdb", duckdb.NewTarget, fileURL("duckdb")},
	}
	for _, flavor := range testdb.PostgresFlavors() {
		all = append(all, engine{string(flavor), "postgres", postgres.NewTarget, serverURL(flavor)})
	}
	for _, flavor := range testdb.MySQLFlavors() {
		// MySQL 8.4 ships with local_infile off and the others with it on, so both ways of writing are run.
		all = append(all, engine{string(flavor), "mysql", mysql.NewTarget, serverURL(flavor)})
	}
	return append(all, taggedEngines...)
}

// fixture is an empty target and a session on it. Its methods fail the test on an error.
type fixture struct {
	testing.TB
	dialect.Database
	family, url string
	ctx         context.Context
	session     dialect.Session
}

func newFixture(t testing.TB, e engine) *fixture {
	url := e.url(t)
	f := &fixture{TB: t, family: e.family, url: url, ctx: t.Context()}
	f.Database = e.open(func() (string, error) { return url, nil }, slog.New(slog.DiscardHandler))
	t.Cleanup(func() { f.must(f.Close()) })
	f.session = f.acquire()
	t.Cleanup(func() { f.session.Release() })
	return f
}

func eachTarget(t *testing.T, test func(*fixture)) {
	for _, e := range engines() {
		t.Run(e.name, func(t *testing.T) { test(newFixture(t, e)) })
	}
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) acquire() dialect.Session {
	f.Helper()
	session, err := f.Acquire(f.ctx)
	f.must(err)
	return session
}

// reopen lets go of everything, so that what is read next comes from storage.
func (f *fixture) reopen() {
	f.Helper()
	f.session.Release()
	if f.family == "sqlite" || f.family == "duckdb" {
		f.must(f.Close())
	}
	f.session = f.acquire()
}

func (f *fixture) exec(sql string) int64 {
	f.Helper()
	matched, err := f.session.Exec(f.ctx, sql)
	f.must(err)
	return matched
}

func (f *fixture) query(sql string) string {
	f.Helper()
	rows, err := f.session.Query(f.ctx, sql)
	f.must(err)
	return fmt.Sprint(rows)
}

func (f *fixture) transaction(work func()) {
	f.Helper()
	f.must(f.session.Begin(f.ctx))
	work()
	f.must(f.session.Commit(f.ctx))
}

func (f *fixture) column(name string, t change.Type, indexed bool) dialect.Column {
	f.Helper()
	sql, err := f.session.Declare(f.ctx, t, indexed)
	f.must(err)
	return dialect.Column{Name: name, Type: t, SQL: sql}
}

// define makes a table's description from columns such as "id int32 key".
func (f *fixture) define(name string, columns ...string) *dialect.Table {
	f.Helper()
	table := &dialect.Table{Name: dialect.Name{Table: name}}
	for i, column := range columns {
		words := strings.Fields(column)
		table.Columns = append(table.Columns, f.column(words[0], change.Type{Kind: change.Kind(words[1])}, len(words) > 2))
		if strings.HasSuffix(column, " key") {
			table.Key = append(table.Key, i)
		} else if len(words) > 2 {
			table.Indexes = append(table.Indexes, []int{i})
		}
	}
	return table
}

func (f *fixture) load(table *dialect.Table, rows change.Rows) {
	f.Helper()
	f.must(f.session.Create(f.ctx, table))
	f.must(f.session.Append(f.ctx, table, rows.Reader()))
	f.must(f.session.Index(f.ctx, table))
}

// parse makes rows from lines such as "1|a|NULL".
func (f *fixture) parse(columns []dialect.Column, lines ...string) (rows change.Rows) {
	f.Helper()
	for _, line := range lines {
		rows = change.BeginRow(rows, len(columns))
		for i, text := range strings.Split(line, "|") {
			if text == "NULL" {
				rows = append(rows, change.Null...)
				continue
			}
			var err error
			rows, err = change.AppendParsed(rows, columns[i].Type.Kind, []byte(text))
			f.must(err)
		}
	}
	return rows
}

func (f *fixture) staged(columns []dialect.Column, rows change.Rows, want int, statement func(string) string) {
	f.Helper()
	matched, err := f.session.ExecStaged(f.ctx, columns, rows, statement)
	f.must(err)
	if matched != int64(want) {
		f.Fatalf("%.60s matched %d rows, want %d", statement("…"), matched, want)
	}
}

func (f *fixture) read(snapshot dialect.Snapshot, table *dialect.Table) (rows change.Rows) {
	f.Helper()
	f.must(snapshot.Read(f.ctx, table, func(chunk change.Rows) error {
		rows = append(rows, chunk...)
		return nil
	}))
	return rows
}

func (f *fixture) snapshot() dialect.Snapshot {
	f.Helper()
	snapshot, err := f.Snapshot(f.ctx)
	f.must(err)
	return snapshot
}

func (f *fixture) expect(table *dialect.Table, want change.Rows) {
	f.Helper()
	snapshot := f.snapshot()
	defer snapshot.Close()
	f.compare(table, f.read(snapshot, table), want)
}

func (f *fixture) compare(table *dialect.Table, gotRows, wantRows change.Rows) {
	f.Helper()
	got, want := f.sorted(table, gotRows), f.sorted(table, wantRows)
	if len(got) != len(want) {
		f.Fatalf("%s has %d rows, want %d", table.Name, len(got), len(want))
	}
	for at := range got {
		for i, column := range table.Columns {
			if !slices.Equal(got[at][i], want[at][i]) {
				f.Fatalf("%s.%s (%s) holds %.80q, want %.80q", table.Name, column.Name, column.SQL, show(column, got[at][i]), show(column, want[at][i]))
			}
		}
	}
}

func (f *fixture) sorted(table *dialect.Table, rows change.Rows) (split [][]change.Cell) {
	for row := range rows.All() {
		cells := row.Cells(nil)
		for i, cell := range cells {
			// Only SQLite keeps a value's own type.
			if table.Columns[i].Type.Kind == change.Variant && cell.HasValue() && f.family != "sqlite" {
				cells[i] = change.AppendCell(nil, change.AppendText([]byte{change.VariantText}, change.Variant, cell.Value()))
			}
		}
		split = append(split, cells)
	}
	slices.SortFunc(split, func(a, b []change.Cell) int { return slices.CompareFunc(a, b, slices.Compare) })
	return split
}

func show(column dialect.Column, cell change.Cell) string {
	switch {
	case cell.IsNull():
		return "NULL"
	case cell.IsAbsent():
		return "absent"
	default:
		return string(change.AppendText(nil, column.Type.Kind, cell.Value()))
	}
}
