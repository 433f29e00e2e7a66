package jobs_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tailrace/internal/testdb"
)

func TestValuesAreBound(t *testing.T) {
	onEachEngine(t, func(p *project) {
		p.Context = []string{`text=it's; -- a \ ${x} "`, "name=odd\" `name"}
		p.run(`
- {name: values, set: {day: 'date("2024-02-29")', price: 12345678.10, big: 9007199254740993, nothing: nil}}
- name: script
  sql:
    database: db
    script: |
      -- A comment; with a semicolon.
      CREATE TABLE ${identifier(name)} (t varchar(40), d date, p decimal(12,2), b bigint, n int);
      INSERT INTO ${identifier(name)} VALUES (${text}, ${day}, ${price}, ${big}, ${nothing}), (';', NULL, 1, 1, 1);
      UPDATE ${identifier(name)} SET n = 2 WHERE p + 0 < ${1.5};
      SELECT t, d, p, b, n FROM ${identifier(name)} WHERE d = ${day} /* ; */ ;
    into: [t, d, p, b, n]
- name: differs
  if: t != text || d != day || p != price || b != big || n != nil || steps.script.inserted != 2 || steps.script.updated != 1
  fail: ${t} ${d} ${p} ${b} ${n} ${steps.script.inserted} ${steps.script.updated}`)
	})
}

func TestRoutinesAndNewKeys(t *testing.T) {
	mysql := `CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, v int);
		CREATE PROCEDURE twice(IN x int, OUT y int) BEGIN
			IF x > 0 THEN SET y = CASE WHEN x > 9 THEN 0 ELSE 2 * x END; END IF; # it's so;
		END;
		DELIMITER //
		CREATE PROCEDURE nothing() BEGIN SELECT '\''; END //
		DELIMITER ;
		CALL nothing(); INSERT INTO t (v) VALUES (1); CALL twice(${21 - 17}, @y); SELECT last_insert_id(), @y`
	scripts := map[string]string{
		"mysql": mysql, "mariadb": mysql,
		"postgres": `CREATE TABLE t (id serial, v int);
			CREATE PROCEDURE put(x int) LANGUAGE plpgsql AS $body$ BEGIN PERFORM E'\''; INSERT INTO t (id, v) VALUES (0, x); END $body$;
			CALL put(${4}); INSERT INTO t (v) SELECT 2 * v FROM t RETURNING id, v`,
		"sqlite": `CREATE TABLE t (id INTEGER PRIMARY KEY, v);
			CREATE TRIGGER twice AFTER INSERT ON t BEGIN UPDATE t SET v = CASE WHEN v THEN 2 * v END; END;
			INSERT INTO t (v) VALUES (${4}); SELECT id, v FROM t`,
		"duckdb": `CREATE SEQUENCE s; CREATE TABLE t (id int DEFAULT nextval('s'), v int); CREATE MACRO twice(x) AS 2 * x;
			INSERT INTO t (v) VALUES (twice(${4})) RETURNING id, v`,
	}
	onEachEngine(t, func(p *project) {
		p.file("s.sql", scripts[p.engine])
		const steps = `
- {name: s, sql: {database: db, file: s.sql, into: [id, v]}}
- {name: differs, if: id != 1 || v != 8, fail: "${id} ${v}"}
- {name: other_id, if: steps.s.last_insert_id != 1, fail: "${steps.s.last_insert_id}"}`
		if p.engine == "postgres" || p.engine == "duckdb" {
			p.fails(steps, "take the id with RETURNING")
		} else {
			p.run(steps)
		}
	})
}

