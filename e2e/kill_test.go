package e2e

import (
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"tailrace/internal/fault"
)

func TestFiftyKillsUnderLoad(t *testing.T) {
	forEach(t, sourceKinds, func(t *testing.T, kind sourceKind) {
		b := newBank(t, newSource(t, kind.flavor), pgbenchAccounts)
		p := newPipeline(t, b.database, kind.capture, newTargets(t, targetEngines()...)...)
		trade := b.trade
		if b.engine == postgres {
			trade = b.pgbench
		}
		stopTrade := trade(t)
		allSeen, stopAudits := b.auditAll(t, p.targets)

		for kill := range 50 {
			p.start()
			if kill == 20 {
				// The kills so far fell ever later in the load, and the rest are to fall in the stream.
				p.eventually(allSeen)
			}
			time.Sleep(rand.N(time.Duration(min(100+40*kill, 800)) * time.Millisecond))
			p.kill()
		}
		stopTrade()
		stopAudits()
		p.once()
		p.requireNoReload()
	})
}

// route is a source and one target.
type route struct {
	sourceKind
	target string
}

func (r route) String() string { return r.sourceKind.String() + "-" + r.target }

// routes has each source and each target at least once.
var routes = []route{
	{postgresLog, postgres}, {postgresLog, duckDB}, {postgresTrigger, sqlite},
	{mariaDBLog, mysql}, {mariaDBTrigger, duckDB}, {sqliteTrigger, postgres},
}

// crashTest has the daemon die as told while the bank is busy, and expects no harm and no reload.
func crashTest(t *testing.T, loadFirst bool, crash func(*pipeline, route)) {
	forEach(t, routes, func(t *testing.T, r route) {
		b := newBank(t, newSource(t, r.flavor), 1000)
		p := newPipeline(t, b.database, r.capture, newTarget(t, r.target))
		if loadFirst {
			p.once()
		}
		stopTrade := b.trade(t)
		allSeen, stopAudits := b.auditAll(t, p.targets)
		crash(p, r)
		p.start()
		p.eventually(allSeen)
		stopTrade()
		stopAudits()
		p.converge()
		p.stop()
		p.once()
		p.requireNoReload()
	})
}

func TestGuarantee1SourceForgetsOnlyWhatTheLogHasSynced(t *testing.T) {
	crashTest(t, true, func(p *pipeline, r route) {
		for _, nth := range []int{1, 4} {
			p.dieAt(fault.LogWritten, nth)
			p.tearLastWrite()
			p.dieAt(fault.LogSynced, nth)
		}
		if r.sourceKind != mariaDBLog { // a binlog's reader tells the server nothing
			p.dieAt(fault.SourceToldOfLog, 1)
		}
	})
}

func (p *pipeline) segments() (paths []string) {
	p.t.Helper()
	check(p.t, filepath.WalkDir(p.StateDir, func(path string, _ os.DirEntry, err error) error {
		if filepath.Ext(path) == ".log" {
			paths = append(paths, path)
		}
		return err
	}))
	if len(paths) == 0 {
		p.t.Fatal("the state directory holds no segment")
	}
	return paths
}

// tearLastWrite does to bytes that were not synced what a power cut may do, and kill -9 does not.
func (p *pipeline) tearLastWrite() {
	p.t.Helper()
	segments := p.segments()
	last := segments[len(segments)-1]
	info, err := os.Stat(last)
	check(p.t, err)
	check(p.t, os.Truncate(last, info.Size()-3))
}

func TestGuarantee2EachChangeLandsOnce(t *testing.T) {
	crashTest(t, true, func(p *pipeline, _ route) {
		for _, nth := range []int{1, 3} {
			p.dieAt(fault.RowsWritten, nth)
			p.dieAt(fault.TargetCommitted, nth)
		}
	})
}

func TestGuarantee3LoadAndStreamMeetAtAnExactCut(t *testing.T) {
	crashTest(t, false, func(p *pipeline, _ route) {
		p.dieAt(fault.PartCopied, 1)
		p.dieAt(fault.TableLoaded, 1)
		p.dieAt(fault.TableLoaded, 1)
		p.dieAt(fault.Publishing, 1)
	})
}

// A table whose rows change unseen shows whether it was copied again.
func TestKilledLoadDoesNotCopyFinishedTablesAgain(t *testing.T) {
	forEach(t, targetEngines(), func(t *testing.T, engine string) {
		source := newShop(t, mariaDBLog.flavor)
		p := newPipeline(t, source, byLog, newTarget(t, engine))
		p.dieAt(fault.TableLoaded, 1)
		source.run(t, "SET sql_log_bin = 0; UPDATE item SET stock = 0 WHERE id = 3; SET sql_log_bin = 1;"+sell)
		p.expect(0, "run", "--once")
		check(t, p.targets[0].holds("SELECT stock FROM item WHERE id = 3", 30)())
		source.run(t, "SET sql_log_bin = 0; UPDATE item SET stock = 30 WHERE id = 3")
		p.once()
	})
}

// MySQL commits each statement of DDL by itself. A reader's lock holds the daemon between two of them.
func TestKillAmidDDLAtAMySQLTarget(t *testing.T) {
	changes := map[string]string{
		"swap":   "RENAME TABLE a TO aside, b TO a, aside TO b",
		"steps":  "RENAME TABLE a TO aside; RENAME TABLE b TO a; RENAME TABLE aside TO b",
		"column": "ALTER TABLE a CHANGE x z int; ALTER TABLE b CHANGE y z int",
	}
	forEach(t, slices.Sorted(maps.Keys(changes)), func(t *testing.T, change string) {
		for _, locked := range []string{"a", "b"} {
			t.Run(locked, func(t *testing.T) {
				source, target := newSource(t, mariaDBLog.flavor), newTarget(t, mysql)
				source.run(t, `CREATE TABLE a (id int PRIMARY KEY, x int); INSERT INTO a VALUES (1, 1);
					CREATE TABLE b (id int PRIMARY KEY, y int); INSERT INTO b VALUES (2, 2)`)
				p := newPipeline(t, source, byLog, target)
				p.once()
				reader, err := target.hosted.Open(t).Begin()
				check(t, err)
				defer func() { _ = reader.Rollback() }()
				check(t, reader.QueryRow("SELECT id FROM "+locked).Scan(new(int)))

				source.run(t, changes[change])
				p.start()
				const waiting = " FROM information_schema.processlist WHERE db = database() AND state LIKE '%metadata lock'"
				p.eventually(target.holds("SELECT count(*)"+waiting, 1))
				p.kill()
				p.eventually(target.holds("SELECT count(*)"+waiting, 0))
				check(t, reader.Rollback())
				p.once()
			})
		}
	})
}
