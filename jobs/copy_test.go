package jobs_test

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"testing"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/oracle"
	"tailrace/jobs"
)

// typedTables has a table with each engine's own types.
var typedTables = map[string]string{
	"sqlite": `CREATE TABLE typed (id INTEGER PRIMARY KEY, f REAL, n NUMERIC, t TEXT, b BLOB, mixed);
		INSERT INTO typed VALUES (1, 0.1, 2, '=é,"', x'00ff', 1), (2, NULL, 2.5, '', NULL, 'one')`,
	"duckdb": `CREATE TABLE typed (id INTEGER PRIMARY KEY, tiny TINYINT, u UBIGINT, f FLOAT, n DECIMAL(30,4), t VARCHAR, b BLOB, d DATE, moment TIMESTAMP, ok BOOLEAN);
		INSERT INTO typed VALUES (1, -128, 18446744073709551615, 0.1, 12345678901234567890.1234, '=é,"', '\x00\xff', '2024-02-29', '2024-02-29 01:02:03.000004', true);
		INSERT INTO typed (id, t) VALUES (2, '')`,
	"postgres": `CREATE TABLE typed (id int PRIMARY KEY, f real, n numeric, t varchar(9), b bytea, d date, moment timestamptz, ok bool, j jsonb, list int[], u uuid);
		INSERT INTO typed VALUES (1, 0.1, 12345678901234567890.12340, '=é,"', '\x00ff', '2024-02-29', '2024-02-29 01:02:03.000004+02', true, '{"a": 1}', '{1,2}', gen_random_uuid());
		INSERT INTO typed (id, t) VALUES (2, '')`,
	"mysql": `CREATE TABLE typed (id int PRIMARY KEY, u bigint unsigned, f float, n decimal(30,4), t varchar(9) CHARACTER SET utf8mb4, b blob, d date, moment datetime(6), y year, bits bit(9), e enum('a'));
		INSERT INTO typed VALUES (1, 18446744073709551615, 0.1234567, 12345678901234567890.1234, '=é,"', x'00ff', '2024-02-29', '2024-02-29 01:02:03.000004', 2024, 257, 'a');
		INSERT INTO typed (id, t) VALUES (2, '')`,
}

func TestCopyBetweenAllEngines(t *testing.T) {
	t.Parallel()
	routes := map[string]string{
		"whole":    "\n- {name: c, copy: {from: {database: db}, to: {database: to}}}",
		"filtered": "\n- {name: c, copy: {from: {database: db, where: \"id > ${0}\"}, to: {database: to}}}",
	}
	for _, extension := range []string{"parquet", "csv", "jsonl"} {
		routes[extension] = fmt.Sprintf(`
- {name: dump, copy: {from: {database: db}, to: {file: "%s/${table}.%[1]s"}}}
- {name: load, copy: {from: {file: "%[1]s/${table}.%[1]s"}, to: {database: to}}}`, extension)
	}
	for _, from := range engineNames {
		t.Run(from, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, from)
			p.sql(typedTables[from] + "; CREATE TABLE ${identifier('odd/ name')} (id int); CREATE TABLE keyless (id int); INSERT INTO keyless VALUES (1), (1)")
			for _, engine := range engineNames {
				for route, steps := range routes {
					if route != "whole" && route != "filtered" && engine != from {
						continue
					}
					to := newDatabase(t, engine)
					p.run("\n  to: " + to + "\nsteps:" + steps)
					if err := oracle.Compare(t.Context(), p.url, to, oracle.Options{}); err != nil {
						t.Errorf("%s, %s: %v", engine, route, err)
					}
				}
			}
		})
	}
}

func TestCopyWithinADatabase(t *testing.T) {
	onEachEngine(t, func(p *project) {
		p.sql("CREATE TABLE a (id int PRIMARY KEY, v varchar(3), w int); INSERT INTO a VALUES (1, 'x', 0), (2, 'y', 0)")
		copyTo := func(to string) string {
			return `
- {name: c, copy: {tables: a, from: {database: db, select: [id, v], where: "id > ${1}"}, to: {database: db` + to + `}}}`
		}
		p.fails(copyTo(""), "onto itself")
		p.run(copyTo(`, table: "old_${table}"`))
		p.fails(copyTo(`, table: "old_${table}"`), "holds rows: set mode")
		p.run(copyTo(`, table: "old_${table}", mode: replace`))
		p.run(copyTo(`, table: "old_${table}", mode: upsert`))
		p.expect("SELECT * FROM old_a", "2 y")
		// The second table is read while the first one's transaction is open.
		p.run(strings.Replace(copyTo(`, table: "${table}2", mode: upsert, key: id`), "tables: a", `tables: "*a"`, 1))
		p.expect("SELECT * FROM old_a2", "2 y")
		p.fails("\n- {name: c, copy: {tables: b, from: {database: db}, to: {file: \"${table}.csv\"}}}", "no table matches b")
	})
}

