package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"tailrace/internal/fault"
	"tailrace/internal/oracle"
	"tailrace/internal/rig"
	"tailrace/internal/testdb"
)

func TestGuarantee4NothingIsSkippedSilently(t *testing.T) {
	unseenChanges := map[sourceKind]string{
		postgresLog:     "ALTER TABLE item ALTER stock TYPE int USING stock * 100",
		postgresTrigger: "ALTER TABLE item DISABLE TRIGGER USER; DELETE FROM item WHERE id = 2",
		mariaDBLog:      "SET binlog_format = STATEMENT; UPDATE item SET stock = stock * 100",
		mariaDBTrigger:  "TRUNCATE item; INSERT INTO item VALUES (1, 5)",
		sqliteTrigger:   "DROP TABLE item; CREATE TABLE item (id integer PRIMARY KEY, stock int); INSERT INTO item VALUES (1, 5)",
	}
	forEach(t, routes, func(t *testing.T, r route) {
		source := newShop(t, r.flavor)
		p := newPipeline(t, source, r.capture, newTarget(t, r.target))
		p.once()
		source.run(t, unseenChanges[r.sourceKind])
		p.dieAt(fault.LogSynced, 1)
		p.dieAt(fault.TableLoaded, 1)
		source.run(t, sell)
		p.once()
		p.requireMention(strings.Join(staleLine.FindAllString(p.output(), -1), "\n"), "item")
	})
}

func TestGuarantee4StoppedTableBlocksNoOther(t *testing.T) {
	t.Parallel()
	source := newShop(t, testdb.MariaDB)
	source.run(t, "CREATE TABLE word (k varchar(9) COLLATE utf8mb4_bin PRIMARY KEY); INSERT INTO word VALUES ('a')")
	p := newPipeline(t, source, byLog, newTarget(t, postgres))
	p.start()
	p.converge()

	source.run(t, `INSERT INTO word VALUES ('no\0room');`+sell)
	stopped := func(table rig.TableStatus) bool { return table.State == "stopped" && table.Reason != "" }
	p.options[postgres] = oracle.Options{Tables: []string{"item"}}
	p.awaitTable("word", stopped)
	p.converge()

	p.kill()
	source.run(t, sell)
	p.expect(1, "run", "--once")
	check(t, p.compare(p.targets...))
}

func TestGuarantee5RejectsCommitWithTheirRows(t *testing.T) {
	forEach(t, []string{postgres, duckDB}, func(t *testing.T, engine string) {
		const insert = "SET sql_mode = ''; INSERT INTO visit VALUES (%d, '0000-00-00')"
		source, target := newSource(t, testdb.MariaDB), newTarget(t, engine)
		source.run(t, "CREATE TABLE visit (id int PRIMARY KEY, day date);"+fmt.Sprintf(insert, 1))
		p := newPipeline(t, source, byLog, target)
		p.options[engine] = oracle.Options{MayReject: []string{"visit.day"}}
		p.dieAt(fault.PartCopied, 1)
		p.once()
		source.run(t, fmt.Sprintf(insert, 2))
		p.dieAt(fault.RowsWritten, 1)

		p.start()
		p.awaitTable("visit", func(table rig.TableStatus) bool { return table.Rejects > 0 })
		p.converge()
		p.stop()
		p.requireMention(p.output(), "reject")
		check(t, target.holds("SELECT count(*) FROM _tailrace._tailrace_rejects", 2)())
	})
}

