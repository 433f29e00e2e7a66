package conformance

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
)

func (f *fixture) describe(name dialect.Name) *dialect.Table {
	f.Helper()
	table, err := f.session.Describe(f.ctx, name)
	f.must(err)
	return table
}

func (f *fixture) expectKey(table *dialect.Table) {
	f.Helper()
	found, want := f.describe(table.Name), dialect.Names(f, table.Pick(table.Key))
	if f.family == "duckdb" {
		want = ""
	}
	if got := dialect.Names(f, found.Pick(found.Key)); got != want {
		f.Fatalf("the key is %s, want %s", got, want)
	}
}

func TestDescribeGivesWhatWasDeclared(t *testing.T) {
	eachTarget(t, func(f *fixture) {
		table, _ := f.everyKind(rand.New(rand.NewPCG(4, 4)))
		table.Name.Table, table.Columns[1].Name = "Odd \"'`.? name", "a \"'`;?% b"
		table.Columns = append(table.Columns, f.column("k", change.Type{Kind: change.Text}, true))
		table.Key = []int{len(table.Columns) - 1, 0}
		if f.Traits().Schemas {
			table.Name.Schema = "shop"
		}
		if f.describe(table.Name) != nil {
			f.Fatal("a missing table was described")
		}
		f.load(table, nil)
		f.expectKey(table)
		for i, column := range f.describe(table.Name).Columns {
			if f.family == "sqlserver" && !slices.Contains(table.Key, i) {
				column.SQL, _, _ = strings.Cut(column.SQL, " COLLATE ") // the database's own
			}
			if want := table.Columns[i]; column.Name != want.Name || column.SQL != want.SQL {
				f.Errorf("described %s %s, declared %s %s", column.Name, column.SQL, want.Name, want.SQL)
			}
		}
	})
}

func TestShadowsOfOneNameAreRenamedIntoPlace(t *testing.T) {
	eachTarget(t, func(f *fixture) {
		for _, name := range []string{"first", "second"} {
			table := f.define("shadow", "id int32 key", "parent text indexed")
			rows := f.parse(table.Columns, "1|a", "2|a")
			f.load(table, rows)
			f.must(f.session.Index(f.ctx, table))
			f.transaction(func() {
				f.exec("UPDATE shadow SET parent = 'a'")
				f.must(f.session.Rename(f.ctx, table.Name, name))
			})
			table.Name.Table = name
			f.expect(table, rows)
			f.expectKey(table)
		}
	})
}

