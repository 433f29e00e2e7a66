package postgres

import (
	"strings"
	"testing"

	"tailrace/capture/sourcetest"
	"tailrace/internal/testdb"
)

const (
	plain = `create table t (id int primary key, a text, b varchar(5)); insert into t values (1, 'a', 'b');`
	// The second partition has its columns in another order.
	parted = `create table t (id int primary key, a text) partition by range (id);
		create table t0 partition of t for values from (0) to (10);
		create table t1 (a text, gone int, id int primary key); alter table t1 drop gone;
		alter table t attach partition t1 for values from (10) to (20); insert into t values (1, 'a'), (11, 'b');`
	enum   = `create type mood as enum ('calm'); create table t (id int primary key, m mood); insert into t values (1, 'calm');`
	enums  = `create type mood as enum ('calm'); create table t (m mood[]); insert into t values ('{}');`
	listed = `create table t (k text) partition by list (k); create table t0 partition of t for values in ('it''s, (a)', null);
		create table rest partition of t default; insert into t values ('it''s, (a)'), ('NULL');`
	// large does not compress, so it is stored out of line.
	large = `(select string_agg(md5(g::text), '') from generate_series(1, 400) g)`
)

// schemaChanges give the reason for a reload, or none if no row may be copied again.
var schemaChanges = []struct{ name, setup, change, reload string }{
	{"add columns", plain, `insert into t values (2); alter table t add c int default 7, add d jsonb default '{"k": 1}'; insert into t (id) values (3);
		alter table t add e int[] default '{1,NULL}', add f float8, alter c set default 8; insert into t (id) values (4); update t set a = 'z' where id < 3;`, ""},
	{"rename, drop and widen", plain, `insert into t values (2, 'x', 'y'); alter table t rename b to c; insert into t values (3, 'x', 'y');
		alter table t drop a; insert into t values (4, 'y'); alter table t alter c type text; insert into t values (5, 'longer now');`, ""},
	{"swap names", plain, `insert into t values (2, 'x', 'y'); alter table t rename a to c; alter table t rename b to a; insert into t values (3, 'x', 'y');
		alter table t rename c to b; insert into t values (4, 'x', 'y');`, ""},
	{"passing column", plain, `alter table t add c int; insert into t values (2, 'x', 'y', 3); alter table t drop c; insert into t values (3);`, ""},
	{"rename the table", plain, `insert into t values (2); create schema s; alter table t rename to u; alter table u set schema s; insert into s.u values (3);`, ""},
	{"rewrite alone", plain, `insert into t values (2); vacuum full t; insert into t values (3); truncate t; insert into t values (4);`, ""},
	{"keyless", `create table t (a int, b int); insert into t values (1, 1), (1, 1);`,
		`update t set a = 2; alter table t add c int8 default 5; delete from t where ctid = (select min(ctid) from t); alter table t drop b; update t set a = 3;`, ""},
	{"drop and add again", plain, `begin; insert into t values (2, 'x', 'y'); alter table t drop b; alter table t add b varchar(5); insert into t values (3, 'x', 'y'); commit;`, "tell apart"},
	{"using", plain, `alter table t alter a type text using a || '!';`, "rewritten"},
	{"volatile default", plain, `alter table t add c float8 default random();`, "value for each row"},
	{"other key", plain, `alter table t drop constraint t_pkey; insert into t values (1, 'twin'); alter table t add primary key (a);`, "key"},
	{"key away for a while", plain + `alter table t replica identity full;`,
		`begin; alter table t drop constraint t_pkey; insert into t values (1, 'twin'); delete from t where a = 'a'; alter table t add primary key (id); commit;`, "name their rows"},
	{"out of the publication and back", plain, `select pubname as p from pg_publication \gset
		begin; alter publication :p drop table t; insert into t values (2); alter publication :p add table t; commit;`, "publication"},
	{"publication narrowed", plain, `select pubname as p from pg_publication \gset
		alter publication :p set (publish = 'update'); insert into t values (2);`, "publication"},
	{"new label", enum, `alter type mood add value 'new'; insert into t values (2, 'new');`, ""},
	{"renamed label", enum, `alter type mood rename value 'calm' to 'quiet';`, "label"},
	{"new label renamed", enum, `alter type mood add value 'new'; begin; insert into t values (2, 'new'); alter type mood rename value 'new' to 'newer'; commit;`, "label"},
	{"new field", `create type pair as (a int); create table t (id int primary key, p pair[]); insert into t values (1, '{(1)}');`, `alter type pair add attribute b int;`, "fields"},
	{"columns of partitions", parted, `insert into t values (12, 'x'); alter table t add c int default 3; insert into t values (13, 'y', 4), (2, 'y', 4);
		alter table t rename a to b; update t set c = c + 1;`, ""},
	{"new partitions", parted, `create table t2 partition of t for values from (20) to (30); create table t3 partition of t for values from (30) to (40);
		insert into t values (21, 'x'), (22, 'y'); update t set id = 23 where id = 1; delete from t where id = 22;`, ""},
	{"attach a captured table", parted + `create table t2 (id int primary key, a text); insert into t2 values (21, 'x');`,
		`insert into t2 values (22, 'y'); alter table t attach partition t2 for values from (20) to (30); update t set a = 'z';`, ""},
	{"new keyless partition", `create table t (id int) partition by list (id); create table t0 partition of t for values in (0);`,
		`create table t1 partition of t for values in (1, 2); insert into t values (1), (1); update t set id = 2;`, ""},
	{"truncate all partitions", parted, `truncate t; insert into t values (2);`, ""},
	{"truncate a partition", parted, `begin; insert into t values (2); truncate t0; insert into t values (1, 'again'); commit;`, ""},
	{"replace a partition", parted, `insert into t values (12); drop table t1; create table t2 partition of t for values from (10) to (maxvalue); insert into t values (11, 'again');`, ""},
	{"detach concurrently", parted, `alter table t detach partition t1 concurrently; insert into t1 values ('own', 12);`, ""},
	{"default takes over", listed, `insert into t values (null), ('other'); select pg_sleep(0.1); drop table t0; insert into t values ('it''s, (a)'), (null);`, ""},
	{"drop the default", listed, `drop table rest;`, "dropped"},
	{"truncate the default", listed, `truncate rest;`, "truncated"},
	{"drop a month", `create table t (at timestamptz) partition by range (at); create table t0 partition of t for values from (minvalue) to ('2020-02-01 00:00+02');
		create table t1 partition of t for values from ('2020-02-01 00:00+02') to ('infinity'); insert into t values ('-infinity'), ('2020-02-01 00:00+02');`, `drop table t0;`, ""},
	{"new label in an array", enums, `alter type mood add value 'a "b", {c}'; insert into t values ('[0:2]={calm,NULL,"a \"b\", {c}"}');`, ""},
	{"new label renamed in an array", enums, `alter type mood add value 'new'; begin; insert into t values ('{{calm,new}}'); alter type mood rename value 'new' to 'newer'; commit;`, "label"},
	{"detach and attach", parted, `begin; alter table t detach partition t1; alter table t1 alter a type text using 'z';
		alter table t attach partition t1 for values from (10) to (20); commit;`, "attached"},
	{"generated", `create table t (id int, n numeric, body text collate "C", flag bool, k int generated always as (id * 2) stored primary key,
		size float8 generated always as (length(body) + n) stored, up jsonb generated always as (case when flag then '[1]'::jsonb end) stored,
		one int generated always as (1) stored); insert into t values (1, 1, ` + large + `, true);`,
		`insert into t select g, g, 'x', g % 2 = 0 from generate_series(2, 30000) g; update t set n = 5, id = 0 where id = 1; delete from t where id = 2;`, ""},
}

