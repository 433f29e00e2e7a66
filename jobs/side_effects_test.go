package jobs_test

import (
	"fmt"
	"strings"
	"testing"
)

const (
	fillQueue = "CREATE TABLE queue (n int); INSERT INTO queue VALUES (1), (2); CREATE TABLE t (n int);"
	deleting  = "{database: db, query: DELETE FROM queue RETURNING n}"
)

func TestNoReadCommitsAChangeByItself(t *testing.T) {
	const function = "CREATE FUNCTION pop() RETURNS int DETERMINISTIC BEGIN DELETE FROM queue; RETURN 1; END;"
	const procedure = "CREATE PROCEDURE take() BEGIN START TRANSACTION; DELETE FROM queue; COMMIT; SELECT 1 AS n; END"
	routines := map[string]string{
		"postgres": "CREATE FUNCTION pop() RETURNS int LANGUAGE sql AS 'DELETE FROM queue RETURNING n'", "mysql": function + procedure, "mariadb": function + procedure,
	}
	const lookup = "read: {file: in.csv}, lookups: {name: l, read: %s, on: {n: int(n)}, load: %s}, write: {file: out.csv}"
	onEachEngine(t, func(p *project) {
		p.sql(fillQueue + routines[p.engine])
		p.file("in.csv", "n\n1\n")
		var reads, steps []string
		if p.engine != "mysql" {
			reads = append(reads, deleting, "{inputs: {i: "+deleting+"}, query: FROM i}")
		}
		if strings.Contains(routines[p.engine], "take") {
			reads = append(reads, "{database: db, query: CALL take()}")
		}
		if call := "{database: db, query: SELECT pop() AS n}"; routines[p.engine] != "" {
			reads = append(reads, call)
			steps = append(steps, fmt.Sprintf(lookup, call, "per_row"), "read: "+call+", write: {file: out.csv}")
		}
		for _, read := range reads {
			steps = append(steps, fmt.Sprintf(lookup, read, "once"), "for_each: {as: r, rows: "+read+"}, fail: late")
		}
		for _, step := range steps {
			p.fails("\n- {name: a, "+step+"}", "would commit by itself")
			p.expect("SELECT count(*) FROM queue", "2")
		}
		loop := "\n- {name: all, transaction: db, steps: [{name: a, for_each: {as: r, rows: " + reads[len(reads)-1] +
			"}, sql: {database: db, script: 'INSERT INTO t VALUES (${r.n})'}}, " + failsOnce + "]}"
		p.fails(loop, "step once")
		p.expect("SELECT count(*) FROM queue", "2")
		if err := p.resume(loop); err != nil {
			p.Fatal(err)
		}
		p.expect("SELECT count(*) FROM queue UNION ALL SELECT min(n) FROM t", "0; 1")
	})
}

func TestAReadMayUseSequencesAndTemporaryTables(t *testing.T) {
	t.Parallel()
	p := newProject(t, "postgres")
	p.sql(`CREATE SEQUENCE s; CREATE FUNCTION report() RETURNS SETOF int LANGUAGE plpgsql AS
		'BEGIN CREATE TEMP TABLE x ON COMMIT DROP AS SELECT 7; INSERT INTO x VALUES (8); RETURN QUERY TABLE x; END'`)
	p.run(`
- name: a
  read: {database: db, query: SELECT * FROM report()}
  lookups: {name: l, read: {database: db, query: "SELECT nextval('s') AS n"}, load: per_row}
  write: {file: out.csv, add: {n: l.n}}`)
	if got := p.content("out.csv"); got != "report,n\n7,1\n8,2\n" {
		t.Errorf("got %q", got)
	}
}

func TestDeletedRowsAreNotLeftToACache(t *testing.T) {
	t.Parallel()
	const (
		table    = "{database: db, table: t}"
		take     = "{name: take, read: " + deleting + ", write: %s}"
		together = "{name: all, transaction: db, steps: [{name: take, read: " + deleting + ", write: {cache: c}}, %s]}"
	)
	for _, c := range []struct{ step, refusal string }{
		{fmt.Sprintf(take, "{cache: c}"), "only to the cache c"},
		{fmt.Sprintf(take, "[{database: db, table: t, when: n == 1}, {cache: c, otherwise: true}]"), "only to the cache c"},
		{fmt.Sprintf(take, table+", rejects: {cache: c}"), "only to the cache c"},
		{fmt.Sprintf(together, "{name: b, warn: unused}"), "the cache c"},
		{fmt.Sprintf(together, "{name: b, read: {cache: c}, write: {cache: d}}, {name: free, release: c}"), "the cache d"},
		{fmt.Sprintf(together, "{name: b, read: {cache: c}, write: "+table+"}, {name: free, release: c}"), ""},
		{fmt.Sprintf(take, "["+table+", {cache: c}]"), ""},
		{fmt.Sprintf(take, "[{database: db, table: t, when: n == 1}, {database: db, table: t, otherwise: true}, {cache: c}]"), ""},
		{fmt.Sprintf(take, "[{cache: c, when: n == 1}, {database: db, table: t, otherwise: true}]"), "only to the cache c"},
		{fmt.Sprintf(take, "[{cache: c, when: n > 0}, {database: db, table: t, when: n > 0}]"), ""},
	} {
		p := newProject(t, "sqlite")
		p.sql(fillQueue)
		p.fails("\n- "+c.step+"\n- {name: end, fail: stopped}", map[bool]string{true: "stopped", false: c.refusal}[c.refusal == ""])
		p.expect("SELECT n FROM queue UNION ALL SELECT n FROM t ORDER BY n", "1; 2")
	}
}
