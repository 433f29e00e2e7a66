package mysql

import (
	"testing"

	"tailrace/internal/testdb"
)

type scenario struct {
	name, setup, script string
	// only, if set, is the one flavor that does this, and except one that does not.
	only, except testdb.Flavor
	want         []string
}

const (
	plain  = "create table t (id int primary key, v int); insert into t values (1, 1);"
	family = `create table p (id int primary key, code int unique, n int);
		create table c (id int primary key, p int, foreign key (p) references p (id) on delete cascade on update cascade);
		insert into p values (1, 1, 0), (2, 2, 0), (3, 3, 0);`
	myISAM = "create table skipped (id int) engine MyISAM;"
)

var scenarios = []scenario{
	{
		name: "rows", setup: plain + myISAM,
		script: "insert into t values (2, null); update t set id = 3 where id = 1; insert into skipped values (1); delete from t where id = 2; truncate t",
		want:   []string{"insert t(2,NULL)", "update t(1,1)(3,1)", "delete t(2,NULL)", "truncate t"},
	},
	{
		name: "statements that change no table", setup: plain,
		script: `create view v as select 1; create trigger g before insert on t for each row set new.v = 5; analyze table t; optimize table t;
			create index i on t (v); alter table t comment 'x', engine = InnoDB; create temporary table t (a int); truncate t; drop temporary table t;
			create procedure q() select 1; flush tables; flush binary logs; insert into t values (2, 2)`,
		want: []string{"insert t(2,5)"},
	},
	{
		name: "columns change in place", setup: plain,
		script: `alter table t add e enum('x', 'y') not null after id, add d decimal(5,2) default 1.5; insert into t values (2, 'y', 2, 2);
			alter table t change v w bigint, drop d, modify e enum('new', 'x', 'y') not null first; insert into t values ('y', 3, 3);
			alter table t drop w, add w varchar(5) default 'é'; rename table t to u; delete from u where id = 3`,
		want: []string{
			"define t#1 1:id 3:e(x) 2:v 4:d(1.50)", "insert t(2,y,2,2.00)", "define t#1 3:e 1:id 2:w", "insert t(y,3,3)",
			"define t#1 3:e 1:id 5:w(é)", "define u#1 3:e 1:id 5:w(é)", "delete u(y,3,é)",
		},
	},
	{
		name: "DDL in another character set", setup: plain,
		script: "set names latin1; alter table t add `\xe9` int; insert into t values (2, 2, 2)",
		want:   []string{"define t#1 1:id 2:v 3:é", "insert t(2,2,2)"},
	},
	{
		name: "values that DDL makes up", setup: plain,
		script: "alter table t add at datetime default current_timestamp",
		want:   []string{"stale t", "define t#1 1:id 2:v 3:at"},
	},
	{name: "a narrower type", setup: plain, script: "alter table t modify v tinyint", want: []string{"stale t", "define t#1 1:id 2:v"}},
	{
		name: "partitions", setup: "create table t (id int) partition by range (id) (partition a values less than (5)); create table u (id int)",
		script: "alter table t add partition (partition b values less than (9)); insert into t values (7); alter table t exchange partition a with table u",
		want:   []string{"insert t(7)", "stale t", "stale u"},
	},
	{
		name: "ranges are pruned",
		setup: `create table t (id int) partition by range (id) (partition a values less than (-5), partition b values less than (9),
			partition z values less than maxvalue)`,
		script: `alter table t reorganize partition z into (partition c values less than (20), partition d values less than (25 + 5),
			partition z values less than (maxvalue));
			alter table t drop partition b; alter table t truncate partition c, a; alter table t drop partition d`,
		want: []string{"prune t(-5,9)", "prune t(-5,20)", "prune t(NULL,-5)", "prune t(NULL,NULL,NULL)", "stale t"},
	},
	{
		name: "dates and lists are pruned",
		setup: `create table d (at datetime primary key) partition by range columns (at) (partition a values less than ('2020-01-01'));
			create table y (at date primary key) partition by range (year(at)) (partition a values less than (2020));
			create table u (at timestamp primary key) partition by range (unix_timestamp(at)) (partition a values less than (86400));
			create table l (n int) partition by list (n) (partition a values in (1, 2), partition b values in (3));
			create table h (n int) partition by hash (n) partitions 2`,
		script: `alter table d add partition (partition b values less than ('2020-01-02')); alter table d truncate partition b;
			alter table y truncate partition a; alter table u truncate partition a; alter table l drop partition a; alter table h truncate partition p0`,
		want: []string{
			"prune d(2020-01-01 00:00:00,2020-01-02 00:00:00)", "stale y", "prune u(NULL,1970-01-02 00:00:00+00)",
			"prune l(NULL,NULL,1,2)", "stale h",
		},
	},
	{
		name: "a swap", setup: plain,
		script: "create table skipped like t; alter table skipped add b int; rename table t to skipped_old, skipped to t; drop table skipped_old; " +
			"insert into t values (2, 2, 2)",
		want: []string{"stale t", "define t#1 1:id 2:v 3:b", "insert t(2,2,2)"},
	},
	{
		name: "create and drop", setup: plain, script: "create table u like t; insert into u values (2, 2); drop table t",
		want: []string{"define u#2 1:id 2:v", "insert u(2,2)", "drop t"},
	},
	{
		name: "rows and DDL in one transaction", except: testdb.MySQL57, setup: plain,
		script: "create table u as select * from t; insert into u values (2, 2)", want: []string{"define u#2 1:id 2:v", "insert u(2,2)"},
	},
	{
		name: "DDL that is not logged", setup: plain, script: "set sql_log_bin = 0; alter table t modify v text; set sql_log_bin = 1; delete from t",
		want: []string{"stale t", "define t#1 1:id 2:v"},
	},
	{
		name: "a label that the catalog hides", setup: "create table t (e enum('a', '😀'))",
		script: "insert into t values ('a'); insert into t values ('😀')", want: []string{"insert t(a)", "stale t"},
	},
	{name: "statement format", setup: plain, script: "set binlog_format = 'STATEMENT'; update t set v = 9", want: []string{"stale t"}},
	{
		name: "a statement reaches its table's children", setup: textual,
		script: "set binlog_format = 'STATEMENT'; delete from t where id in (7, abs(8)); insert into skipped values (now())", want: []string{"stale child", "stale t"},
	},
	{
		name: "a statement fires a trigger", setup: textual + logsToOther,
		script: "set binlog_format = 'STATEMENT'; update t set v = 9", want: []string{"stale child", "stale other", "stale t"},
	},
	{
		name: "a statement fires a trigger that is gone", setup: textual + logsToOther,
		script: "set binlog_format = 'STATEMENT'; update t set v = 9; drop trigger g", want: []string{"stale child", "stale t", "stale other"},
	},
	{name: "no snapshots", setup: "create table t (id int) engine MyISAM", script: "insert into t values (1)", want: []string{"stale t"}},
	{
		name: "savepoints", except: testdb.MySQL84, setup: plain + myISAM,
		script: `begin; insert into t values (2, 2); savepoint a; insert into t values (3, 3); savepoint b; insert into skipped values (1);
			insert into t values (4, 4); rollback to b; insert into t values (5, 5); rollback to A; insert into t values (3, 6); commit;
			begin; insert into t values (7, 7); insert into skipped values (1); rollback; insert into t values (8, 8)`,
		want: []string{"insert t(2,2)", "insert t(3,6)", "insert t(8,8)"},
	},
	{
		name: "XA", setup: plain,
		script: `xa start 'a'; insert into t values (2, 2); xa end 'a'; xa prepare 'a'; xa rollback 'a';
			xa start 'Zz', 'b', 7; insert into t values (3, 3); xa end 'Zz', 'b', 7; xa prepare 'Zz', 'b', 7; xa commit 'Zz', 'b', 7;
			xa start 'c'; insert into t values (4, 4); xa end 'c'; xa commit 'c' one phase`,
		want: []string{"insert t(3,3)", "insert t(4,4)"},
	},
	{
		name: "minimal images", setup: "create table t (id int primary key, b text, d int default 42, at datetime default now())",
		script: "set binlog_row_image = 'MINIMAL'; insert into t (id, at) values (1, null); update t set b = 'x'; update t set id = 2; delete from t",
		want:   []string{"insert t(1,NULL,42,NULL)", "update t(1,?,?,?)(1,x,?,?)", "update t(1,?,?,?)(2,?,?,?)", "delete t(2,?,?,?)"},
	},
	{
		name: "generated columns with no key", setup: "create table t (a int, g int as (a * 2) virtual, s int as (a + 1) stored)",
		script: "insert into t (a) values (1); update t set a = 2; delete from t",
		want:   []string{"insert t(1,2,2)", "update t(1,2,2)(2,4,3)", "delete t(2,4,3)"},
	},
	{
		name: "cascades", setup: family,
		script: "update p set n = 1 where id = 1; update p set id = 5 where id = 1; delete from p where id = 2; set foreign_key_checks = 0; delete from p where id = 3",
		want: []string{
			"update p(1,1,0)(1,1,1)", "cascade p(1,1,1)(5,1,1)", "update p(1,1,1)(5,1,1)", "cascade p(2,2,0)", "delete p(2,2,0)", "delete p(3,3,0)",
		},
	},
	{
		name: "a cascade from a table that is not captured", setup: family + "rename table p to skipped",
		script: "insert into skipped values (4, 4, 0); update skipped set n = 1; insert into c values (1, 1); delete from skipped",
		want:   []string{"insert c(1,1)", "stale c"},
	},
	{
		name: "a cascade by a key that ignores case",
		setup: `create table p (k varchar(3) primary key); insert into p values ('a');
			create table c (k varchar(3), foreign key (k) references p (k) on delete cascade)`,
		script: "delete from p", want: []string{"stale c", "delete p(a)"},
	},
	{
		name: "a foreign key that is added and dropped", setup: plain + "create table c (t int); insert into t values (2, 2)",
		script: "alter table c add foreign key (t) references t (id) on delete set null; delete from t where id = 1; " +
			"alter table c drop foreign key c_ibfk_1; delete from t",
		want: []string{"define c#1 1:t", "cascade t(1,1)", "delete t(1,1)", "define c#1 1:t", "delete t(2,2)"},
	},
	{
		name: "system versioning", only: testdb.MariaDB, setup: "create table t (id int primary key, b blob unique) with system versioning",
		script: "insert into t values (1, null); update t set id = 2; delete from t; delete history from t",
		want:   []string{"insert t(1,NULL)", "update t(1,NULL)(2,NULL)", "delete t(2,NULL)"},
	},
	{
		name: "ALTER in two phases", only: testdb.MariaDB, setup: plain, script: "set binlog_alter_two_phase = 1; alter table t add w int",
		want: []string{"define t#1 1:id 2:v 3:w"},
	},
	{
		name: "compression, tags and a functional index", only: testdb.MySQL84, setup: plain + "create index f on t ((v + 1))",
		script: `set binlog_transaction_compression = on; alter table t add w text; set gtid_next = 'AUTOMATIC:tag';
			begin; insert into t values (2, 2, 'a'); delete from t where id = 1; commit`,
		want: []string{"define t#1 1:id 2:v 3:w", "insert t(2,2,a)", "delete t(1,1,NULL)"},
	},
	{
		name: "partial JSON", only: testdb.MySQL84, setup: `create table t (id int primary key, j json); insert into t values (1, json_array(1, repeat('x', 99)))`,
		script: "set binlog_row_value_options = 'PARTIAL_JSON'; update t set j = json_replace(j, '$[0]', 2)", want: []string{"stale t"},
	},
}

