package mysql_test

import (
	"strings"
	"testing"

	"tailrace/capture/sourcetest"
	"tailrace/internal/testdb"
	. "tailrace/triggers/internal/triggertest"
	"tailrace/triggers/mysql"
)

const changes = "_tailrace_" + PipelineID + "_changes"

func eachFlavor(t *testing.T, setup string, test func(t *testing.T, db *testdb.Database)) {
	t.Parallel()
	for _, flavor := range testdb.MySQLFlavors() {
		t.Run(string(flavor), func(t *testing.T) {
			db := flavor.Database(t)
			db.Run(t, setup)
			test(t, db)
		})
	}
}

func start(t *testing.T, db *testdb.Database) *Pipeline {
	return Start(t, mysql.New, database(db))
}

func database(db *testdb.Database) sourcetest.Database {
	return sourcetest.Database{URL: db.URL(), Script: db.Script}
}

func TestConformance(t *testing.T) {
	t.Parallel()
	for _, flavor := range testdb.MySQLFlavors() {
		open := func(t *testing.T) sourcetest.Database { return database(flavor.Database(t)) }
		t.Run(string(flavor), sourcetest.Subject{New: mysql.New, Open: open}.Run)
	}
}

func TestKeysAndImages(t *testing.T) {
	const columns = `(s varchar(9) charset latin1, b binary(3), z timestamp(3) null, d decimal(5,2), e enum('x','y'), u bigint unsigned, t time(1), y year, day date`
	eachFlavor(t, "create table keyed "+strings.Replace(columns, " null", " default '2001-01-01'", 1)+", n int, primary key (s, b, z, d, e, u, t, y, day));"+
		"create table `löse t-1` "+columns+", f float, g double, bits bit(9), j json, p point, w text charset utf16);"+
		"create table word (k varchar(9) primary key, n int, u int unique); create table ratio (k double primary key, n int)",
		func(t *testing.T, db *testdb.Database) {
			const values = `('é:-', x'0100', '2020-06-01 01:02:03.5', -1.5, 'y', 18446744073709551615, '-100:00:00.5', 0, '2019-00-09'`
			start(t, db).Play(
				Keeps("set time_zone = '+09:00', sql_mode = ''; insert into keyed values "+values+", 1);"+
					"insert into `löse t-1` values "+values+`, 1234567, -1.2345678901234567e-300, 257, '[1, "é"]', point(1, 2), '😀');`+
					"insert into `löse t-1` (z, g) values (0, -0.00012345678901234567), (null, null), (null, null);"+
					"insert into word values ('a', 1, 1), ('b', 2, 2); insert into ratio values (0.1, 1)"),
				Keeps("set time_zone = '-05:00', sql_mode = ''; update keyed set n = 2; update `löse t-1` set d = 1 limit 3; update ratio set n = 2;"+
					"update word set k = 'A' where k = 'a'; replace into word values ('c', 3, 2)"),
				Keeps("delete from keyed; delete from `löse t-1`; insert into word values ('a', 0, 0) on duplicate key update n = 9"),
				Reloads("truncate `löse t-1`", "löse t-1"),
			)
		})
}

func TestCascades(t *testing.T) {
	eachFlavor(t, `create table parent (id varchar(3) primary key);
		create table child (id int primary key, p varchar(3), foreign key (p) references parent (id) on delete cascade on update cascade);
		create table tag (id int primary key, c int, foreign key (c) references child (id) on delete set null);
		create table note (c int, foreign key (c) references child (id) on delete cascade);
		create table guard (p varchar(3), foreign key (p) references parent (id));
		create table tree (id int primary key, up int, foreign key (up) references tree (id) on delete cascade);
		insert into parent values ('a'), ('b'), ('c'), ('d'), ('e'); insert into guard values ('e');
		insert into child values (1, 'A'), (2, 'b'), (3, 'c'), (4, 'd'), (5, 'e'); insert into tag values (1, 1), (2, 2); insert into note values (4);
		insert into tree values (1, null), (2, 1), (3, 2), (4, 3), (5, 4), (6, 5), (7, 6), (8, 7), (9, 8), (10, 9), (11, 10), (12, 11)`,
		func(t *testing.T, db *testdb.Database) {
			start(t, db).Play(
				Keeps("insert into child values (6, 'a'); delete from parent where id = 'a'; update parent set id = 'x' where id = 'b'"),
				Keeps("delete ignore from parent where id = 'e'; set foreign_key_checks = 0; delete from parent where id = 'c'"),
				Keeps("replace into parent values ('x'); delete from tree where id = 10"),
				Reloads("delete from parent where id = 'd'", "note"),
				Reloads("delete from tree where id = 1", "tree"),
				Keeps("drop table tag; drop table note; delete from guard; delete from parent"),
			)
		})
}

