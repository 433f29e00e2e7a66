package jobs_test

import (
	"errors"
	"testing"
	"time"

	"tailrace/internal/testdb"
)

// A commit can still be on its way when its connection is lost and the next try begins.
func TestARerunWaitsForACommitThatIsOnItsWay(t *testing.T) {
	t.Parallel()
	p, db := newProject(t, "sqlite"), testdb.MariaDB.Database(t)
	p.url = db.URL()
	p.sql("CREATE TABLE t (n int, CONSTRAINT small CHECK (n < 3))")
	p.file("in.csv", "n\n1\n2\n3\n")
	const load = "\n- {name: a, read: {file: in.csv}, commit_every: 2, write: {database: db, table: t}}"
	p.fails(load, "small")

	// The commit of the first two rows is taken back, and then made again slowly.
	db.Run(t, "CREATE TABLE kept AS SELECT * FROM _tailrace_jobs; DELETE FROM _tailrace_jobs; DELETE FROM t; ALTER TABLE t DROP CONSTRAINT small")
	pool := db.Open(t)
	late, err := pool.Begin()
	if err == nil {
		_, err = late.Exec("INSERT INTO t VALUES (1), (2); INSERT INTO _tailrace_jobs SELECT * FROM kept")
	}
	if err != nil {
		t.Fatal(err)
	}
	job, ended := p.job(load), make(chan error, 1)
	go func() { ended <- p.Runner.Run(t.Context(), job) }()
	const waits = "SELECT count(*) FROM information_schema.processlist WHERE db = database() AND info RLIKE '^(UPDATE|DELETE).*_tailrace_jobs'"
	for waiting := 0; waiting == 0 && len(ended) == 0 && err == nil; time.Sleep(5 * time.Millisecond) {
		err = pool.QueryRow(waits).Scan(&waiting)
	}
	if err := errors.Join(err, late.Commit(), <-ended); err != nil {
		t.Fatal(err)
	}
	p.expect("SELECT n FROM t ORDER BY n", "1; 2; 3")
}
