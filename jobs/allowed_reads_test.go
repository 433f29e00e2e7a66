package jobs_test

import (
	"fmt"
	"io"
	"testing"
)

func TestWordsInTextsAndCommentsChangeNothing(t *testing.T) {
	t.Parallel()
	p := newProject(t, "sqlite")
	p.sql(fillQueue)
	p.run(`
- name: a
  read:
    database: db
    query: |
      WITH q AS (SELECT n, 'update the set ' AS "delete from it" FROM queue) -- we never delete from queue
      SELECT n, 0 AS merge FROM q
  write: {cache: c}
- {name: b, read: {cache: c}, write: {database: db, table: t, map: {n: n}}}`)
	p.expect("SELECT count(*) FROM t", "2")
	for _, change := range []string{`DELETE /* all */ FROM queue`, `DELETE FROM"queue"`, `UPDATE queue SET(n) = (0)`} {
		p.fails("\n- {name: a, read: {database: db, query: 'WITH x AS (SELECT 1) "+change+" RETURNING n'}, write: {cache: c}}", "only to the cache c")
	}
	p.expect("SELECT sum(n) FROM queue", "3")
}

func TestALookupThatWritesMayStandInATransaction(t *testing.T) {
	t.Parallel()
	for engine, function := range map[string]string{
		"postgres": "CREATE FUNCTION note(v int) RETURNS int LANGUAGE sql AS 'INSERT INTO t VALUES (v) RETURNING n'",
		"mariadb":  "CREATE FUNCTION note(v int) RETURNS int DETERMINISTIC BEGIN INSERT INTO t VALUES (v); RETURN v; END",
	} {
		for load, rows := range map[string]string{"once": "1", "per_row": "2"} {
			t.Run(engine+"/"+load, func(t *testing.T) {
				t.Parallel()
				p := newProject(t, engine)
				p.sql(fillQueue + function)
				steps := fmt.Sprintf(`
- name: all
  transaction: db
  steps:
  - name: a
    read: {database: db, table: queue}
    lookups: {name: l, read: {database: db, query: SELECT note(1) AS n}, load: %s, on: {n: 1}}
    write: {file: out.csv}`, load)
				p.Stdout = io.Discard
				if err := p.Preview(t.Context(), p.job(steps), "a", 10); err != nil {
					t.Error(err)
				}
				p.expect("SELECT count(*) FROM t", "0")
				p.run(steps)
				p.expect("SELECT count(*) FROM t", rows)
			})
		}
	}
}