func TestTruncationElsewhereHoldsUpNoDeletion(t *testing.T) {
	eachFlavor(t, "create table t (id int primary key); insert into t values (1), (2)", func(t *testing.T, db *testdb.Database) {
		p := start(t, db)
		p.CatchUp()
		db.Server.Flavor.Database(t).Run(t, "create table other (id int); truncate other")
		p.Run("delete from t where id = 1")
		p.ExpectStale()
	})
}

func TestOnePollLooksUpManyTablesAndKeys(t *testing.T) {
	eachFlavor(t, `create table digit (d int primary key); insert into digit values (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
		create table western (k varchar(9) charset latin1 primary key, n int); create table eastern (k varchar(9) charset sjis primary key, n int);
		create table pair (a int, k varchar(9) charset latin1, primary key (a, k))`, func(t *testing.T, db *testdb.Database) {
		start(t, db).Play(
			Keeps(`insert into western values ('é€', 1), (_latin1 x'815c', 2), ('?', 3); insert into eastern values ('あ', 1), ('a', 2);
				insert into pair select a.d * 10 + b.d, concat('é', c.d, e.d) from digit a, digit b, digit c, digit e where e.d < 6`),
			Keeps("update western set n = 0; update eastern set n = 0; delete from pair where a > 10; update pair set k = upper(k); delete from digit where d = 3"),
		)
	})
}

func TestSchemaChanges(t *testing.T) {
	eachFlavor(t, `create table t (id int primary key, a int, b varchar(3), e enum('x', 'y')); insert into t values (1, 1, 'x', 'x'), (2, 2, 'y', 'y'), (3, 3, 'z', 'x');
		create table loose (a int, b int); insert into loose values (1, 1)`,
		func(t *testing.T, db *testdb.Database) {
			instant := Keeps
			if db.Server.Flavor == testdb.MySQL57 {
				instant = func(script string) Step { return Reloads(script, "t") }
			}
			start(t, db).Play(
				Keeps("alter table t change b label varchar(3); update t set label = 'w' where id = 1"),
				Keeps("alter table t modify label varchar(9), modify e enum('x', 'y', 'z'); update t set label = 'longer', e = 'z' where id = 1"),
				instant("alter table t drop a; insert into t values (4, 'v', 'y')"),
				instant("alter table t add c int default 7; alter table t alter c set default 8; insert into t (id) values (5)"),
				Reloads("alter table t drop c; alter table t add c int default 7", "t"),
				Reloads("alter table t change id k int; update t set c = 1", "t"),
				Reloads("alter table loose drop b; insert into loose values (2); delete from loose where a = 1", "loose"),
			)
		})
}

func TestLostChangesAreNoticed(t *testing.T) {
	eachFlavor(t, "create table t (id int primary key); create table u (id int)", func(t *testing.T, db *testdb.Database) {
		p := start(t, db)
		var name string
		const query = "select min(trigger_name) from information_schema.triggers where trigger_schema = database() and event_object_table = 't'"
		if err := db.Open(t).QueryRow(query).Scan(&name); err != nil {
			t.Fatal(err)
		}
		p.Play(
			Reloads("drop trigger "+name+"; insert into t values (1)", "t"),
			Reloads("truncate t; insert into t values (1)", "t"),
			Reloads("drop table "+changes+"; insert into t values (2)", "t", "u"),
			Reloads("insert into t values (3); truncate "+changes+"; insert into u values (1)", "t", "u"),
		)

		p.FallBehind("insert into t values (5)")
		p.ExpectStale("t", "u")
	})
}