func TestScenarios(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor testdb.Flavor) {
		for _, s := range scenarios {
			if s.only != "" && s.only != flavor || s.except == flavor {
				continue
			}
			t.Run(s.name, func(t *testing.T) {
				r := newRig(t, flavor.Shared(t).Database(t), "alter database character set utf8mb4;"+s.setup)
				r.whileStopped(s.script)
				r.expect(s.want...)
			})
		}
	})
}

func TestPreparedTransactionOutlivesARestart(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor testdb.Flavor) {
		r := newRig(t, flavor.Shared(t).Database(t), plain)
		r.run("xa start 'p'; insert into t values (2, 2); xa end 'p'; xa prepare 'p'")
		r.run("flush binary logs; insert into t values (3, 3)")
		r.expect("insert t(3,3)")
		r.whileStopped("xa commit 'p'")
		r.expect("insert t(2,2)")
	})
}

func TestFullMetadataAndCompression(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor testdb.Flavor) {
		server := flavor.Private(t, "loose-binlog-row-metadata=FULL", "loose-log-bin-compress=ON", "loose-log-bin-compress-min-len=10",
			"binlog-checksum=NONE")
		r := newRig(t, server.Database(t), "")
		r.whileStopped(`create table t (n int unsigned, e enum('why?', 'b'), s set('x', '😀'), f enum('😡')) character set utf8mb4;
			insert into t values (4294967295, 'why?', 'x,😀', '😡'); update t set n = 1`)
		if flavor == testdb.MySQL57 { // It has no such metadata.
			r.expect("define t#1 1:n 2:e 3:s 4:f", "stale t")
			return
		}
		r.expect("define t#1 1:n 2:e 3:s 4:f", "insert t(4294967295,why?,x,😀,😡)", "update t(4294967295,why?,x,😀,😡)(1,why?,x,😀,😡)")
	})
}

const (
	textual = plain + `create table child (p int, foreign key (p) references t (id) on delete cascade);
		create table other (v int); create table skipped (at datetime);`
	logsToOther = "create trigger g after update on t for each row insert into other values (new.v);"
)

func TestStatementReachesAllWhereTriggersAreHidden(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor testdb.Flavor) {
		r := newRig(t, flavor.Shared(t).Database(t), textual+logsToOther)
		user := r.useReader()
		r.whileStopped("set binlog_format = 'STATEMENT'; update t set v = 9")
		r.expect("stale child", "stale other", "stale t")
		r.whileStopped("grant trigger on * to " + user + "; set binlog_format = 'STATEMENT'; delete from other")
		r.expect("stale other")
	})
}