func TestModesOnAnExistingTable(t *testing.T) {
	onEachEngine(t, func(p *project) {
		small := map[bool]string{true: "smallint", false: "tinyint"}[p.engine == "postgres"]
		p.sql("CREATE TABLE t (extra int DEFAULT 7, id varchar(5) PRIMARY KEY, n " + small + ", price decimal(6,2), day date)")
		write := func(csv, step, mode string) string {
			p.file("in.csv", "ID,n,price,day\n"+csv)
			return "\n- {name: w, read: {file: in.csv}, write: {database: db, table: t, mode: " + mode + "}" + step + "}"
		}
		const rows = "SELECT id, n, price, day, extra FROM t ORDER BY id"
		p.run(write("a,1,1.25,2024-01-01\nb,2,,\n", "", "insert"))
		p.run(write("b,3,,\nc,4,,\nc,5,2.75,\n", "", "upsert") + "\n- {name: c, if: steps.w.updated != 1 || steps.w.inserted != 1, fail: counts}")
		p.expect(rows, "a 1 1.25 2024-01-01 7; b 3 NULL NULL 7; c 5 2.75 NULL 7")
		for _, writers := range []string{", batch: 1", ", batch: 1, writers: 3"} {
			p.fails(write("x,1,,\ny,1,,\ny,2,,\n", writers, "replace"), "step w")
			p.expect("SELECT count(*) FROM t", "3")
			p.run(write("x,1,,\ny,2,,\nz,3,,\n", writers, "replace"))
			p.expect("SELECT sum(n), min(id) FROM t", "6 x")
		}
		if p.engine != "sqlite" {
			p.fails(write("r,1,1.255,\n", "", "insert"), "price")
			p.fails("\n- {name: w, read: {file: in.csv}, write: {database: db, table: t, map: {id: ID, price: 1 / 3}}}", "column price")
		}
		p.run("\n- {name: l, read: {database: db, list: columns}, write: {file: l.csv, map: {c: column, k: in_key}}}")
		if got, _ := os.ReadFile(filepath.Join(p.dir, "l.csv")); string(got) != "c,k\nextra,false\nid,true\nn,false\nprice,false\nday,false\n" {
			p.Errorf("the columns are %q", got)
		}
	})
}

func TestTheLastRowOfAKeyWinsAcrossBatches(t *testing.T) {
	onEachEngine(t, func(p *project) {
		p.sql("CREATE TABLE t (id int PRIMARY KEY, n int, extra int DEFAULT 7); INSERT INTO t VALUES (1, 1, 1), (2, 2, 2), (3, 3, 3)")
		p.file("in.csv", "id,n\n1,10\n4,40\n2,20\n5,50\n1,11\n2,\n5,\n6,\n6,60\n4,41\n")
		p.run("\n- {name: w, batch: 3, read: {file: in.csv}, write: {database: db, table: t, mode: upsert, delete_when: n == nil}}")
		p.expect("SELECT * FROM t ORDER BY id", "1 11 1; 3 3 3; 4 41 7; 6 60 7")
	})
}

func TestCommentsWithinComments(t *testing.T) {
	t.Parallel()
	p := newProject(t, "duckdb")
	p.sql("CREATE TABLE t AS SELECT 1; /*/ /* old */ DROP TABLE t; */ INSERT INTO t VALUES (2)")
	p.expect("SELECT count(*) FROM t", "2")
}

func TestSecretsOfTheEnvironment(t *testing.T) {
	p := newProject(t, "sqlite")
	t.Setenv("SHOP_TOKEN", "sesame")
	t.Setenv("SEALED", "ENC(v1:AAAA)")
	p.fails("\n- {name: a, fail: 'using ${SHOP_TOKEN}'}", "using ********")
	p.fails("\ncontext: {relaxed: true}\nsteps: [{name: a, warn: '${SEALED}'}]", "the variable SEALED, from the environment")
}

func TestRerunAfterCommitEvery(t *testing.T) {
	onEachEngine(t, func(p *project) {
		p.sql("CREATE TABLE t (n int PRIMARY KEY); INSERT INTO t VALUES (100)")
		const step = "\n- {name: w, commit_every: 2, read: {file: in.csv}, write: {database: db, table: t, mode: replace, map: {n: int(n)}}}"
		p.file("in.csv", "n\n1\n2\n3\n4\n5\n1\n")
		p.fails(step, "step w")
		p.expect("SELECT count(*) FROM t", "4")
		p.file("in.csv", "n\n0\n2\n3\n4\n5\n6\n")
		p.fails(step, "does not begin with the same")
		p.file("in.csv", "n\n1\n2\n3\n4\n5\n6\n7\n")
		p.run(step + "\n- {name: c, if: steps.w.inserted != 3, fail: counts}")
		p.expect("SELECT count(*), sum(n) FROM t", "7 28")
		p.expect("SELECT count(*) FROM _tailrace_jobs WHERE progress LIKE '%rows%'", "0")
	})
}

