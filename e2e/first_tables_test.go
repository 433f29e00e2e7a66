package e2e

import "testing"

// A first run that ends early leaves a log with a place in the binlog and no table. The
// next then learns of a later table from the binlog before it learns of the others.
func TestIgnoringNewTablesKeepsThoseThatTheLogLearnsLate(t *testing.T) {
	t.Parallel()
	source, target := newSource(t, mariaDBLog.flavor), newTarget(t, sqlite)
	p := newPipeline(t, source, byLog, target)
	p.Sources[0].More = map[string]string{"new_tables": "ignore"}
	p.catchUp()
	source.run(t, `SET sql_log_bin = 0; CREATE TABLE old (id int); INSERT INTO old VALUES (1); SET sql_log_bin = 1;
		CREATE TABLE later (id int); INSERT INTO later SELECT seq FROM seq_1_to_20000; ALTER TABLE later ADD v int`)
	p.catchUp()
	check(t, target.holds("SELECT count(*) FROM old", 1)())
}
