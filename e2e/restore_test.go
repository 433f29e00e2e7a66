package e2e

import (
	"testing"

	"tailrace/internal/testdb"
)

func TestTableDroppedAtTheTargetComesBackWithNoWrite(t *testing.T) {
	t.Parallel()
	target := newTarget(t, postgres)
	p := newPipeline(t, newShop(t, sqliteFile), byTrigger, target)
	p.start()
	p.converge()
	target.run(t, "DROP TABLE item")
	p.converge()
}

func TestTargetRestoredUnderTheDaemonCatchesUp(t *testing.T) {
	t.Parallel()
	source, target := newShop(t, testdb.Postgres), newTarget(t, postgres)
	p := newPipeline(t, source, byLog, target)
	p.once()
	target.run(t, `CREATE SCHEMA backup; CREATE TABLE backup.item AS TABLE item;
		CREATE TABLE backup.subscribers AS TABLE _tailrace._tailrace_subscribers`)
	source.run(t, "INSERT INTO item VALUES (8, 8)")
	p.start()
	p.eventually(target.holds("SELECT count(*) FROM item", 4))
	target.run(t, `BEGIN; DELETE FROM item; INSERT INTO item TABLE backup.item; DELETE FROM _tailrace._tailrace_subscribers;
		INSERT INTO _tailrace._tailrace_subscribers TABLE backup.subscribers; DROP SCHEMA backup CASCADE; COMMIT`)
	source.run(t, "INSERT INTO item VALUES (9, 9)")
	p.converge()
	p.requireNoReload()
}