func TestCopyReplacesTablesThatReferToEachOther(t *testing.T) {
	const tables = "CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (id int REFERENCES parent); INSERT INTO parent VALUES (%d); INSERT INTO child VALUES (%[1]d)"
	from, p := newProject(t, "sqlite"), newProject(t, "postgres")
	from.sql(fmt.Sprintf(tables, 1))
	p.sql(fmt.Sprintf(tables, 2))
	for _, writers := range []string{"1", "2"} {
		p.run("\n  from: " + from.url + "\nsteps:\n- {name: c, writers: " + writers +
			", copy: {tables: [parent, child], from: {database: from}, to: {database: db, mode: replace}}}")
		p.expect("SELECT parent.id AS p, child.id FROM parent, child", "1 1")
	}
}

// repeat is a custom step that passes each row on several times.
type repeat struct{ Times int }

func (r *repeat) Transform(_ context.Context, columns []change.Column, rows change.RowReader, out func([]change.Column, change.RowReader) error) error {
	return out(columns, func(emit func(change.Rows) error) error {
		return rows(func(chunk change.Rows) (err error) {
			for i := 0; i < r.Times && err == nil; i++ {
				err = emit(chunk)
			}
			return err
		})
	})
}

func TestGoStep(t *testing.T) {
	p := newProject(t, "sqlite")
	p.Steps = map[string]func() jobs.Step{"repeat": func() jobs.Step { return new(repeat) }}
	p.file("in.csv", "n\n1\n2\n")
	const step = "\n- {name: a, read: {file: in.csv}, through: {go: %s, with: {%s: 3}}, write: {database: db, table: t}}"
	p.fails(fmt.Sprintf(step, "other", "times"), "job.yaml:4: this program has registered no Go step other")
	p.fails(fmt.Sprintf(step, "repeat", "tiems"), "tiems not found")
	p.run(fmt.Sprintf(step, "repeat", "times"))
	p.expect("SELECT count(*) FROM t", "6")
}

// watched calls a function when the first value is about to be written.
type watched struct {
	dialect.JobDatabase
	first func()
}

func (w watched) Fits(change.Type) func([]byte) bool {
	return func([]byte) bool { w.first(); return true }
}

func TestFilteredCopyHasOneSnapshot(t *testing.T) {
	t.Parallel()
	for _, engine := range []string{"sqlite", "postgres", "mysql"} {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			from, p := newProject(t, engine), newProject(t, "duckdb")
			if engine == "sqlite" {
				from.run("\n- {name: s, sql: {database: db, script: PRAGMA journal_mode = WAL, autocommit: true}}")
			}
			from.sql("CREATE TABLE a (n int); CREATE TABLE b (n int); INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)")
			meddle := sync.OnceFunc(func() { from.sql("UPDATE a SET n = 2; UPDATE b SET n = 2") })
			p.Engines = maps.Clone(p.Engines)
			p.Engines["duckdb"] = jobs.Engine{Open: func(url func() (string, error), logger *slog.Logger) dialect.JobDatabase {
				return watched{from.Engines["duckdb"].Open(url, logger), meddle}
			}}
			p.run("\n  from: " + from.url + "\nsteps:\n- {name: c, copy: {from: {database: from, where: n > 0}, to: {database: db, table: '${table}'}}}")
			p.expect("SELECT a.n, b.n AS m FROM a, b", "1 1")
			from.expect("SELECT n FROM b", "2")
		})
	}
}

func TestOneBadTableFailsTheWholeCopy(t *testing.T) {
	t.Parallel()
	from, p := newProject(t, "sqlite"), newProject(t, "postgres")
	from.sql("CREATE TABLE a (v text); CREATE TABLE b (v text); CREATE TABLE c (v text); INSERT INTO a VALUES ('x'), ('y'); INSERT INTO b VALUES (char(0))")
	job := "\n  from: " + from.url + "\nsteps:\n- {name: c, copy: {from: {database: from}, to: {database: db}}}"
	p.fails(job, "copy b: write db: read table b: column v")
	p.expect("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'", "0")
	from.sql("UPDATE b SET v = 'z'")
	p.run(job + "\n- {name: counts, if: steps.c.read != 3 || steps.c.inserted != 3, fail: counts}")
	p.expect("SELECT * FROM (TABLE a UNION ALL TABLE b UNION ALL TABLE c) t ORDER BY 1", "x; y; z")
}

func TestCopyOfManyTables(t *testing.T) {
	onEachEngine(t, func(p *project) {
		const count = 12
		var script, sum string
		for i := range count {
			script += fmt.Sprintf("CREATE TABLE t%d (k varchar(5) PRIMARY KEY, n int); INSERT INTO t%[1]d VALUES ('b', %[1]d), ('a', 100);", i)
			sum += fmt.Sprintf(" + (SELECT sum(n) * %d FROM c_b_t%[1]d)", i)
		}
		p.sql(script)
		p.run("\n  other: sqlite:other.db" + `
steps:
- {name: out, batch: 1, copy: {tables: t*, from: {database: db}, to: {database: other, table: "${table}"}}}
- {name: back, copy: {from: {database: other}, to: {database: db, table: "b_${table}"}}}
- {name: again, batch: 1, copy: {from: {database: other}, to: {database: db, table: "b_${table}", mode: replace}}}
- {name: within, copy: {tables: b_*, from: {database: db}, to: {database: db, table: "c_${table}"}}}`)
		p.expect("SELECT 0"+sum+" AS n", "7106")
	})
}
