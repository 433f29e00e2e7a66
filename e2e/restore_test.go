package e2e

import (
	"fmt"
	"strings"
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

func TestLaterApplierFencesOutTheEarlier(t *testing.T) {
	t.Parallel()
	source, target := newShop(t, testdb.Postgres), newTarget(t, postgres)
	first, second := newPipeline(t, source, byLog, target), newPipeline(t, source, byLog, target)
	first.start()
	first.converge()
	second.once()
	source.run(t, sell)
	if first.awaitExit(first.daemon) != 1 {
		t.Fatal("the earlier daemon did not fail")
	}
	first.requireMention(first.output(), "taken over")
	second.once()
}

func TestManyTablesAreReloadedWithinTheTargetsLocks(t *testing.T) {
	t.Parallel()
	var tables strings.Builder
	for i := range 400 {
		fmt.Fprintf(&tables, "CREATE TABLE t%d (id integer PRIMARY KEY, name text); INSERT INTO t%[1]d VALUES (1, 'a');", i)
	}
	source := newSource(t, sqliteFile)
	source.run(t, "BEGIN;"+tables.String()+"COMMIT")
	target := hosted(testdb.Postgres.Private(t, "max_locks_per_transaction=32", "max_connections=20", "max_wal_senders=0").Database(t))
	p := newPipeline(t, source, byTrigger, target)
	for range 2 {
		p.expect(0, "load", source.url, target.url, "--state-dir", p.StateDir)
	}
	check(t, target.holds("SELECT count(*) FROM t399", 1)())
}
