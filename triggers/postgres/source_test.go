package postgres_test

import (
	"strings"
	"testing"

	"tailrace/capture/sourcetest"
	"tailrace/change"
	"tailrace/internal/testdb"
	. "tailrace/triggers/internal/triggertest"
	"tailrace/triggers/postgres"
)

const changes = "_tailrace_" + PipelineID + ".changes"

// onEach runs a test on a streaming database of each version.
func onEach(t *testing.T, setup string, test func(t *testing.T, db *testdb.Database, p *Pipeline)) {
	t.Parallel()
	for _, flavor := range testdb.PostgresFlavors() {
		t.Run(string(flavor), func(t *testing.T) {
			db := flavor.Database(t)
			db.Run(t, setup)
			test(t, db, Start(t, postgres.New, database(db)))
		})
	}
}

func database(db *testdb.Database) sourcetest.Database {
	return sourcetest.Database{URL: db.URL(), Script: db.Script}
}

func TestConformance(t *testing.T) {
	t.Parallel()
	for _, flavor := range testdb.PostgresFlavors() {
		open := func(t *testing.T) sourcetest.Database { return database(flavor.Database(t)) }
		t.Run(string(flavor), sourcetest.Subject{New: postgres.New, Open: open}.Run)
	}
}

func TestRowsUnderAnySettings(t *testing.T) {
	onEach(t, `create type pair as (a int, b text); create table nothing ();
		create table t (id int primary key deferrable, s text, d date, z timestamptz, f float8, b bytea, i interval, m money, p pair, r regclass, a text[]);
		create table one (v text); create publication everything for all tables; alter table nothing replica identity full;
		alter table t replica identity full; alter table one replica identity full`,
		func(t *testing.T, db *testdb.Database, p *Pipeline) {
			p.Play(
				Keeps(`set datestyle = 'SQL,DMY'; set extra_float_digits = -3; set timezone = 'Asia/Kolkata'; set bytea_output = escape;
					set intervalstyle = sql_standard; set session_replication_role = replica; insert into nothing default values;
					insert into one values (null), (''), ('"'), ('\'), (')'), (null);
					insert into t values (1, e'a,"b"\\ (\n', '2020-03-04', now(), 0.1::float8 + 0.2, '\x005c', '-1 day -2 hours', 1.5, '(1,"x,y")', 'one', '{"a b",NULL}');
					insert into t (id, p) values (2, '(,)')`),
				Keeps("update t set id = 3 - id; delete from one where ctid = '(0,1)'"),
				Keeps("insert into one values ('x'); truncate one; insert into one values ('y'); truncate one, nothing; insert into one values ('z')"),
				Reloads("alter type pair add attribute c int", "t"),
			)
			p.Stop()
			var left int
			if err := db.Open(t).QueryRow("select count(*) from " + changes + " where relation <> 0").Scan(&left); err != nil || left > 0 {
				t.Errorf("%d change rows are left: %v", left, err)
			}
		})
}

func TestSchemaChanges(t *testing.T) {
	onEach(t, `create type mood as enum ('calm'); create table t (id int primary key, a int, b varchar(3), m mood);
		insert into t values (1, 1, 'x', 'calm'), (2, 2, 'y', null)`,
		func(_ *testing.T, _ *testdb.Database, p *Pipeline) {
			p.Play(
				Keeps("update t set a = 5; alter table t add c int default 7; alter table t alter c set default 8; insert into t values (3)"),
				Keeps("update t set a = 6; alter table t drop a; update t set c = 1 where id = 1"),
				Keeps("alter table t rename b to label; alter table t alter label type text; update t set label = 'longer'"),
				Keeps("alter table t rename to s; alter type mood add value 'new'; update s set m = 'new' where id = 2"),
				Keeps("alter table s rename to t; alter table t drop c, add c int default 3"),
				Reloads("update t set label = 'z'; alter table t drop c, add c int", "t"),
				Keeps("vacuum full t; delete from t where id = 3"),
				Reloads("alter table t alter id type int using id + 1", "t"),
				Reloads("alter table t add r float default random()", "t"),
				Reloads("alter type mood add value 'x'; insert into t (id, m) values (9, 'x'); alter type mood rename value 'x' to 'y'", "t"),
				Reloads("alter type mood rename value 'calm' to 'still'", "t"),
				Reloads("alter table t drop constraint t_pkey; update t set id = 1", "t"),
			)
		})
}

// A poll commits its definitions before its rows.
func TestColumnDroppedAfterHalfAPoll(t *testing.T) {
	onEach(t, "create table t (id int primary key, a int)", func(_ *testing.T, _ *testdb.Database, p *Pipeline) {
		p.Interrupt("insert into t values (1, 5); alter table t add b int", change.Insert)
		p.Play(Reloads("alter table t drop a", "t"))
		p.Expect("t", "1|NULL")
	})
}

func TestStopPurgesOnlyWhatTheLogHas(t *testing.T) {
	onEach(t, "create table t (id int)", func(_ *testing.T, _ *testdb.Database, p *Pipeline) {
		p.Interrupt("insert into t values (1)", change.Commit)
		p.Play(Keeps("insert into t values (2)"))
	})
}

func TestAlteredTableReloadsOnce(t *testing.T) {
	onEach(t, "create table t (id int); insert into t values (1)", func(_ *testing.T, _ *testdb.Database, p *Pipeline) {
		p.Play(Reloads("alter table t alter id type bigint", "t"))
		p.Run("insert into t values (2)")
		p.ExpectStale()
	})
}