// A lock that Tailrace waits for holds up every statement that comes after it.
func TestGuarantee6SetUpGivesWayToTheApplication(t *testing.T) {
	forEach(t, serverKinds, func(t *testing.T, kind sourceKind) {
		source := newSource(t, kind.flavor)
		source.run(t, "CREATE TABLE hit (n int); INSERT INTO hit VALUES (1)")
		pool := source.hosted.Open(t)
		long, err := pool.Begin()
		check(t, err)
		defer func() { _ = long.Rollback() }()
		check(t, long.QueryRow("SELECT n FROM hit").Scan(new(int)))

		p := newPipeline(t, source, kind.capture, newTarget(t, sqlite))
		p.start()
		for end := time.Now().Add(3 * time.Second); time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			_, err := pool.ExecContext(ctx, "UPDATE hit SET n = n + 1")
			cancel()
			check(t, err)
		}
		check(t, long.Commit())
		p.converge()
	})
}

// awaitRelease waits until the source keeps nothing for Tailrace that was written up to now.
func (p *pipeline) awaitRelease() {
	p.t.Helper()
	var now string
	check(p.t, p.source.scan("SELECT pg_current_wal_lsn()::text", &now))
	p.eventually(p.source.holds(fmt.Sprintf(
		"SELECT count(*) FROM pg_replication_slots WHERE database = current_database() AND NOT temporary AND confirmed_flush_lsn >= '%s'", now), 1))
}

func TestGuarantee6IdleDatabaseRetainsNoWAL(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, newShop(t, testdb.Postgres), byLog, newTarget(t, sqlite))
	p.start()
	p.converge()
	newShop(t, testdb.Postgres).run(t, "INSERT INTO item SELECT n + 10, n FROM "+series(10_000))
	p.awaitRelease()
}

func TestGuarantee6DeadTargetHoldsNothingBack(t *testing.T) {
	t.Parallel()
	source, dead, alive := newShop(t, testdb.Postgres), newTarget(t, mysql), newTarget(t, sqlite)
	p := newPipeline(t, source, byLog, dead, alive)
	link := newProxy(t, dead)
	p.Subscribers[0].URL = link.url
	p.start()
	p.converge()

	link.refuse(true)
	source.run(t, sell)
	p.awaitRelease()
	p.converge(alive)
	p.awaitError(mysql, "")

	// The source has forgotten the change, so only the log has it.
	p.kill()
	link.refuse(false)
	p.once()
	p.requireNoReload()
}

func TestGuarantee7ForeignTableIsUntouched(t *testing.T) {
	forEach(t, targetEngines(), func(t *testing.T, engine string) {
		source, target := newShop(t, sqliteFile), newTarget(t, engine)
		target.run(t, "CREATE TABLE item (id bigint PRIMARY KEY, stock bigint); INSERT INTO item VALUES (1, 700), (9, 77)")
		p := newPipeline(t, source, byTrigger, target)
		for _, command := range []string{"sync --once", "load", "sync --once"} {
			output := p.expect(1, append(strings.Fields(command), source.url, target.url)...)
			p.requireMention(output, "item", "adopt")
			check(t, target.holds("SELECT sum(stock) FROM item", 777)())
		}
		p.expect(0, "sync", "--once", "--adopt", source.url, target.url)
		check(t, p.compare(target))
	})
}

func TestGuarantee8MemoryIsBounded(t *testing.T) {
	const (
		rows, rowBytes = 150_000, 1900
		limit          = 200e6 // the goal for any size, and well under what the rows take
	)
	forEach(t, sourceKinds, func(t *testing.T, kind sourceKind) {
		source := newSource(t, kind.flavor)
		source.run(t, "CREATE TABLE page (id integer PRIMARY KEY, body text)")
		p := newPipeline(t, source, kind.capture, newTarget(t, postgres))
		p.once()
		source.run(t, fmt.Sprintf("INSERT INTO page SELECT n, '%s' FROM %s", strings.Repeat("x", rowBytes), series(rows)))
		p.subscribe(newTarget(t, sqlite)) // one target takes a transaction and the other a load
		p.once()
		if peak := p.processes[1].PeakRSS(); peak > limit {
			t.Errorf("the daemon held %d MB for %d MB of rows", peak>>20, rows*rowBytes>>20)
		}
		p.requireNoReload()
	})
}
