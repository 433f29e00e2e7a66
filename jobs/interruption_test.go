package jobs_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

// failsOnce is a step that fails the first time that it is reached.
const failsOnce = `{name: once, run: [sh, -c, "test -e once || ! touch once"]}`

func (p *project) resume(steps string) error { return p.Resume(p.T.Context(), p.job(steps)) }

func TestResumedLoopHasTheRowsThatItBeganWith(t *testing.T) {
	t.Parallel()
	for name, query := range map[string]string{"changed": "SELECT * FROM queue", "gone": "SELECT id FROM queue WHERE taken = 0"} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, "sqlite")
			p.sql("CREATE TABLE queue (id int, taken int); INSERT INTO queue VALUES (1, 0), (2, 0); CREATE TABLE t (n int)")
			steps := `
- name: each
  for_each: {as: r, rows: {database: db, query: ` + query + `}}
  steps:
  - {name: take, sql: {database: db, script: "UPDATE queue SET taken = 1 WHERE id = ${r.id}"}}
  - {name: maybe, if: r.id == 2, steps: [` + failsOnce + `]}
  - {name: load, sql: {database: db, script: "INSERT INTO t VALUES (${r.id})"}}`
			p.fails(steps, "step once")
			if err := p.resume(steps); err != nil {
				t.Fatal(err)
			}
			if left, _ := filepath.Glob(filepath.Join(p.dir, ".tailrace/.jobs/job/loops/*")); left != nil {
				t.Errorf("the rows are left in %v", left)
			}
			p.expect("SELECT n FROM t ORDER BY n", "1; 2")
		})
	}
}

func TestResumedLoopFinishesAFileThatItHasMoved(t *testing.T) {
	t.Parallel()
	p := newProject(t, "sqlite")
	p.file("work/empty", "")
	p.file("in/1.csv", "n\n1\n")
	p.file("in/2.csv", "n\n2\n")
	const steps = `
- name: each
  for_each: {as: path, files: in/*.csv}
  steps:
  - {name: move, run: [mv, "${path}", work]}
  - ` + failsOnce + `
  - {name: load, read: {file: "work/${basename(path)}"}, write: {database: db, table: t}}`
	p.fails(steps, "step once")
	p.file("in/3.csv", "n\n3\n")
	if err := p.resume(strings.Replace(steps, "in/*.csv", `"in/[13].csv"`, 1)); err != nil {
		t.Fatal(err)
	}
	p.expect("SELECT n FROM t ORDER BY n", "1; 3")
}

func TestRetryBeginsWithTheVariablesOfTheFirstTry(t *testing.T) {
	t.Parallel()
	for name, group := range map[string]string{"rolled back": "transaction: db", "loop": "steps: [{name: rounds, while: n < 1"} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, "sqlite")
			p.sql("CREATE TABLE t (n int)")
			group += ", steps: [{name: next, set: {n: n + 1}}, " + failsOnce + `, {name: load, sql: {database: db, script: "INSERT INTO t VALUES (${n})"}}]`
			if name == "loop" {
				group += "}]"
			}
			p.run("\ncontext: {variables: [{name: n, type: int, default: 0}]}\nsteps:\n- {name: group, retry: {times: 1, wait: 1ms}, " + group + "}")
			p.expect("SELECT count(*), max(n) FROM t", "1 1")
		})
	}
}

func TestWhatARollbackLeavesIsNotWrittenAgain(t *testing.T) {
	t.Parallel()
	const insert, retry = "INSERT INTO t VALUES (1)", "retry: {times: 1, wait: 1ms}"
	const together = "\n- {name: all, " + retry + ", transaction: %s, steps: [%s, " + failsOnce + "]}"
	for name, steps := range map[string]string{
		"script":         "\n- {name: a, " + retry + ", sql: {database: db, script: '" + insert + "; TRUNCATE u; INSERT INTO u VALUES (1), (1)'}}",
		"transaction":    fmt.Sprintf(together, "db", "{name: a, read: {file: in.csv}, write: {database: db, table: t}}, {name: b, sql: {database: db, script: TRUNCATE u}}"),
		"other database": fmt.Sprintf(together, "other", "{name: a, read: {file: in.csv}, write: {database: db, table: t}}"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, "mariadb")
			p.sql("CREATE TABLE t (n int); CREATE TABLE u (n int PRIMARY KEY)")
			p.file("in.csv", "n\n1\n")
			steps = "\n  other: sqlite:other.db\nsteps:" + steps
			p.fails(steps, "has committed a part")
			if err := p.resume(steps); err == nil || !strings.Contains(err.Error(), "has committed a part") {
				t.Errorf("the resumed run: %v", err)
			}
			p.expect("SELECT count(*) FROM t", "1")
		})
	}
	t.Run("nothing left", func(t *testing.T) {
		t.Parallel()
		p := newProject(t, "mariadb")
		p.run(fmt.Sprintf(together, "db", "{name: a, sql: {database: db, script: 'CREATE TABLE IF NOT EXISTS t (n int); "+insert+"; CREATE TEMPORARY TABLE x (n int)'}}"))
		p.expect("SELECT count(*) FROM t", "1")
	})
}