func TestPartitions(t *testing.T) {
	onEach(t, `create table t (id int primary key, v text) partition by range (id);
		create table t0 partition of t for values from (0) to (10); insert into t values (1, 'a')`,
		func(_ *testing.T, _ *testdb.Database, p *Pipeline) {
			p.Play(
				Keeps("create table t1 partition of t for values from (10) to (20); insert into t values (11, 'b'); update t set id = 12 where id = 1"),
				Keeps(`create table t2 (v text, id int not null); insert into t2 values ('c', 21);
					alter table t attach partition t2 for values from (20) to (30)`),
				Keeps("update t set id = 22 where id = 11; alter table t add n int default 4; insert into t values (23, 'd', 5)"),
				Keeps("insert into t values (13); truncate t1; insert into t values (12, 'again')"),
				Keeps("insert into t values (14); drop table t1; create table t1 partition of t for values from (10) to (20); insert into t values (12)"),
				Keeps("update t set id = 2 where id = 23; alter table t detach partition t2"),
				Reloads("update t2 set v = 'e'; alter table t attach partition t2 for values from (20) to (30)", "t"),
				Keeps("create table rest partition of t default; insert into t values (99)"),
				Reloads("drop table rest", "t"),
			)
		})
}

func TestLostChangesAreNoticed(t *testing.T) {
	onEach(t, "create table t (id int primary key); create table u (id int)",
		func(_ *testing.T, _ *testdb.Database, p *Pipeline) {
			p.Play(
				Reloads("alter table t disable trigger all; insert into t values (1); alter table t enable trigger all", "t"),
				Reloads("drop trigger _tailrace_0123456789ab_rows on t; insert into t values (2)", "t"),
				Reloads("insert into t values (3); truncate "+changes, "t", "u"),
				Reloads("drop schema _tailrace_0123456789ab cascade; insert into t values (4)", "t", "u"),
			)

			p.FallBehind("insert into t values (5)")
			p.ExpectStale("t", "u")
		})
}

func TestCrashEmptiesUnloggedTable(t *testing.T) {
	t.Parallel()
	server := testdb.Postgres.Private(t)
	db := server.Database(t)
	db.Run(t, "create unlogged table cache (id int); create table t (id int)")
	p := Start(t, postgres.New, database(db))
	p.Play(Keeps("insert into cache values (1); insert into t values (1)"))
	p.Stop()
	server.Crash()
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	p.Start()
	p.ExpectStale("cache")
}

func TestLateCommits(t *testing.T) {
	onEach(t, BankSQL, func(t *testing.T, db *testdb.Database, p *Pipeline) {
		pool := db.Open(t)
		db.Run(t, "create table slow (id int)")
		p.ExpectStale()
		open, err := pool.Begin()
		if err == nil {
			_, err = open.Exec("insert into slow values (1)")
		}
		if err != nil {
			t.Fatal(err)
		}
		p.Transfer(pool, 4)
		p.Stop()
		if err := open.Commit(); err != nil {
			t.Fatal(err)
		}
		p.Start()
		if p.ExpectStale(); len(p.Rows("slow")) != 1 {
			t.Errorf("got %s", p.Rows("slow"))
		}
	})
}

func TestLockedTableHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	db := testdb.Postgres.Database(t)
	db.Run(t, "create table busy (id int); create table t (id int)")
	open, err := db.Open(t).Begin()
	if err == nil {
		_, err = open.Exec("insert into busy values (1)")
	}
	if err != nil {
		t.Fatal(err)
	}
	p := Start(t, postgres.New, database(db))
	db.Run(t, "insert into t values (1)")
	if p.ExpectStale(); p.Table("busy").Unstreamed == "" {
		t.Error("a table with no triggers passes for streamed")
	}
	if err := open.Commit(); err != nil {
		t.Fatal(err)
	}
	p.Await(func() bool { return p.Table("busy").Unstreamed == "" })
	p.ExpectStale("busy")
}

func TestSetupScriptAndTeardown(t *testing.T) {
	t.Parallel()
	db := testdb.Postgres.Database(t)
	reader, writer := "reader_"+db.Name, "writer_"+db.Name
	db.Run(t, "create role "+reader+" login password 'p'; create role "+writer+"; create table t (id int primary key);"+
		"grant select on t to "+reader+"; grant insert on t to "+writer)
	p := Prepare(t, postgres.New, sourcetest.Database{URL: db.As(reader, "p").URL(), Script: db.Script})
	plan, err := p.Source().Check(t.Context())
	if err != nil || len(plan.Problems) == 0 {
		t.Fatalf("got %+v, %v", plan, err)
	}
	db.Run(t, strings.Join(plan.Setup, "\n"))
	if plan, err = p.Source().Check(t.Context()); err != nil || len(plan.Problems)+len(plan.Setup) > 0 {
		t.Fatalf("after the script: %+v, %v", plan, err)
	}
	p.Start()
	p.Settle()
	p.Play(Keeps("set role "+writer+"; insert into t values (1)"), Keeps("alter table t add v int default 1"))
	p.Stop()
	for range 2 {
		if err := Prepare(t, postgres.New, database(db)).Source().Teardown(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	var left int
	const own = "select (select count(*) from pg_trigger) + (select count(*) from pg_namespace where nspname like '%tailrace%')"
	if err := db.Open(t).QueryRow(own).Scan(&left); err != nil || left > 0 {
		t.Errorf("%d objects are left: %v", left, err)
	}
}

func TestWholeRows(t *testing.T) {
	t.Parallel()
	WholeRows(t, postgres.New, database(testdb.Postgres.Database(t)))
}
