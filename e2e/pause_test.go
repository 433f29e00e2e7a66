package e2e

import (
	"testing"

	"tailrace/internal/rig"
	"tailrace/internal/testdb"
)

func TestPauseKeepsEveryChange(t *testing.T) {
	t.Parallel()
	source, log, mirror := newShop(t, testdb.Postgres), newTarget(t, postgres), newTarget(t, sqlite)
	p := newPipeline(t, source, byLog, log, mirror)
	p.Subscribers[0].More = map[string]string{"mode": "changelog"}
	const logged = "SELECT count(*) FROM item"
	p.start()
	p.converge(mirror)
	p.eventually(log.holds(logged, 3))

	p.requireMention(p.expect(2, "pause", "item"), "would miss", "postgres")
	p.requireMention(p.expect(2, "pause", "postgers"), "no source, subscriber or table")
	p.expect(0, "pause", "postgres")
	source.run(t, sell)
	p.converge(mirror)
	p.awaitStates("postgres:paused source:streaming sqlite:streaming")
	p.requireMention(p.expect(1, "verify"), "postgres is paused")
	p.expect(0, "verify", "--subscriber", "sqlite")

	p.kill()
	source.run(t, sell)
	p.requireMention(p.expect(1, "run", "--once"), "subscriber postgres is paused", "tailrace resume postgres")
	check(t, p.compare(mirror))
	p.requireMention(p.expect(0, "status"), "postgres of source: paused", "tailrace resume postgres")
	p.start()
	p.awaitStates("postgres:paused source:streaming sqlite:streaming")
	check(t, log.holds(logged, 3)())
	p.expect(0, "resume", "postgres")
	p.eventually(log.holds(logged, 7))

	p.expect(0, "pause", "source")
	source.run(t, sell)
	p.awaitStates("postgres:paused source:paused sqlite:paused")
	p.eventually(source.holds("SELECT count(*) FROM pg_replication_slots WHERE active AND database = current_database()", 0))
	p.requireMention(p.expect(2, "resume", "sqlite"), "tailrace resume source")
	p.expect(0, "resume", "source")
	p.converge(mirror)
	p.stop()

	p.expect(0, "pause", "source")
	source.run(t, sell)
	p.requireMention(p.expect(1, "run", "--once"), "source is paused")
	check(t, mirror.holds("SELECT count(*) FROM item", 6)())
	p.expect(0, "resume", "source")
	p.expect(0, "run", "--once")
	check(t, log.holds(logged, 11)())
	p.requireNoReload()
}

func TestPausedTableIsLoadedAgain(t *testing.T) {
	t.Parallel()
	source, paused, other := newShop(t, sqliteFile), newTarget(t, sqlite), newTarget(t, postgres)
	source.run(t, "CREATE TABLE hit (n integer PRIMARY KEY)")
	p := newPipeline(t, source, byTrigger, paused, other)
	p.start()
	p.converge()
	p.awaitStates("postgres:streaming source:streaming sqlite:streaming")
	p.expect(0, "pause", "item", "--subscriber", "sqlite")
	source.run(t, sell+"INSERT INTO hit VALUES (1)")
	p.converge(other)
	p.eventually(paused.holds("SELECT count(*) FROM hit", 1))
	p.awaitTable("item", func(table rig.TableStatus) bool { return table.State == "paused" })
	p.stop()

	p.requireMention(p.expect(1, "run", "--once"), "table item of subscriber sqlite is paused")
	check(t, paused.holds("SELECT count(*) FROM item", 3)())
	p.expect(0, "resume", "item")
	p.expect(2, "resume", "item")
	p.once()
}

func TestStatusGivesTheCommandThatRevives(t *testing.T) {
	t.Parallel()
	source, target := newShop(t, sqliteFile), newTarget(t, sqlite)
	target.run(t, "CREATE TABLE item (id int); INSERT INTO item VALUES (7)")
	p := newPipeline(t, source, byTrigger, target, newTarget(t, postgres))
	p.start()
	p.awaitTable("item", func(table rig.TableStatus) bool { return table.State == "stopped" })
	p.requireMention(p.expect(1, "status"), "tailrace reload --subscriber sqlite item")
	p.expect(1, "status", "--json")
	target.run(t, "DROP TABLE item")
	p.expect(0, "reload", "--subscriber", "sqlite", "item")
	p.converge()
	p.awaitTable("item", func(table rig.TableStatus) bool { return table.State == "live" })
	p.expect(0, "status")

	// This is what a second applier does.
	p.targets[1].run(t, "UPDATE _tailrace._tailrace_subscribers SET owner = 'another'")
	source.run(t, sell)
	p.awaitStates("postgres:stopped source:streaming sqlite:streaming")
	p.requireMention(p.expect(1, "status"), "tailrace resume postgres")
	p.expect(0, "resume", "postgres")
	p.converge()
}
