package jobs_test

import (
	"fmt"
	"strings"
	"testing"
)

const firstStep = "\n- {name: first, sql: {database: db, script: 'INSERT INTO trace VALUES (1)'}}\n"

func shop(p *project) {
	p.sql("CREATE TABLE trace (n int); CREATE TABLE item (id int PRIMARY KEY, born date); INSERT INTO item VALUES (1, '2024-01-02')")
	p.file("in.csv", "id,label\n1,x\n")
}

func TestTypoInALaterStepFailsBeforeTheFirstWrites(t *testing.T) {
	const item, cached = "read: {database: db, table: item}", "\n- {name: early, read: {database: db, table: item}, write: {cache: kept}}"
	typos := []string{
		"read: {database: db, table: typo}",
		"read: {database: db, table: item, select: [typo]}",
		"read: {database: db, table: item, where: 'typo > ${steps.first.inserted}'}",
		"read: {database: db, query: SELECT typo FROM item}",
		"read: {file: typo.csv}",
		"read: {file: in.csv}, let: {x: typo}",
		"read: {inputs: {i: {file: in.csv}}, query: SELECT typo FROM i}",
		item + ", write: {cache: c, when: typo > 1}",
		item + ", write: {database: db, table: item, add: {typo: 1}}",
		item + ", write: {database: db, table: new, key: [typo]}",
		item + ", lookups: [{name: l, read: {file: in.csv}, on: {typo: id}}]",
		item + ", lookups: [{name: l, read: {database: db, table: item}, on: {id: id}, load: per_row}], let: {x: l.typo}",
		"for_each: {as: r, rows: {database: db, table: item}}, warn: '${r.typo}'",
		"copy: {tables: typo, from: {database: db}, to: {file: '${table}.csv'}}",
		"copy: {tables: item, from: {database: db, select: [typo]}, to: {file: '${table}.csv'}}",
		"sql: {database: db, script: UPDATE item SET typo = 1}",
		"sql: {database: db, script: 'INSERT INTO item (typo) VALUES (${steps.first.inserted})'}",
		"job: child.yaml",
	}
	onEachEngine(t, func(p *project) {
		shop(p)
		p.file("child.yaml", "databases: {db: '"+p.url+"'}\nsteps:\n\n\n- {name: a, read: {database: db, table: typo}}")
		for _, typo := range typos {
			err := p.Runner.Run(p.T.Context(), p.job(firstStep+"- {name: later, "+typo+"}"))
			if text := fmt.Sprint(err); !strings.Contains(text, ".yaml:5: ") || !strings.Contains(text, "typo") {
				p.Errorf("%s: got %v", typo, err)
			}
		}
		for _, steps := range []string{
			cached + "\n- {name: later, read: {cache: kept}, let: {x: typo}}",
			"\n- {name: early, " + item + ", write: {database: db, table: new}}\n- {name: later, read: {database: db, table: new}, let: {x: typo}}",
			"\n- {name: early, sql: {database: db, script: CREATE TABLE other (n int)}}\n- {name: later, read: {database: db, table: typo}}",
		} {
			p.fails(firstStep+steps, "typo")
		}
		if p.engine != "sqlite" {
			p.fails(firstStep+"- {name: later, "+item+", let: {x: born + 1}}", "does not take date")
		}
		p.expect("SELECT count(*) FROM trace", "0")
	})
}

func TestWhatEarlierStepsMayMakeIsNotMissed(t *testing.T) {
	onEachEngine(t, func(p *project) {
		shop(p)
		p.file("migrations/1_add.up.sql", "CREATE TABLE migrated (n int)")
		p.run(`
- {name: a, read: {database: db, table: item}, write: {database: db, table: made, add: {more: 1}}}
- {name: b, read: {database: db, query: SELECT more FROM made}, write: {file: made.csv}}
- {name: c, read: {file: made.csv}, let: {x: more}}
- {name: d, sql: {database: db, script: 'CREATE VIEW seen AS SELECT id AS n FROM item; INSERT INTO trace SELECT n FROM seen'}}
- {name: e, copy: {tables: made, from: {database: db}, to: {database: db, table: 'old_${table}'}}}
- {name: f, read: {database: db, table: old_made}}`)
		p.run(`
- {name: a, if: "false", read: {database: db, table: absent}}
- {name: b, may_fail: true, read: {file: absent.csv}}
- {name: c, set: {name: '"item"'}}
- {name: d, read: {database: db, query: 'SELECT id FROM ${identifier(name ?? "absent")}'}}
- {name: e, sql: {database: db, script: ALTER TABLE item ADD added int}}
- {name: f, read: {database: db, table: item, select: [added]}}`)
		p.run(`
- {name: a, migrate: {database: db, dir: migrations}}
- {name: b, read: {database: db, table: migrated}}`)
		p.run(`
- {name: a, run: [cp, in.csv, fetched.csv]}
- {name: b, read: {file: fetched.csv}}`)
		p.fails(`
- {name: a, read: {file: absent.csv}}
- {name: b, on_error: a, sql: {database: db, script: 'INSERT INTO trace VALUES (2)'}}`, "absent.csv")
		p.expect("SELECT n FROM trace ORDER BY n", "1; 2")
	})
}

func TestCheckAheadCallsNoFunctionForGood(t *testing.T) {
	t.Parallel()
	p := newProject(t, "mysql")
	shop(p)
	p.sql("CREATE FUNCTION noted() RETURNS int DETERMINISTIC BEGIN INSERT INTO trace VALUES (2); RETURN 1; END")
	job := p.job(`
- {name: a, read: {database: db, query: SELECT noted() AS n}}
- {name: b, sql: {database: db, script: SELECT * FROM (SELECT noted() AS n) AS q, into: n}}`)
	if err := p.CheckData(t.Context(), job); err != nil {
		t.Fatal(err)
	}
	p.expect("SELECT count(*) FROM trace", "0")
}
