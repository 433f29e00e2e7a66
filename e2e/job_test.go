package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tailrace/internal/fault"
)

// newJob writes job.yaml, which knows the database db, and in.csv with three rows.
func newJob(t *testing.T, db *database, steps string) *pipeline {
	p := newPipeline(t, db, "")
	check(t, os.WriteFile(filepath.Join(p.Dir, "in.csv"), []byte("n\n1\n2\n3\n"), 0o600))
	check(t, os.WriteFile(filepath.Join(p.Dir, "job.yaml"), fmt.Appendf(nil, "databases: {db: %q}\nsteps:%s", db.url, steps), 0o600))
	return p
}

func (p *pipeline) killJob(point fault.Point, visit int, flags ...string) {
	p.t.Helper()
	p.Env = []string{fmt.Sprintf("TAILRACE_KILL_AT=%s:%d", point, visit)}
	p.expect(-1, append([]string{"job", "run", "job.yaml"}, flags...)...)
	p.Env = nil
}

func TestJobIsKilledAtEachCommit(t *testing.T) {
	const steps = `
- {name: rows, read: {file: in.csv}, write: {database: db, table: t}}
- {name: staged, read: {file: in.csv}, write: {database: db, table: t}, writers: 2}
- {name: pieces, read: {file: in.csv}, write: {database: db, table: t}, commit_every: 2}
- {name: script, for_each: {as: i, in: [a, b]}, sql: {database: db, script: "INSERT INTO t VALUES (100); SELECT count(*) FROM t", into: [seen]}}
- name: together
  transaction: db
  steps:
  - {name: a, sql: {database: db, script: INSERT INTO t VALUES (1000)}}
  - {name: b, read: {file: in.csv}, write: {database: db, table: t}}
- {name: counts, if: seen != 11 || steps.rows.inserted != 3 || steps.together.inserted != 4, fail: counts}`
	forEach(t, targetEngines(), func(t *testing.T, engine string) {
		db := newTarget(t, engine)
		db.run(t, "CREATE TABLE t (n int)")
		p := newJob(t, db, steps)
		p.killJob(fault.StepCommitting, 1)
		for _, rows := range []int64{3, 6, 9, 10, 11, 15} {
			p.killJob(fault.StepCommitted, 1, "--resume")
			if check(t, db.holds("SELECT count(*) FROM t", rows)()); rows < 15 {
				p.killJob(fault.StepCommitting, 1, "--resume")
			}
		}
		p.expect(0, "job", "run", "job.yaml", "--resume")
		check(t, db.holds("SELECT CAST(sum(n) AS integer) FROM t", 4*6+200+1000)())
		check(t, db.holds(stagingTables[engine], 0)())
	})
}

var stagingTables = map[string]string{
	postgres: "SELECT count(*) FROM pg_tables WHERE tablename LIKE '%job!_%' ESCAPE '!' AND schemaname = 'public'",
	mysql:    "SELECT count(*) FROM information_schema.tables WHERE table_name LIKE '%job!_%' ESCAPE '!' AND table_schema = database()",
	sqlite:   "SELECT count(*) FROM sqlite_schema WHERE name LIKE '%job!_%' ESCAPE '!'",
	duckDB:   "SELECT count(*) FROM duckdb_tables() WHERE table_name LIKE '%job!_%' ESCAPE '!'",
}

func TestJobIsKilledBetweenItsOutputs(t *testing.T) {
	t.Parallel()
	db := newTarget(t, sqlite)
	p := newJob(t, db, "\n- {name: both, read: {file: in.csv}, write: [{database: db, table: t}, {file: out.csv}]}")
	p.killJob(fault.StepCommitted, 1)
	if output := p.expect(1, "job", "run", "job.yaml", "--resume"); !strings.Contains(output, "not all of its other outputs") {
		t.Error(output)
	}
	check(t, db.holds("SELECT count(*) FROM t", 3)())
}

func TestJobIsKilledAsItsNewTablesAppear(t *testing.T) {
	forEach(t, targetEngines(), func(t *testing.T, engine string) {
		db := newTarget(t, engine)
		p := newJob(t, db, "\n- {name: rows, read: {file: in.csv}, write: {database: db, table: t}}")
		p.killJob(fault.StepCommitting, 1)
		if engine == mysql { // Its DDL commits apart from any receipt.
			if output := p.expect(1, "job", "run", "job.yaml", "--resume"); !strings.Contains(output, "nothing tells whether") {
				t.Error(output)
			}
		}
		p.killJob(fault.StepCommitted, 1)
		p.expect(0, "job", "run", "job.yaml", "--resume")
		check(t, db.holds("SELECT count(*) FROM t", 3)())
		check(t, db.holds(stagingTables[engine], 0)())
	})
}

func TestJobIsKilledAfterAProcedure(t *testing.T) {
	t.Parallel()
	db := newTarget(t, mysql)
	db.run(t, "CREATE TABLE t (n int)")
	db.run(t, "CREATE PROCEDURE plain() INSERT INTO t VALUES (1)")
	db.run(t, "CREATE PROCEDURE commits() COMMIT")
	p := newJob(t, db, "\n- {name: a, sql: {database: db, script: CALL plain()}}\n- {name: b, sql: {database: db, script: CALL plain(); CALL commits()}}")
	p.killJob(fault.StepCommitting, 1)
	p.killJob(fault.StepCommitting, 2, "--resume")
	if output := p.expect(1, "job", "run", "job.yaml", "--resume"); !strings.Contains(output, "has committed a part") {
		t.Error(output)
	}
	check(t, db.holds("SELECT count(*) FROM t", 2)())
}
