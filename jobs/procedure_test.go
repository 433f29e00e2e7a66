package jobs_test

import (
	"fmt"
	"testing"

	"tailrace/internal/testdb"
)

const procedures = `CREATE TABLE t (n int);
	CREATE PROCEDURE plain() BEGIN INSERT INTO t VALUES (1); END;
	CREATE PROCEDURE commits() BEGIN INSERT INTO t VALUES (1); COMMIT; SELECT 1 AS n; END;
	CREATE PROCEDURE breaks() BEGIN INSERT INTO t VALUES (1); SIGNAL SQLSTATE '45000'; END;
	CREATE PROCEDURE commits_and_breaks() BEGIN CALL commits(); SIGNAL SQLSTATE '45000'; END;
	CREATE PROCEDURE undoes() BEGIN ROLLBACK; END`

func TestAProcedureThatEndsTheTransactionIsNoticed(t *testing.T) {
	t.Parallel()
	const (
		retry    = "\n- {name: a, retry: {times: 1, wait: 1ms}, "
		script   = retry + "sql: {database: db, script: '%s'}}"
		together = retry + "transaction: db, steps: [{name: b, %s}, " + failsOnce + "]}"
		insert   = "INSERT INTO t VALUES (1); "
	)
	cases := []struct{ steps, failure, rows string }{
		{fmt.Sprintf(script, "CALL commits(); CALL plain(); CALL commits()"), "", "3"},
		{fmt.Sprintf(together, "sql: {database: db, script: CALL plain(); CALL plain()}"), "", "2"},
		{fmt.Sprintf(script, "CALL breaks()"), "1644", "0"},
		{fmt.Sprintf(script, "CALL commits(); CALL breaks()"), "has committed a part", "1"},
		{fmt.Sprintf(script, "CALL commits_and_breaks()"), "has committed a part", "1"},
		{fmt.Sprintf(together, "sql: {database: db, script: CALL commits()}"), "has committed a part", "1"},
		{fmt.Sprintf(together, "read: {database: db, query: CALL commits()}"), "has committed a part", "1"},
		{"\n- {name: a, sql: {database: db, script: '" + insert + "CALL undoes()'}}", "rolled back", "0"},
		{"\n- {name: a, sql: {database: db, script: 'CALL commits(); " + insert + "CALL undoes()'}}", "rolled back", "1"},
	}
	for _, engine := range []string{"mysql", "mariadb"} {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, engine)
			p.sql(procedures)
			for _, c := range cases {
				p.run("\n- {name: reset, run: [rm, -f, once]}\n- {name: empty, sql: {database: db, script: DELETE FROM t}}")
				if c.failure == "" {
					p.run(c.steps)
				} else {
					p.fails(c.steps, c.failure)
				}
				p.expect("SELECT count(*) FROM t", c.rows)
			}
		})
	}
}

func TestAProcedureIsWatchedWithNoRightToOtherTables(t *testing.T) {
	t.Parallel()
	db, p := testdb.MariaDB.Database(t), newProject(t, "sqlite")
	p.url = db.URL()
	p.sql(procedures + "; CREATE OR REPLACE USER caller@'127.0.0.1' IDENTIFIED BY 'word'; GRANT SELECT, EXECUTE ON * TO caller@'127.0.0.1'")
	p.url = db.As("caller", "word").URL()
	const script = "\n- {name: a, retry: {times: %d, wait: 1ms}, sql: {database: db, script: '%s'}}"
	p.run(fmt.Sprintf(script, 1, "CALL commits()"))
	p.fails(fmt.Sprintf(script, 1, "CALL plain(); CALL breaks()"), "1644")
	p.fails(fmt.Sprintf(script, 1, "CALL commits_and_breaks()"), "nothing tells")
	p.fails("\n- {name: a, sql: {database: db, script: CALL plain(); CALL undoes()}}", "rolled back")
	p.expect("SELECT count(*) FROM t", "2")
}

func TestPostgreSQLLetsNoProcedureCommitAStep(t *testing.T) {
	t.Parallel()
	p := newProject(t, "postgres")
	p.sql("CREATE TABLE t (n int); CREATE PROCEDURE commits() LANGUAGE plpgsql AS 'BEGIN INSERT INTO t VALUES (1); COMMIT; END'")
	p.fails("\n- {name: a, sql: {database: db, script: CALL commits()}}", "invalid transaction termination")
	p.expect("SELECT count(*) FROM t", "0")
}
