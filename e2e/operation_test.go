package e2e

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"tailrace/internal/oracle"
	"tailrace/internal/rig"
	"tailrace/internal/testdb"
)

func TestSyncNeedsNoConfig(t *testing.T) {
	forEach(t, routes, func(t *testing.T, r route) {
		source, target := newShop(t, r.flavor), newTarget(t, r.target)
		p := newPipeline(t, source, r.capture, target)
		for range 2 {
			p.expect(0, "sync", "--once", "--capture", r.capture, source.url, target.url)
			check(t, p.compare(target))
			source.run(t, sell)
		}
		p.requireNoReload()
	})
}

func TestLaterSubscriberDisturbsNoOther(t *testing.T) {
	forEach(t, sourceKinds, func(t *testing.T, kind sourceKind) {
		b, first := newBank(t, newSource(t, kind.flavor), 1000), newTarget(t, postgres)
		p := newPipeline(t, b.database, kind.capture, first)
		p.once()
		// A reload would take this mark away.
		first.run(t, "INSERT INTO pgbench_tellers VALUES (0, 0, 0)")

		stopTrade := b.trade(t)
		p.subscribe(newTarget(t, duckDB))
		p.subscribe(newTarget(t, mysql))
		allSeen, stopAudits := b.auditAll(t, p.targets)
		p.start()
		p.eventually(allSeen)
		stopTrade()
		stopAudits()
		p.converge(p.targets[1:]...)
		check(t, first.holds("SELECT count(*) FROM pgbench_tellers", 11)())
		first.run(t, "DELETE FROM pgbench_tellers WHERE tid = 0")
		p.converge()
	})
}

func TestTwoPipelinesOnOneDatabase(t *testing.T) {
	forEach(t, sourceKinds, func(t *testing.T, kind sourceKind) {
		source := newShop(t, kind.flavor)
		// In SQLite the other pipeline's DDL looks like a VACUUM, after which a keyless table has to reload.
		key := map[string]string{sqlite: "PRIMARY KEY"}[source.engine]
		source.run(t, "CREATE TABLE hit (n int "+key+"); INSERT INTO hit VALUES (1)")
		const change = sell + "UPDATE hit SET n = n + 1"
		one, other := newPipeline(t, source, kind.capture, newTarget(t, sqlite)), newPipeline(t, source, kind.capture, newTarget(t, sqlite))
		one.once()
		other.once()
		one.start()
		source.run(t, change)
		one.converge()
		other.once()
		one.stop()

		one.expect(0, "teardown", "--yes")
		source.run(t, change)
		other.once()
		one.requireNoReload()
		other.requireNoReload()
	})
}

func TestSecondDaemonIsRefused(t *testing.T) {
	t.Parallel()
	source := newShop(t, testdb.Postgres)
	p := newPipeline(t, source, byLog, newTarget(t, postgres))
	p.start()
	p.converge()
	p.requireMention(p.expect(1, "run"), "another")
	p.requireMention(p.expect(1, "run", "--once"), "another")
	source.run(t, sell)
	p.converge()
	p.awaitTable("item", func(table rig.TableStatus) bool { return table.State == "live" })
	p.requireNoReload()
}

func TestSegmentsGoOnceAllHavePassed(t *testing.T) {
	t.Parallel()
	source, slow, fast := newSource(t, sqliteFile), newTarget(t, postgres), newTarget(t, sqlite)
	source.run(t, "CREATE TABLE noise (id integer PRIMARY KEY, body blob)")
	p := newPipeline(t, source, byTrigger, slow, fast)
	link := newProxy(t, slow)
	p.Subscribers[0].URL = link.url
	p.start()
	p.converge()
	first := p.segments()[0]

	link.refuse(true)
	for len(p.segments()) < 2 {
		source.run(t, "INSERT INTO noise SELECT NULL, randomblob(20000) FROM "+series(1000))
		p.converge(fast)
		if p.segments()[0] != first {
			t.Fatal("a segment went that a subscriber still needs")
		}
	}
	link.refuse(false)
	source.run(t, "DELETE FROM noise WHERE id = 1")
	p.converge()
	p.eventually(func() error {
		if _, err := os.Stat(first); !errors.Is(err, os.ErrNotExist) {
			return errors.New("the first segment is still there")
		}
		return nil
	})
	p.requireNoReload()
}

// footprints count all that a pipeline may leave in a source.
var footprints = map[string]string{
	postgres: `SELECT (SELECT count(*) FROM pg_replication_slots WHERE database = current_database())
		+ (SELECT count(*) FROM pg_publication) + (SELECT count(*) FROM pg_trigger) + (SELECT count(*) FROM pg_proc)
		+ (SELECT count(*) FROM pg_namespace WHERE nspname !~ '^pg_') + (SELECT count(*) FROM pg_class)
		+ (SELECT count(*) FROM pg_class WHERE relreplident = 'f') + (SELECT count(*) FROM pg_description)`,
	mysql: `SELECT (SELECT count(*) FROM information_schema.tables WHERE table_schema = database())
		+ (SELECT count(*) FROM information_schema.triggers WHERE trigger_schema = database())
		+ (SELECT count(*) FROM information_schema.routines WHERE routine_schema = database())`,
	sqlite: "SELECT count(*) FROM sqlite_schema WHERE name NOT GLOB 'sqlite_*'",
}