func TestLateCommits(t *testing.T) {
	eachFlavor(t, BankSQL+"create table slow (id int)", func(t *testing.T, db *testdb.Database) {
		p, pool := start(t, db), db.Open(t)
		open, err := pool.Begin()
		if err == nil {
			_, err = open.Exec("insert into slow values (1)")
		}
		if err != nil {
			t.Fatal(err)
		}
		p.Transfer(pool, 4)
		p.Stop()
		var left int
		if err := pool.QueryRow("select count(*) from " + changes).Scan(&left); err != nil || left != 1 {
			t.Errorf("%d change rows are left, want only a bookmark: %v", left, err)
		}
		if err := open.Commit(); err != nil {
			t.Fatal(err)
		}
		p.Start()
		if p.ExpectStale(); len(p.Rows("slow")) != 1 {
			t.Errorf("got %s", p.Rows("slow"))
		}
	})
}

func TestPurgeOfRunsPassesOpenTransactions(t *testing.T) {
	eachFlavor(t, "create table t (id int)", func(t *testing.T, db *testdb.Database) {
		p, pool := start(t, db), db.Open(t)
		p.Stop()
		open, err := pool.Begin()
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = open.Rollback() }()
		for _, rows := range []int{300, 5, 2000} {
			if _, err := open.Exec("insert into t values (1)"); err != nil {
				t.Fatal(err)
			}
			p.Run("insert into t values (2)" + strings.Repeat(", (2)", rows-1))
		}
		if _, err := open.Exec("insert into t values (1)"); err != nil {
			t.Fatal(err)
		}
		p.Start()
		p.CatchUp()
		var left int
		if err := pool.QueryRow("select count(*) from " + changes).Scan(&left); err != nil || left != 1 {
			t.Errorf("%d change rows are left, want only a bookmark: %v", left, err)
		}
		if err := open.Commit(); err != nil {
			t.Fatal(err)
		}
		if p.ExpectStale(); len(p.Rows("t")) != 2309 {
			t.Errorf("got %d rows", len(p.Rows("t")))
		}
	})
}

func TestSetupScriptAndTeardown(t *testing.T) {
	eachFlavor(t, "create table t (id int primary key)", func(t *testing.T, db *testdb.Database) {
		reader := "r_" + db.Name
		db.Run(t, "create user "+reader+" identified by 'p'; grant select on "+db.Name+".* to "+reader)
		p := Prepare(t, mysql.New, sourcetest.Database{URL: db.As(reader, "p").URL(), Script: db.Script})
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
		p.Play(Keeps("insert into t values (1)"), Reloads("truncate t", "t"))
		p.Stop()
		for range 2 {
			if err := Prepare(t, mysql.New, database(db)).Source().Teardown(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		var left int
		const own = `select (select count(*) from information_schema.triggers where trigger_schema = database())
			+ (select count(*) from information_schema.routines where routine_schema = database())
			+ (select count(*) from information_schema.tables where table_schema = database() and table_name <> 't')
			+ (select count(*) from mysql.tables_priv where db = database())`
		if err := db.Open(t).QueryRow(own).Scan(&left); err != nil || left > 0 {
			t.Errorf("%d objects are left: %v", left, err)
		}
	})
}

func TestReplicaIsRefused(t *testing.T) {
	t.Parallel()
	p := Prepare(t, mysql.New, database(testdb.MariaDB.Private(t, "read_only=1").Database(t)))
	if plan, err := p.Source().Check(t.Context()); err != nil || len(plan.Problems) != 1 {
		t.Errorf("got %v, %v", plan.Problems, err)
	}
}

func TestWholeRows(t *testing.T) {
	// MySQL 5.7 rebuilds a table to drop a column.
	t.Parallel()
	for _, flavor := range testdb.MySQLFlavors() {
		if flavor != testdb.MySQL57 {
			WholeRows(t, mysql.New, database(flavor.Database(t)))
		}
	}
}