func TestAReadThatDeletesCommitsWithItsOutputs(t *testing.T) {
	t.Parallel()
	for _, engine := range []string{"sqlite", "postgres"} {
		p := newProject(t, engine)
		p.sql("CREATE TABLE queue (n int); INSERT INTO queue VALUES (0), (1)")
		const step = "\n- {name: a, read: {database: db, query: DELETE FROM queue RETURNING n}, write: {file: out.csv, map: {n: %s}}}"
		p.fails(fmt.Sprintf(step, "1 % n"), "row 1")
		p.expect("SELECT count(*) FROM queue", "2")
		if p.run(fmt.Sprintf(step, "n")); p.content("out.csv") != "n\n0\n1\n" {
			t.Errorf("got %q", p.content("out.csv"))
		}
		p.expect("SELECT count(*) FROM queue", "0")
	}
	from, to := newProject(t, "sqlite"), newProject(t, "postgres")
	from.sql("CREATE TABLE queue (n int); INSERT INTO queue VALUES (1), (1)")
	to.sql("CREATE TABLE t (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
	from.fails("\n  to: "+to.url+"\nsteps:\n- {name: a, read: {database: db, query: DELETE FROM queue RETURNING n}, write: {database: to, table: t}}", "unique")
	from.expect("SELECT count(*) FROM queue", "2")
}

func TestEachTableOfACopyCountsItsOwnCommittedRejects(t *testing.T) {
	t.Parallel()
	p := newProject(t, "sqlite")
	p.file("in/a.csv", "n\n0\n1\n")
	p.file("in/b.csv", "n\n0\n1\n")
	p.run(`
- name: c
  commit_every: 1
  copy: {tables: [a, b], from: {file: "in/${table}.csv"}, to: {database: db, mode: insert, map: {n: 5 % int(n)}}}
  rejects: {database: db, table: bad}`)
	p.expect("SELECT count(*) FROM bad", "2")
}

func TestAFailureLosesNoRowThatAReadDeletes(t *testing.T) {
	t.Parallel()
	p := newProject(t, "sqlite")
	p.sql("CREATE TABLE queue (n int); INSERT INTO queue VALUES (1), (0); CREATE TABLE t (n int CHECK (n > 0))")
	const read = "{database: db, query: DELETE FROM queue RETURNING n}"
	for with, step := range map[string]string{
		"division by zero": "read: {inputs: {i: " + read + "}, query: FROM i}, write: {file: out.csv, map: {n: 1 % n}}",
		"leave it out":     "commit_every: 1, read: " + read + ", write: {database: db, table: t}",
		"move the step":    "transaction: other, steps: [{name: b, read: " + read + ", write: {database: other, table: t}}, {name: c, fail: late}]",
	} {
		p.fails("\n  other: sqlite:other.db\nsteps:\n- {name: a, "+step+"}", with)
		p.expect("SELECT count(*) FROM queue", "2")
	}
}

func TestARetriedTransactionRewritesNoInputTwice(t *testing.T) {
	t.Parallel()
	p := newProject(t, "sqlite")
	p.file("in.csv", "n\n1\n")
	p.fails(`
- name: all
  transaction: db
  retry: {times: 1, wait: 1ms}
  steps: [{name: a, read: {file: in.csv}, write: {file: in.csv, map: {n: int(n) + 1}}}, `+failsOnce+"]", "has committed a part")
	if got := p.content("in.csv"); got != "n\n2\n" {
		t.Errorf("got %q", got)
	}
}

func TestAHandlerRunsAgainOnlyAfterANewFailure(t *testing.T) {
	t.Parallel()
	p := newProject(t, "sqlite")
	p.sql("CREATE TABLE t (n int)")
	const steps = `
- name: all
  retry: {times: 1, wait: 1ms}
  steps:
  - {name: broken, fail: broken}
  - name: handler
    on_error: broken
    retry: {times: 1, wait: 1ms}
    steps: [{name: note, sql: {database: db, script: INSERT INTO t VALUES (1)}}, ` + failsOnce + "]"
	p.fails(steps, "broken")
	if err := p.resume(steps); err == nil {
		t.Error("the resumed run has succeeded")
	}
	p.expect("SELECT count(*) FROM t", "4")
}
