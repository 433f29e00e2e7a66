package sqlite_test

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"tailrace/capture/sourcetest"
	"tailrace/change"
	. "tailrace/triggers/internal/triggertest"
	"tailrace/triggers/sqlite"
)

type file struct {
	*sql.DB
	t    *testing.T
	path string
}

func newFile(t *testing.T, script string) *file {
	t.Parallel()
	f := &file{t: t, path: filepath.Join(t.TempDir(), "app.db")}
	db, err := sql.Open("sqlite", f.path+"?_pragma=busy_timeout(10000)&_pragma=synchronous(off)")
	if err != nil {
		t.Fatal(err)
	}
	f.DB = db
	db.SetMaxIdleConns(0)
	t.Cleanup(func() { db.Close() })
	f.run(script)
	return f
}

func (f *file) run(script string) {
	f.t.Helper()
	if _, err := f.Exec(script); err != nil {
		f.t.Fatalf("%s: %v", script, err)
	}
}

func (f *file) value(query string) (value string) {
	f.t.Helper()
	if err := f.QueryRow(query).Scan(&value); err != nil {
		f.t.Fatal(err)
	}
	return value
}

func (f *file) database() sourcetest.Database {
	return sourcetest.Database{URL: "sqlite:" + f.path, Script: func(script string) error {
		_, err := f.Exec(script)
		return err
	}}
}

func (f *file) start() *Pipeline { return Start(f.t, sqlite.New, f.database()) }

func TestConformance(t *testing.T) {
	for _, mode := range []string{"wal", "delete"} {
		open := func(t *testing.T) sourcetest.Database { return newFile(t, "pragma journal_mode = "+mode).database() }
		t.Run(mode, sourcetest.Subject{New: sqlite.New, Open: open, KnownByItsObjects: true}.Run)
	}
}

func TestRandomWrites(t *testing.T) {
	for name, definition := range map[string]string{
		"rowid key":        "create table t (a integer primary key, b text unique, c int)",
		"keyless":          "create table t (a int, b text, c int)",
		"keyless unique":   "create table t (a int, b text, c int); create unique index u on t (a, c)",
		"without rowid":    "create table t (a int, b text collate nocase, c int unique, primary key (b, a)) without rowid",
		"expression index": "create table t (a int primary key, b text, c int); create unique index [u(,] on t (lower(b) desc, /* ), */ c % 2) where c > 1",
		"nested trigger": `create table t (a integer primary key, b text, c int);
			create trigger late after insert on t begin update t set c = 9 where a = new.a and c = 1; delete from t where a = new.a and c = 2; end`,
	} {
		t.Run(name, func(t *testing.T) {
			f := newFile(t, definition)
			p := f.start()
			if strings.Contains(definition, "trigger") {
				// The newest trigger fires first.
				p.Play(Keeps("drop trigger late;" + definition[strings.Index(definition, "create trigger"):]))
			}
			random := rand.New(rand.NewPCG(1, 2))
			for range 25 {
				script := fmt.Sprintf("pragma recursive_triggers = %d; begin;", random.IntN(2))
				for range 1 + random.IntN(10) {
					a, b, c := random.IntN(6), "aAbBc"[random.IntN(5)], random.IntN(5)
					conflict := []string{"replace", "ignore"}[random.IntN(2)]
					script += []string{
						fmt.Sprintf("insert or %s into t values (%d, '%c', %d);", conflict, a, b, c),
						fmt.Sprintf("insert into t values (%d, '%c', %d) on conflict do nothing;", a, b, c),
						fmt.Sprintf("update or %s t set a = %d where c = %d;", conflict, a, c),
						fmt.Sprintf("update or %s t set b = '%c', c = %d where a >= %d;", conflict, b, c, a),
						fmt.Sprintf("delete from t where a = %d;", a),
						"delete from t;",
					}[random.IntN(21)/4]
				}
				f.run(script + "commit")
				p.ExpectStale()
			}
		})
	}
}

func TestSchemaChanges(t *testing.T) {
	f := newFile(t, `create table t (id integer primary key, a int, b text, u int); create unique index tu on t (u);
		insert into t values (1, 1, 'x', 1), (2, 2, 'y', 2), (3, 3, 'z', 3);
		create table loose (a int, b int); insert into loose values (1, 1), (2, 2), (3, 3)`)
	p := f.start()
	id := p.Table("t").ID
	p.Play(
		Keeps("update t set a = 5 where id = 1; alter table t add c int default '7'; update t set c = 8 where id = 1"),
		Keeps("alter table t rename b to label; update t set label = 'w' where id = 2"),
		Keeps("alter table t drop a; insert into t values (4, 'v', 4, 4)"),
		Keeps("alter table t rename to s; delete from s where id = 4"),
		Keeps("alter table s rename to t"),
		Keeps("alter table t rename id to k; update t set k = 9 where k = 3"),
		Keeps("vacuum; update t set c = 1 where k = 2"),
		Reloads("alter table t drop c; alter table t add c int default 3", "t"),
		Reloads("drop index tu; alter table t drop u; insert into t values (5, 'u', 5)", "t"),
		Reloads("create unique index tc on t (label); replace into t values (6, 'u', 6)", "t"),
		Reloads("alter table t add twice as (c * 2)", "t"),
		Keeps("alter table loose add c default 'c'"),
		Keeps("update loose set c = 'd' where a = 2"),
		Reloads("alter table loose drop b; delete from loose where a = 1", "loose"),
		Reloads("update loose set a = 7 where a = 2; vacuum; delete from loose where a = 3", "loose"),
		Keeps("create table e (id integer primary key, unused); insert into e (id) values (1); create virtual table words using fts5(body)"),
		Keeps("create table f (v); create index fv on f (v); create view w as select 1"),
		Keeps("drop table e"),
		Keeps("drop table loose; create table later (v); insert into later values (1)"),
	)
	if p.Table("t").ID != id {
		t.Error("a renamed table lost its id")
	}
}

