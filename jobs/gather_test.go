package jobs_test

import (
	"fmt"
	"testing"
)

func TestDuckDBUpsertsByTheKeysCollation(t *testing.T) {
	t.Parallel()
	p := newProject(t, "duckdb")
	p.file("in.csv", "k,number\na,1\nb,2\nA,3\n")
	p.file("none.csv", "k,number\n")
	const step = "\n- {name: a, batch: %d, read: {file: %s}, write: {database: db, table: t, mode: upsert, key: k}}"
	for _, batch := range []int{1, 10} {
		p.sql("CREATE OR REPLACE TABLE t (k varchar COLLATE NOCASE, number int)")
		p.run(fmt.Sprintf(step, batch, "in.csv"))
		p.run(fmt.Sprintf(step, batch, "none.csv"))
		p.expect("SELECT lower(k), number FROM t ORDER BY number", "b 2; a 3")
	}
}

func TestSQLiteTakesRowsInTheirOrderWhereThatShows(t *testing.T) {
	t.Parallel()
	p := newProject(t, "sqlite")
	p.sql("CREATE TABLE numbered (id integer PRIMARY KEY, k text, n int); CREATE TABLE replaced (k text PRIMARY KEY ON CONFLICT REPLACE, n int)")
	p.file("in.csv", "k,n\nb,9\na,8\nb,1\n")
	p.run("\n- {name: a, batch: 1, read: {file: in.csv}, write: [{database: db, table: numbered, key: k}, {database: db, table: replaced, key: k}]}")
	p.expect("SELECT id, n FROM numbered ORDER BY id", "1 9; 2 8; 3 1")
	p.expect("SELECT k, n FROM replaced ORDER BY k", "a 8; b 1")
}