func TestSharedTransaction(t *testing.T) {
	onEachEngine(t, func(p *project) {
		p.sql("CREATE TABLE t (n int); CREATE TABLE u (n int, twin int)")
		const steps = `
- name: together
  transaction: db
  steps:
  - {name: a, sql: {database: db, script: "INSERT INTO t VALUES (1), (2)"}}
  - name: b
    read: {database: db, table: t, where: "n > ${1}"}
    lookups: {name: l, read: {database: db, table: t}, on: {n: n - 1}, load: per_row}
    write: [{database: db, table: u, add: {twin: l.n}}, {cache: c}]
`
		p.fails(steps+"  - {name: c, fail: stop}", "stop")
		p.expect("SELECT count(*) FROM t UNION ALL SELECT count(*) FROM u", "0; 0")
		p.run(steps + `  - {name: c, run: [sh, -c, "test -e once || ! touch once"]}
  retry: {times: 1, wait: 1ms}
- {name: d, read: {cache: c}}
- {name: e, if: steps.d.read != 1, fail: "the cache has ${steps.d.read} rows"}`)
		p.expect("SELECT n, twin FROM u", "2 1")
	})
}

func TestMigrations(t *testing.T) {
	onEachEngine(t, func(p *project) {
		p.file("m/1_create.up.sql", "CREATE TABLE t (n int); INSERT INTO t VALUES (1)")
		p.file("m/1_create.down.sql", "DROP TABLE t")
		p.file("m/10_data.up.sql", "UPDATE t SET n = n + ${4};\nSELECT nothing FROM t")
		const up = "\n- {name: m, migrate: {database: db, dir: m}}"
		p.fails(up, "10_data.up.sql:2")
		p.expect("SELECT n, version FROM t, schema_migrations", "1 1")
		p.file("m/10_data.up.sql", "UPDATE t SET n = n + ${4}")
		p.run(up)
		p.run(up)
		p.expect("SELECT n, version FROM t, schema_migrations", "5 10")
		down := strings.Replace(up, "}}", ", to: 0}}", 1)
		p.fails(down, "no file leads from version 10 to 1")
		p.file("m/10_data.down.sql", "UPDATE t SET n = 1")
		p.run(down)
		p.expect("SELECT count(*) FROM schema_migrations", "0")
		p.file("m/11-more.sql", "")
		p.fails(up, "11-more.sql is not named like")
	})
}

func TestAutocommit(t *testing.T) {
	onEachEngine(t, func(p *project) {
		p.sql("CREATE TABLE t (n int PRIMARY KEY)")
		const step = "\n- {name: s, sql: {database: db, script: 'INSERT INTO t VALUES (1); %s; INSERT INTO t VALUES (1)', autocommit: %t}}"
		p.fails(fmt.Sprintf(step, "SELECT 1", false), "step s")
		p.expect("SELECT count(*) FROM t", "0")
		alone := map[bool]string{true: "VACUUM", false: "SELECT 1"}[p.engine == "postgres" || p.engine == "sqlite"]
		p.fails(fmt.Sprintf(step, alone, true), "step s")
		p.expect("SELECT count(*) FROM t", "1")
	})
}

func TestParallelStepsShareTheTableOfProgress(t *testing.T) {
	onEachEngine(t, func(p *project) {
		p.file("in.csv", "n\n1\n2\n3\n")
		steps := "\nmax_parallel: 4\nsteps:\n- name: all\n  parallel:"
		for i := range 4 {
			steps += fmt.Sprintf("\n  - {name: s%d, commit_every: 2, read: {file: in.csv}, write: {database: db, table: t%[1]d}}", i)
		}
		p.run(steps)
		p.expect("SELECT count(*) FROM t0, t1, t2, t3", "81")
	})
}

func TestSettingsEndWithTheirStep(t *testing.T) {
	const schema = "CREATE SCHEMA other; CREATE TABLE other.t (n int); SET search_path = 'other'"
	scripts := map[string]string{"postgres": schema, "duckdb": schema, "mysql": "USE information_schema", "mariadb": "USE information_schema", "sqlite": "SELECT 1"}
	onEachEngine(t, func(p *project) {
		p.file("in.csv", "n\n1\n")
		p.run(`
- {name: s, sql: {database: db, script: "CREATE TABLE t (n int); ` + scripts[p.engine] + `"}}
- {name: w, read: {file: in.csv}, write: {database: db, table: t}}`)
		p.expect("SELECT n FROM t", "1")
	})
}

func TestWriterNeedsRightsOnlyToItsTable(t *testing.T) {
	t.Parallel()
	db, p := testdb.MariaDB.Database(t), newProject(t, "sqlite")
	db.Run(t, "CREATE TABLE t (n int); CREATE USER clerk@'127.0.0.1' IDENTIFIED BY 'word'; GRANT SELECT, INSERT ON t TO clerk@'127.0.0.1'")
	p.url = db.As("clerk", "word").URL()
	p.file("in.csv", "n\n1\n")
	p.run("\n- {name: w, read: {file: in.csv}, write: {database: db, table: t}}")
	p.expect("SELECT n FROM t", "1")
}