func TestAlterKeepsRowsViewsAndIndexes(t *testing.T) {
	eachTarget(t, func(f *fixture) {
		table := f.define("orders", "id int32 key", "gone int32 indexed", "a int32", "b int16", "n int32")
		f.load(table, f.parse(table.Columns, "1|0|10|5|7", "2|0|20|6|8"))
		f.exec("CREATE VIEW report AS SELECT id FROM orders")
		f.exec("CREATE UNIQUE INDEX mine ON orders (a)")
		to := f.define("orders", "id int32 key", "renamed int32", "b int64", "n decimal", "gone text", "empty date")
		alteration := &dialect.Alteration{
			To: to, Drop: []string{"gone"}, Rename: []dialect.Renaming{{From: "a", To: "renamed"}}, Retype: to.Columns[2:4],
			Add: []dialect.Addition{{Column: to.Columns[4], Fill: change.AppendCell(nil, `it's \`)}, {Column: to.Columns[5], Fill: change.Null}},
		}
		f.transaction(func() {
			f.must(f.session.Append(f.ctx, table, f.parse(table.Columns, "3|0|30|7|9").Reader()))
			f.exec("DELETE FROM orders WHERE id = 2")
			f.must(f.session.Alter(f.ctx, alteration))
			if f.Traits().CommitsDDL {
				f.must(f.session.Alter(f.ctx, alteration))
			}
			f.must(f.session.Append(f.ctx, to, f.parse(to.Columns, "4|40|9999999999|0.5|NULL|2020-01-01").Reader()))
		})
		f.reopen()
		f.expect(to, f.parse(to.Columns, `1|10|5|7|it's \|NULL`, `3|30|7|9|it's \|NULL`, "4|40|9999999999|0.5|NULL|2020-01-01"))
		f.expectKey(to)
		if got := f.query("SELECT count(*) FROM report"); got != "[[3]]" {
			f.Fatalf("the view counts %s", got)
		}
		if _, err := f.session.Exec(f.ctx, "INSERT INTO orders (id, renamed) VALUES (5, 10)"); err == nil {
			f.Fatal("the user's unique index is gone")
		}
	})
}

func TestRowsChangeAroundAnAlterInOneTransaction(t *testing.T) {
	eachTarget(t, func(f *fixture) {
		for _, before := range []string{"SELECT 1", "INSERT INTO orders VALUES (3, 3)", "UPDATE orders SET n = 3"} {
			table := f.define("orders", "id int32 key", "n int32")
			f.load(table, f.parse(table.Columns, "1|1", "2|2"))
			f.exec("CREATE INDEX mine ON orders (n)")
			to := f.define("orders", "id int32 key", "n int32", "note text")
			f.transaction(func() {
				f.exec(before)
				f.must(f.session.Alter(f.ctx, &dialect.Alteration{To: to, Add: []dialect.Addition{{Column: to.Columns[2], Fill: change.AppendCell(nil, "old")}}}))
				f.exec("UPDATE orders SET n = 9")
				f.exec("DELETE FROM orders WHERE id > 1")
			})
			f.reopen()
			f.expect(to, f.parse(to.Columns, "1|9|old"))
			f.exec("DROP TABLE orders")
		}
	})
}

func TestAddedColumnsAreFilledExactly(t *testing.T) {
	eachTarget(t, func(f *fixture) {
		r := rand.New(rand.NewPCG(5, 5))
		for _, s := range samples {
			table := f.define(s.String(), "id int64 key")
			f.load(table, appendRow(nil, number(1)))
			alteration, fills := &dialect.Alteration{To: table}, f.values(r, s, 3)
			for i, fill := range fills {
				column := f.column(strings.Repeat("c", i+1), s.Type, false)
				table.Columns, alteration.Add = append(table.Columns, column), append(alteration.Add, dialect.Addition{Column: column, Fill: fill})
			}
			f.must(f.session.Alter(f.ctx, alteration))
			f.expect(table, appendRow(nil, slices.Insert(fills, 0, number(1))...))
		}
	})
}

func TestRetypeKeepsEachCellOrRefuses(t *testing.T) {
	latin := change.Type{Kind: change.Text, Length: 5, Engine: "mysql", Declared: "varchar(5) CHARACTER SET latin1"}
	interval := change.Type{Kind: change.Interval, Engine: "mysql", Declared: "time(2)"}
	eachTarget(t, func(f *fixture) {
		for _, c := range []struct {
			from, to change.Type
			values   []string
		}{
			{decimal(4, 4).Type, decimal(0, 0).Type, []string{"0.5000", "-0.0001"}},
			{decimal(10, 2).Type, decimal(50, 2).Type, []string{"1.50", "0.00"}},
			{latin, latin, []string{"é "}},
			{interval, interval, []string{"-838:59:59", "00:00:01.1"}},
		} {
			table := &dialect.Table{Name: dialect.Name{Table: "retyped"}, Columns: []dialect.Column{f.column("v", c.from, false)}}
			f.load(table, f.parse(table.Columns, c.values...))
			table.Columns[0] = f.column("v", c.to, true)
			if err := f.session.Alter(f.ctx, &dialect.Alteration{To: table, Retype: table.Columns}); f.family != "mysql" || c.from != latin || !fault.IsTable(err) {
				f.must(err)
				f.expect(table, f.parse(table.Columns, c.values...))
			}
			f.exec("DROP TABLE retyped")
		}
	})
}

func TestReloadChangesKeyAndTypes(t *testing.T) {
	eachTarget(t, func(f *fixture) {
		table := f.define("orders", "id int32 key", "code uuid", "n int32")
		f.load(table, f.parse(table.Columns, "1|NULL|1", "2|NULL|2"))
		f.exec("CREATE VIEW report AS SELECT n FROM orders")
		shadow := f.define("shadow", "code int64 key", "n int32")
		rows := f.parse(shadow.Columns, "7|70")
		f.load(shadow, rows)
		to := f.define("orders", "code int64 key", "n int32")
		f.transaction(func() {
			f.exec("DELETE FROM orders")
			f.must(f.session.Alter(f.ctx, &dialect.Alteration{To: to, Emptied: true, Rekey: true, Drop: []string{"id"}, Retype: to.Columns[:1]}))
			f.exec("INSERT INTO orders (code, n) SELECT code, n FROM shadow")
			f.must(f.session.Index(f.ctx, to))
			f.exec("DROP TABLE shadow")
		})
		f.reopen()
		f.expect(to, rows)
		f.expectKey(to)
		if got := f.query("SELECT n FROM report"); got != "[[70]]" {
			f.Fatalf("the view gives %s", got)
		}
	})
}

func TestAppendTakesSomeColumnsInAnyOrder(t *testing.T) {
	eachTarget(t, func(f *fixture) {
		table, part := f.define("orders", "id int32 key", "extra text", "note text"), f.define("orders", "note text", "id int32 key")
		f.load(table, nil)
		f.must(f.session.Append(f.ctx, part, f.parse(part.Columns, "a|1").Reader()))
		f.expect(table, f.parse(table.Columns, "1|NULL|a"))
	})
}
