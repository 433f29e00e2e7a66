package jobs_test

import (
	"fmt"
	"testing"
)

func TestAStepsTablesAreWrittenInTurn(t *testing.T) {
	onEachEngine(t, func(p *project) {
		p.sql("CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (id int, FOREIGN KEY (id) REFERENCES parent (id))")
		// Each child comes long before its parent.
		p.file("in.csv", lines("id,kind", 20, func(i int) string { return fmt.Sprintf("%d,%s", i%10, []string{"child", "parent"}[i/10]) }))
		const step = `
- name: a
  batch: 2
  read: {file: in.csv}
  write:
  - {database: db, table: parent, mode: %s, map: {id: id}, otherwise: true}
  - {database: db, table: child, mode: %[1]s, map: {id: id}, when: kind == "child"}`
		p.run(fmt.Sprintf(step, "insert"))
		if p.engine != "duckdb" { // It lets no transaction delete both a child and its parent.
			p.run(fmt.Sprintf(step, "replace") + "\n  commit_every: 4")
		}
		p.expect("SELECT count(*) FROM parent JOIN child USING (id)", "10")
	})
}

func TestALookupSeesNoRowOfItsOwnStep(t *testing.T) {
	onEachEngine(t, func(p *project) {
		p.sql("CREATE TABLE t (id int, seen int); INSERT INTO t VALUES (0, 0)")
		p.file("in.csv", lines("id", 12, func(i int) string { return fmt.Sprint(i + 1) }))
		const step = `
- name: a
  batch: 1
  read: {file: in.csv}
  lookups: {name: l, read: {database: db, query: "SELECT count(*) AS n FROM t WHERE id < ${int(id)}"}, load: per_row}
  write: {database: db, table: t, mode: %s, add: {seen: l.n}}`
		p.run(fmt.Sprintf(step, "insert"))
		p.expect("SELECT count(*) FROM t WHERE seen = 1", "12")
		p.run(fmt.Sprintf(step, "replace"))
		p.expect("SELECT count(*) FROM t WHERE seen = id UNION ALL SELECT count(*) FROM t", "12; 12")
		p.fails(fmt.Sprintf(step, "insert")+"\n  commit_every: 5", "the lookup l names the table t")
	})
}