func TestKindsFollowTheValues(t *testing.T) {
	f := newFile(t, `pragma encoding = 'UTF-16le'; create table t (id text primary key, n int, price numeric, at datetime, x, b blob);
		insert into t values ('é', 1, 2, '2020-01-02 03:04', 1, x''), ('b', null, 2.5, null, 'one', x'00')`)
	p := f.start()
	requireKinds := func(want ...change.Kind) {
		t.Helper()
		for i, column := range p.Table("t").Columns {
			if column.Type.Kind != want[i] {
				t.Errorf("column %s is %s, want %s", column.Name, column.Type.Kind, want[i])
			}
		}
	}
	requireKinds(change.Text, change.Int64, change.Float64, change.Text, change.Variant, change.Bytes)
	p.Expect("t", `b|NULL|2.5|NULL|one|\x00`, `é|1|2|2020-01-02 03:04|1|\x`)
	p.Play(
		Keeps("update t set n = 'gone' where id = 'é'; insert into t (id) values (null), (x'01'); delete from t where id is null or id = x'01'; update t set n = 2"),
		Reloads("update t set n = 'text', price = 9007199254740993 where id = 'é'", "t"),
		Reloads("insert into t (id) values (x'01')", "t"),
		Reloads("insert into t (id) values (null), (null)", "t"),
		Keeps("update t set n = 3 where id is null"),
	)
	requireKinds(change.Variant, change.Variant, change.Variant, change.Text, change.Variant, change.Bytes)
}

func TestLostChangesAreNoticed(t *testing.T) {
	f := newFile(t, "create table t (id integer primary key); create table u (id integer primary key)")
	p := f.start()
	name := f.value("select name from sqlite_master where tbl_name = 't' and name like '%_ai'")
	statement := f.value("select sql from sqlite_master where name = '" + name + "'")
	p.Play(
		Reloads("drop trigger "+name+"; insert into t values (1);"+statement, "t"),
		Reloads("insert into t values (2); delete from _tailrace_0123456789ab_changes; insert into u values (1)", "t", "u"),
		Reloads("drop table _tailrace_0123456789ab_changes", "t", "u"),
	)
	p.Stop()
	older, err := os.ReadFile(f.path)
	if err != nil {
		t.Fatal(err)
	}
	p.FallBehind("insert into t values (3)")
	p.ExpectStale("t", "u")
	p.Stop()
	if err := os.WriteFile(f.path, older, 0o600); err != nil {
		t.Fatal(err)
	}
	p.Play(Reloads("insert into t values (4), (5), (6)", "t", "u"))
}

