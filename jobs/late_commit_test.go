package jobs_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"tailrace/internal/testdb"
)

// A commit can still be on its way when its connection is lost and the next try begins.
func TestARerunRepeatsNoCommitThatIsOnItsWay(t *testing.T) {
	t.Parallel()
	for flavor, engine := range map[testdb.Flavor]struct{ hold, waits string }{
		testdb.MariaDB:  {"DO 0", "information_schema.processlist WHERE db = database() AND info RLIKE '^(UPDATE|DELETE).*_tailrace_jobs'"},
		testdb.Postgres: {"LOCK t IN SHARE MODE", "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"},
	} {
		t.Run(string(flavor), func(t *testing.T) {
			t.Parallel()
			p, db := newProject(t, "sqlite"), flavor.Database(t)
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
				_, err = late.Exec("INSERT INTO t VALUES (1), (2); INSERT INTO _tailrace_jobs SELECT * FROM kept; " + engine.hold)
			}
			if err != nil {
				t.Fatal(err)
			}
			job, ended := p.job(load), make(chan error, 1)
			go func() { ended <- p.Runner.Run(t.Context(), job) }()
			for waiting := 0; waiting == 0 && len(ended) == 0 && err == nil; time.Sleep(5 * time.Millisecond) {
				err = pool.QueryRow("SELECT count(*) FROM " + engine.waits).Scan(&waiting)
			}
			if err := errors.Join(err, late.Commit()); err != nil {
				t.Fatal(err)
			}
			// PostgreSQL cannot wait for a row that is new, so there this try fails.
			if err := <-ended; flavor == testdb.Postgres && strings.Contains(fmt.Sprint(err), "run the job again") {
				p.run(load)
			} else if err != nil {
				t.Fatal(err)
			}
			p.expect("SELECT n FROM t ORDER BY n", "1; 2; 3")
		})
	}
}