func TestNothingStaysAtTheSource(t *testing.T) {
	forEach(t, sourceKinds, func(t *testing.T, kind sourceKind) {
		source, loaded := newShop(t, kind.flavor), newTarget(t, sqlite)
		source.run(t, "CREATE TABLE hit (n int); INSERT INTO hit VALUES (1)")
		asBefore := source.holds(footprints[source.engine], source.number(t, footprints[source.engine]))
		p := newPipeline(t, source, kind.capture, newTarget(t, sqlite))

		p.expect(0, "check")
		p.expect(0, "load", source.url, loaded.url)
		check(t, p.compare(loaded))
		p.eventually(asBefore)

		p.once()
		if kind != mariaDBLog && asBefore() == nil {
			t.Fatal("the count of objects does not see what capture set up")
		}
		check(t, os.RemoveAll(p.StateDir))
		for range 2 {
			p.expect(0, "teardown", "--yes")
			check(t, asBefore())
		}
		source.run(t, sell+"UPDATE hit SET n = 2")
	})
}

func TestDuckDBIsSharedWithReaders(t *testing.T) {
	t.Parallel()
	b, target := newBank(t, newSource(t, sqliteFile), 1000), newTarget(t, duckDB)
	p := newPipeline(t, b.database, byTrigger, target)
	p.start()
	p.converge()
	stopTrade := b.trade(t)

	// Under steady writes a reader gets its turn again and again, and the daemon waits for it.
	var last int64
	for range 3 {
		p.eventually(func() error {
			reader, err := oracle.Open(target.url)
			if err != nil {
				return err
			}
			defer reader.Close()
			var rows int64
			if err := reader.QueryRow("SELECT count(*) FROM pgbench_history").Scan(&rows); err != nil || rows <= last {
				return errors.Join(err, fmt.Errorf("the history still has %d rows", last))
			}
			last = rows
			time.Sleep(time.Second)
			return nil
		})
	}
	stopTrade()
	p.converge()
}

func TestSignalsStopCleanly(t *testing.T) {
	forEach(t, sourceKinds, func(t *testing.T, kind sourceKind) {
		b := newBank(t, newSource(t, kind.flavor), 30_000)
		p := newPipeline(t, b.database, kind.capture, newTargets(t, targetEngines()...)...)
		stopTrade := b.trade(t)
		for i, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM, os.Interrupt, syscall.SIGTERM} {
			daemon := p.spawn("run")
			p.eventually(func() error {
				if daemon.Output() == "" {
					return errors.New("the daemon has said nothing")
				}
				return nil
			})
			time.Sleep(time.Duration(i*i) * 100 * time.Millisecond)
			daemon.Signal(signal)
			if code := p.awaitExit(daemon); code != 0 {
				t.Fatalf("the daemon exited with %d on %s", code, signal)
			}
		}
		stopTrade()
		p.once()
		p.requireNoReload()
	})
}

func TestReloadKeepsWhatUsersAddedToTheTarget(t *testing.T) {
	t.Parallel()
	source := newShop(t, sqliteFile)
	p := newPipeline(t, source, byTrigger, newTargets(t, targetEngines()...)...)
	p.once()
	for _, target := range p.targets {
		target.run(t, `CREATE VIEW total AS SELECT sum(stock) AS n FROM item; CREATE INDEX by_stock ON item (stock);
			DELETE FROM item WHERE id = 1; UPDATE item SET stock = 0 WHERE id = 2; INSERT INTO item VALUES (9, 9)`)
	}
	p.expect(0, "reload", "item")
	p.once()
	for _, target := range p.targets {
		check(t, target.holds("SELECT n FROM total", 60)())
		target.run(t, "DROP INDEX by_stock"+map[string]string{mysql: " ON item"}[target.engine])
	}
}

func TestVerifyFindsAndRepairsDifferences(t *testing.T) {
	forEach(t, routes, func(t *testing.T, r route) {
		b, target := newBank(t, newSource(t, r.flavor), 10_000), newTarget(t, r.target)
		b.run(t, shopTable)
		p := newPipeline(t, b.database, r.capture, target)
		p.once()
		p.expect(0, "verify")
		target.run(t, fmt.Sprintf("DELETE FROM %s WHERE id = 1; UPDATE %[1]s SET stock = 0 WHERE id = 2; INSERT INTO %[1]s VALUES (987654, 9)",
			target.name(b.database, "item")))

		stopTrade := b.trade(t)
		p.start()
		p.awaitTable("item", func(table rig.TableStatus) bool { return table.State == "live" })
		p.requireMention(p.expect(1, "verify"), "item", "987654", "stock")
		p.awaitExit(p.spawn("verify", "--repair"))
		p.expect(0, "verify")
		stopTrade()
		p.converge()
	})
}