func TestSchemaChanges(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor testdb.Flavor) {
		for _, c := range schemaChanges {
			for mode, run := range map[string]func(*sourcetest.Harness, string){"running": (*sourcetest.Harness).Run, "stopped": (*sourcetest.Harness).WhileStopped} {
				if mode == "running" && flavor != testdb.Postgres {
					continue
				}
				t.Run(c.name+"/"+mode, func(t *testing.T) {
					h := subject(flavor).Harness(t, c.setup)
					h.Start()
					h.Settle()
					run(h, c.change)
					h.Settle()
					if reloads := strings.Join(h.Reloads(), "; "); (reloads == "") != (c.reload == "") || !strings.Contains(reloads, c.reload) {
						t.Errorf("reloads: %q, want %q", reloads, c.reload)
					}
				})
			}
		}
	})
}

func TestRepackCopiesAreLeftOut(t *testing.T) {
	t.Parallel()
	h := subject(testdb.Postgres).Harness(t, `create schema repack; create table repack.table_16400 (secret text);
		create table repack.log_16400 (id int primary key, secret text); create table repack.log_book (id int primary key);`)
	plan := must(h.Source().Check(t.Context()))
	if len(plan.Tables) != 1 || plan.Tables[0].Name != "log_book" {
		t.Errorf("tables: %v, want log_book alone", plan.Tables)
	}
}