func TestConcurrentWriters(t *testing.T) {
	for _, mode := range []string{"wal", "delete"} {
		t.Run(mode, func(t *testing.T) {
			f := newFile(t, "pragma journal_mode = "+mode+";"+BankSQL)
			p := f.start()
			snapshot, err := p.Capture().Source.Snapshot(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			defer snapshot.Close()
			p.Transfer(f.DB, 1)
			if got := f.value("pragma journal_mode"); got != mode {
				t.Errorf("the journal mode became %s", got)
			}
			p.CatchUp()
			if left := f.value("select count(*) from _tailrace_0123456789ab_changes"); left != "1" {
				t.Errorf("%s change rows are left, want only the last", left)
			}
		})
	}
}

func TestSetupScriptAndTeardown(t *testing.T) {
	f := newFile(t, `create table "a ""b" ("select" int primary key, "new" text unique); create table old ("a""" int, rowid int);
		create virtual table words using fts5(body)`)
	before := f.value("select group_concat(sql) from sqlite_master")
	plan, err := Prepare(t, sqlite.New, f.database()).Source().Check(t.Context())
	if err != nil || len(plan.Tables) != 2 || len(plan.Problems) != 1 {
		t.Fatalf("got %+v, %v", plan, err)
	}
	f.run(strings.Join(plan.Setup, "\n"))
	version := f.value("pragma schema_version")
	p := f.start()
	p.Play(Keeps(`insert into "a ""b" values (1, 'x'); replace into "a ""b" values (2, 'x'); insert into old values (1, 1), (1, 1)`),
		Keeps("update old set rowid = 5 where oid = 1"))
	if p.Stop(); f.value("pragma schema_version") != version {
		t.Error("the script left something to be set up")
	}
	for range 2 {
		if err := p.Source().Teardown(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	if after := f.value("select group_concat(sql) from sqlite_master"); after != before {
		t.Errorf("teardown left %s", after)
	}
}

func TestApplicationWorksWhileManyTablesGetTheirTriggers(t *testing.T) {
	script := "pragma journal_mode = wal; begin;"
	for i := range 250 {
		script += fmt.Sprintf("create table t%d (id text primary key, u unique);", i)
	}
	f := newFile(t, script+"commit")
	written := make(chan error, 1)
	go func() {
		var err error
		for found := false; !found && err == nil; time.Sleep(10 * time.Millisecond) {
			err = f.QueryRowContext(t.Context(), "select count(*) > 0 from sqlite_master where type = 'trigger'").Scan(&found)
		}
		if err == nil {
			_, err = f.Exec("create table late (id integer primary key); insert into t0 values ('a', 'a'); insert into t99 values ('a', 'a')")
		}
		written <- err
	}()
	p := f.start()
	if err := <-written; err != nil {
		t.Fatal(err)
	}
	p.Play(Keeps("insert into late values (1); update t0 set u = 'b'; replace into t99 values ('b', 'a')"))
	if p.Stop(); f.value("pragma integrity_check") != "ok" {
		t.Error("the file is damaged")
	}
	if err := p.Source().Teardown(t.Context()); err != nil {
		t.Fatal(err)
	}
	f.run("insert into t1 values ('a', 'a')")
	if left := f.value("select count(*) from sqlite_master where name glob '_tailrace*'"); left != "0" {
		t.Errorf("teardown left %s objects", left)
	}
}

func TestWaitForALongReaderLetsOtherReadersIn(t *testing.T) {
	// The triggers outgrow the page cache, so they are written to the file before the commit.
	columns, script := "a", "begin;"
	for i := range 3 {
		columns += fmt.Sprintf(", %s%d", strings.Repeat("c", 5000), i)
	}
	for i := range 50 {
		script += fmt.Sprintf("create table t%d (%s);", i, columns)
	}
	f := newFile(t, script+"commit")
	impatient, err := sql.Open("sqlite", f.path)
	if err != nil {
		t.Fatal(err)
	}
	defer impatient.Close()
	besideAReader := func(step string, work func()) {
		long, err := f.Query("select name from sqlite_master")
		if err != nil {
			t.Fatal(err)
		} else if !long.Next() {
			t.Fatal(long.Err())
		}
		var watcher sync.WaitGroup
		defer watcher.Wait()
		watcher.Go(func() {
			defer long.Close()
			deadline := time.Now().Add(30 * time.Second)
			for _, wantLocked := range []bool{true, false} {
				for ; (impatient.QueryRow("pragma user_version").Scan(new(int)) != nil) != wantLocked; time.Sleep(5 * time.Millisecond) {
					if time.Now().After(deadline) {
						t.Errorf("during %s the file never had locked = %v", step, wantLocked)
						return
					}
				}
			}
		})
		work()
	}
	var p *Pipeline
	besideAReader("set-up", func() { p = f.start(); p.CatchUp() })
	p.Stop()
	besideAReader("teardown", func() {
		if err := p.Source().Teardown(t.Context()); err != nil {
			t.Error(err)
		}
	})
}

func TestWidestTableIsStreamed(t *testing.T) {
	columns := "id integer primary key"
	for i := range 1999 {
		columns += fmt.Sprintf(", c%d int", i)
	}
	newFile(t, "create table t ("+columns+")").start().Play(Keeps("insert into t (id, c1998) values (1, 2)"))
}

func TestLargeTableLoadsInRanges(t *testing.T) {
	t.Parallel()
	t.Run("with a rowid", func(t *testing.T) { testRanges(t, "") })
	t.Run("without", func(t *testing.T) { testRanges(t, "without rowid") })
}

func testRanges(t *testing.T, option string) {
	f := newFile(t, `create table t (k primary key) `+option+`;
		with recursive n (i) as (values (1) union all select i + 1 from n where i < 260000) insert into t select iif(i % 2, i, 'k:' || i) from n`)
	snapshot, catalog, err := Prepare(t, sqlite.New, f.database()).Source().Export(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer snapshot.Close()
	parts, err := snapshot.Split(t.Context(), catalog.Sorted()[0])
	seen, count := map[string]bool{}, 0
	for i := 0; i < len(parts) && err == nil; i++ {
		err = parts[i].Read(t.Context(), func(rows change.Rows) error {
			for row := range rows.All() {
				seen[string(row)], count = true, count+1
			}
			return nil
		})
	}
	if err != nil || len(parts) != 3 || len(seen) != 260000 || count != 260000 {
		t.Errorf("%d parts held %d rows, %d of them distinct: %v", len(parts), count, len(seen), err)
	}
}

func TestWholeRows(t *testing.T) {
	WholeRows(t, sqlite.New, newFile(t, "pragma journal_mode = wal").database())
}
