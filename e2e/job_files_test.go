package e2e

import (
	"testing"

	"tailrace/internal/fault"
)

func TestKilledJobLosesNoRowThatItsReadDeletes(t *testing.T) {
	t.Parallel()
	db := newTarget(t, sqlite)
	db.run(t, "CREATE TABLE queue (n int)")
	db.run(t, "INSERT INTO queue VALUES (1), (2)")
	p := newJob(t, db, "\n- {name: take, read: {database: db, query: DELETE FROM queue RETURNING n}, write: {file: out.csv}}")
	p.killJob(fault.FilePlaced, 1)
	check(t, db.holds("SELECT count(*) FROM queue", 2)())
	p.killJob(fault.StepCommitted, 1, "--resume")
	p.expect(0, "job", "run", "job.yaml", "--resume")
	check(t, db.holds("SELECT count(*) FROM queue", 0)())
	if got := p.read("out.csv"); got != "n\n1\n2\n" {
		t.Errorf("got %q", got)
	}
}

func TestKilledJobRewritesItsInputOnce(t *testing.T) {
	t.Parallel()
	p := newJob(t, newTarget(t, sqlite), "\n- {name: add, read: {file: in.csv}, write: [{file: in.csv, map: {n: int(n) + 1}}, {file: old.csv}]}")
	p.killJob(fault.FilePlaced, 1)
	p.killJob(fault.FilePlaced, 2, "--resume")
	p.expect(0, "job", "run", "job.yaml", "--resume")
	if got := p.read("in.csv") + p.read("old.csv"); got != "n\n2\n3\n4\nn\n1\n2\n3\n" {
		t.Errorf("got %q", got)
	}
}