// Any array makes the stream textual, so both forms are compared with the load's.
func TestLoadAndStreamGiveTheSameCells(t *testing.T) {
	const setup = `create type mood as enum ('a b'); create domain doc as jsonb; create domain ratio as float4;
		create table t (b bool, s int2, f ratio, d float8, n numeric, c char(3), m name, e mood, y bytea, j json, jb doc, u uuid,
			day date, at timestamp, tz timestamptz, tod time, i interval);
		insert into t values
			(true, -1, 'inf'::float4 - 'inf', 'inf'::float8 - 'inf', 'NaN', 'a', 'n', 'a b', '', ' {}', '1.10', md5('')::uuid, 'infinity', '-infinity', '4713-01-01 BC', '24:00', '-1 year 2 days -0.5 s'),
			(false, 0, '-0', 5e-324, '-Infinity', '', '', null, '\x00', 'null', '""', null, '5874897-12-31', '294276-12-31 23:59:59.999999', 'epoch', '0:00', '0'),
			(null, null, 3.4e38, 0.1, 0.00, null, null, null, null, null, null, null, null, null, null, null, '2000000000:00:54.775807'),
			(null, null, 1e-45, 1e23, -1e-20, null, null, null, null, null, null, null, '0001-12-31 BC', null, null, null, '-178000000 years');`
	const natives = `alter table t add x xml default '<a/>', add ip inet default '::1', add ch "char" default 'x', add o oid default 7, add bits bit(2) default '01', add r regclass default 't';`
	eachFlavor(t, func(t *testing.T, flavor testdb.Flavor) {
		h := subject(flavor).Harness(t, setup)
		h.Start()
		h.Settle()
		for _, ddl := range []string{"", natives} {
			h.Run(ddl + "insert into t select * from t; update t set s = s + 1;")
			h.SettleInPlace()
		}
	})
}

func TestVirtualColumnsNeverBreakUpdates(t *testing.T) {
	for _, flavor := range testdb.PostgresFlavors() {
		if flavor != testdb.Postgres18 {
			continue
		}
		h := subject(flavor).Harness(t, `create table keyed (id int primary key, v int generated always as (id + 1) virtual);
			create table loose (id int, v int generated always as (id + 1) virtual); create table later (id int);
			insert into keyed values (1); insert into loose values (1); insert into later values (1);`)
		h.Start()
		h.Settle()
		h.Run("update keyed set id = 5; alter table later add v int generated always as (id + 1) virtual;")
		h.CatchUp()
		h.Expect("keyed", "5|6")
		h.Run("update loose set id = 2; update later set id = 2;")
		h.Settle()
		h.Expect("loose", "2|3")
		h.Expect("later", "2|3")
	}
}
