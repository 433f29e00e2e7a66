package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tailrace/internal/fault"
	"tailrace/internal/oracle"
	"tailrace/internal/testdb"
)

// What a daemon says of a source or subscriber whose log is in Kafka.
const (
	standingBy = "standing by"
	runningIt  = "running it here"
	fencedOut  = "fenced out"
)

// scenario is a test that mostly waits.
type scenario struct {
	name string
	run  func(*testing.T)
}

func (s scenario) String() string { return s.name }

func TestScaleOut(t *testing.T) {
	scenarios := []scenario{
		{"commands", commandsWorkFromAnyHost}, {"broker-restart", brokerRestartLosesNothing}, {"worst-moments", killsAtTheWorstMoments},
		{"late-events", lateEventsAreOverwritten}, {"parquet", parquetIsExactlyOnceAcrossHosts},
		{"retention", sharedLogIsTrimmed}, {"refusals", wrongSetUpsAreRefused},
		{"s3", parquetReachesS3AcrossHosts}, {"moves", pipelineMovesAndChanges},
		{"moves-back", logMovesWithItsSlot}, {"leftovers", slotOfAnotherPipelineIsNotForgotten}, {"rivals", rivalLogsDoNotTakeTurns},
		{"readers", readersOfASharedLog}, {"clickhouse", clickHouseIsTruncatedAcrossHosts},
	}
	kinds := []sourceKind{mariaDBTrigger, sqliteTrigger}
	for _, flavor := range testdb.MySQLFlavors()[1:] {
		kinds = append(kinds, sourceKind{flavor, byLog})
	}
	for _, kind := range kinds {
		scenarios = append(scenarios, scenario{"load-" + kind.String(), func(t *testing.T) { loadMeetsTheStreamOnAnotherHost(t, kind) }})
	}
	for _, r := range []route{{postgresLog, postgres}, {mariaDBLog, mysql}, {postgresTrigger, postgres}} {
		scenarios = append(scenarios, scenario{"standbys-" + r.String(), func(t *testing.T) { standbysTakeOver(t, r) }})
	}
	forAllAtOnce(t, scenarios, func(t *testing.T, s scenario) { s.run(t) })
}

func standbysTakeOver(t *testing.T, r route) {
	b := newBank(t, newSource(t, r.flavor), 1000)
	f := newFleet(newPipeline(t, b.database, r.capture, newTarget(t, r.target)))
	stopTrade := b.trade(t)
	allSeen, stopAudits := b.auditAll(t, f.targets)
	capturer, applier := f.startHost("source"), f.startHost(r.target)
	f.eventually(allSeen)
	f.awaitStreaming()
	standby := f.startHost()
	f.awaitLine(standby, standingBy, 2)

	// Frozen, they keep their slot and their locks. The applier is in a transaction, since it waits for this one.
	db, err := oracle.Open(f.targets[0].url)
	check(t, err)
	defer db.Close()
	obstacle, err := db.Begin()
	check(t, err)
	_, err = obstacle.Exec("UPDATE " + f.targets[0].name(b.database, "pgbench_branches") + " SET bbalance = bbalance")
	check(t, err)
	b.awaitTrade(f.pipeline)
	capturer.Signal(syscall.SIGSTOP)
	applier.Signal(syscall.SIGSTOP)
	check(t, obstacle.Rollback())
	f.awaitLine(standby, runningIt, 2)
	stopTrade()
	f.converge()
	stopTrade = b.trade(t)
	capturer.Signal(syscall.SIGCONT)
	applier.Signal(syscall.SIGCONT)
	f.awaitLine(capturer, fencedOut, 1)
	f.awaitLine(applier, fencedOut, 1)

	f.killHost(standby)
	f.awaitLine(capturer, runningIt, 2)
	f.awaitLine(applier, runningIt, 2)
	stopTrade()
	f.converge()
	stopAudits()
	f.stopHosts()
	f.onNewHost().once()
	f.requireNoReload()
}

// awaitTrade waits for a hundred more transactions.
func (b bank) awaitTrade(p *pipeline) {
	var history int
	check(p.t, b.scan(`SELECT count(*) FROM pgbench_history`, &history))
	p.eventually(b.holds(fmt.Sprintf(`SELECT CASE WHEN count(*) > %d THEN 1 ELSE 0 END FROM pgbench_history`, history+100), 1))
}

func loadMeetsTheStreamOnAnotherHost(t *testing.T, kind sourceKind) {
	b := newBank(t, newSource(t, kind.flavor), 1000)
	f := newFleet(newPipeline(t, b.database, kind.capture, newTarget(t, sqlite)))
	stopTrade := b.trade(t)
	f.awaitLine(f.startHost("source"), "streaming", 1)
	f.expect(0, "run", "--once", "--only", sqlite)
	f.expect(0, "verify")
	stopTrade()
	f.onNewHost().once()
	f.stopHosts()
	f.requireNoReload()
}

func pipelineMovesAndChanges(t *testing.T) {
	source, target := newShop(t, testdb.Postgres), newTarget(t, postgres)
	p := newPipeline(t, source, byLog, target)
	p.Subscribe("mailer", "pull:")
	p.once()
	source.run(t, sell)
	f := newFleet(p)
	f.once()
	check(t, source.holds(slotCount, 1)())
	f.requireMention(f.expect(0, "tail", "--subscriber", "mailer", "--once"), `"op":"stale"`)

	f.start()
	f.awaitLine(f.daemon, "streaming", 1)
	f.subscribe(newTarget(t, sqlite))
	f.expect(0, "version") // That writes the config.
	f.daemon.Signal(syscall.SIGHUP)
	f.converge()
	f.stop()

	source.run(t, `DELETE FROM item WHERE id = 4; UPDATE item SET stock = 10 WHERE id = 1`)
	f.once()
	f.source = newSource(t, testdb.Postgres)
	f.source.run(t, otherShop)
	f.Sources[0].URL = f.source.url
	f.dropSlots(source)
	f.requireRefusalUntilAccepted(t, target)
}

func brokerRestartLosesNothing(t *testing.T) {
	b := newBank(t, newSource(t, testdb.Postgres), 1000)
	f := newSecuredFleet(newPipeline(t, b.database, byLog, newTarget(t, postgres)), kfake.DataDir(t.TempDir()))
	stopTrade := b.trade(t)
	allSeen, stopAudits := b.auditAll(t, f.targets)
	f.startHost("source")
	f.startHost(postgres)
	f.eventually(allSeen)
	f.restartBroker(func() {
		b.run(t, `UPDATE pgbench_accounts SET filler = 'while the broker was down'`)
		unsafe := currentLSN(t, b.database)
		b.awaitTrade(f.pipeline)
		check(t, b.holds(`SELECT count(*) FROM pg_replication_slots WHERE database = current_database() AND confirmed_flush_lsn < '`+unsafe+`'`, 1)())
	})
	stopTrade()
	f.converge()
	stopAudits()
	f.stopHosts()
	f.requireNoReload()
}

// Each run ends by itself, and leaves its successor the wait for its lease.
func killsAtTheWorstMoments(t *testing.T) {
	b := newBank(t, newSource(t, testdb.Postgres), 1000)
	f := newFleet(newPipeline(t, b.database, byLog, newTarget(t, postgres)))
	f.once()
	stopTrade := b.trade(t)
	_, stopAudits := b.auditAll(t, f.targets)
	for _, point := range []fault.Point{fault.LogWritten, fault.SourceToldOfLog, fault.RowsWritten} {
		f.onNewHost().dieAt(point, 3)
	}
	stopTrade()
	f.onNewHost().once()
	stopAudits()
	f.requireNoReload()
}

func commandsWorkFromAnyHost(t *testing.T) {
	source, target := newShop(t, testdb.Postgres), newTarget(t, postgres)
	source.run(t, `ALTER TABLE item ADD note text; CREATE TABLE other (id int PRIMARY KEY)`)
	// Changes and the rows of a load are larger than these topics take.
	f := newFleet(newPipeline(t, source, byLog, target))
	f.createTopic(logTopic, 1, map[string]string{"max.message.bytes": "4000", "retention.ms": "-1"})
	f.createTopic(logTopic+".calls", 9, map[string]string{"max.message.bytes": "4000"})
	f.Subscribe("mailer", "pull:")
	source.run(t, `UPDATE item SET note = `+largeText+` WHERE id = 2`)
	f.requireMention(f.expect(1, "run", "--once", "--only", postgres), "start the source first")
	f.once()
	source.run(t, `UPDATE item SET note = (SELECT string_agg(md5(g::text), '') FROM generate_series(1, 30000) g) WHERE id = 1`)
	f.requireMention(f.expect(1, "run", "--once", "--only", postgres), "no daemon is running it")
	f.onNewHost().expect(0, "run", "--once", "--only", "source")
	f.onNewHost().expect(0, "verify")

	f.startHost("source")
	f.awaitLine(f.hosts[0], "streaming", 1)
	source.run(t, sell)
	f.expect(0, "run", "--once", "--only", postgres)
	check(t, f.compare(target))
	f.requireMention(f.expect(1, "status"), "no daemon on any host", "run --only postgres")
	applier := f.startHost(postgres)
	f.awaitLine(applier, runningIt, 1)
	f.requireMention(f.expect(1, "run", "--once"), "is being run by process")
	f.requireMention(f.expect(1, "teardown", "--yes"), "is being run by process")

	target.run(t, `DELETE FROM item WHERE id = 2`)
	f.requireMention(f.expect(1, "verify", "item"), "1 missing")
	f.expect(0, "reload", "item")
	f.expect(0, "verify")
	f.requireMention(f.expect(2, "reload", "nothing"), "no table matches")

	f.requireMention(f.expect(0, "tail", "--no-follow"), `"op":"insert"`)
	f.requireMention(f.onNewHost().expect(0, "tail", "--subscriber", "mailer", "--once"), `"op":"insert"`)
	f.expect(0, "pause", postgres)
	source.run(t, `DELETE FROM item WHERE id = 4`)
	if pulled := f.onNewHost().expect(0, "tail", "--subscriber", "mailer", "--once"); strings.Contains(pulled, "insert") || !strings.Contains(pulled, "delete") {
		t.Fatalf("another host's pull gives %s", pulled)
	}
	f.stopHosts()
	f.requireMention(f.onNewHost().expect(1, "run", "--once"), "paused")
	check(t, target.holds(`SELECT count(*) FROM item WHERE id = 4`, 1)())
	f.onNewHost().expect(0, "resume", postgres)
	f.onNewHost().once()

	f.onNewHost().expect(0, "teardown", "--yes")
	check(t, source.holds(slotCount, 0)())
	source.run(t, `DELETE FROM item WHERE id = 3`)
	f.onNewHost().once()
}

// Kafka takes a stale daemon's events even after newer ones, so its successor has to notice them.
func lateEventsAreOverwritten(t *testing.T) {
	source, bus := newShop(t, testdb.Postgres), newBroker(t, kfake.NumBrokers(1), kfake.SleepOutOfOrder())
	target := bus.sink("?schemas=false&partitions=1")
	f := newFleet(newEventPipeline(t, source, target.url))
	f.startHost("source")
	stale := f.startHost("events")
	f.eventually(target.equal(source, "item", "id", "stock"))
	f.awaitStreaming()
	f.Env = hasty
	standby := f.startHost("events")
	f.awaitLine(standby, standingBy, 1)

	var delayed atomic.Bool
	arrives := make(chan struct{})
	bus.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		if delayed.CompareAndSwap(false, true) {
			stale.Signal(syscall.SIGSTOP)
			bus.SleepControl(func() {
				select {
				case <-arrives:
				case <-t.Context().Done():
				}
			})
		}
		return nil, nil, false
	})
	source.run(t, `UPDATE item SET stock = 1 WHERE id = 1`)
	f.awaitLine(standby, runningIt, 1)
	source.run(t, `UPDATE item SET stock = 2 WHERE id = 1`)
	f.eventually(target.equal(source, "item", "id", "stock"))
	close(arrives)
	f.awaitLine(standby, "took an old event late", 1)
	f.killHost(stale)
	f.eventually(target.equal(source, "item", "id", "stock"))
	f.stopHosts()
}

func parquetIsExactlyOnceAcrossHosts(t *testing.T) {
	source, dir := newShop(t, testdb.Postgres), t.TempDir()
	f := newFleet(newEventPipeline(t, source, "parquet:"+dir+"?roll_age=50ms"))
	f.expect(0, "run", "--once")
	source.run(t, sell)
	f.expect(0, "run", "--once", "--only", "source")
	f.onNewHost().dieAt(fault.EventsAcknowledged, 1)
	f.onNewHost().dieAt(fault.FilesRecorded, 1)
	f.onNewHost().expect(0, "run", "--once")
	got, err := inDuckDB(`SELECT concat_ws(':', _op, id, stock) FROM ` + parquetFiles(dir, "item") + ` ORDER BY _sequence`)
	check(t, err)
	requireText(t, strings.Join(got, " "), shopSold)
	if left, _ := filepath.Glob(dir + "/_tailrace_drafts/*/*-*"); len(left) > 0 {
		t.Fatalf("drafts are left: %s", left)
	}
}

func clickHouseIsTruncatedAcrossHosts(t *testing.T) {
	source, target := newShop(t, testdb.Postgres), newSink(t, clickHouse)
	f := newFleet(newEventPipeline(t, source, target.url))
	for _, statements := range []string{"SELECT 1", "TRUNCATE item; INSERT INTO item VALUES (2, 0)", sell} {
		source.run(t, statements)
		f.onNewHost().catchUp()
		check(t, target.equal(source, "item", "id", "stock")())
	}
	f.requireNoReload()
}

func parquetReachesS3AcrossHosts(t *testing.T) {
	source, target, dir := newShop(t, testdb.Postgres), newS3Server(t).lake(t, "shop"), t.TempDir()
	f := newFleet(newEventPipeline(t, source, target.url))
	f.expect(0, "run", "--once")
	source.run(t, sell)
	f.onNewHost().dieAt(fault.FilesRecorded, 1)
	f.onNewHost().dieAt(fault.FilePlaced, 1)
	target.take(dir)
	f.onNewHost().expect(0, "run", "--once")
	target.requireTaken(t, dir, shopSold)
}

func sharedLogIsTrimmed(t *testing.T) {
	source := newShop(t, testdb.Postgres)
	source.run(t, `CREATE TABLE bulk (id int PRIMARY KEY, content bytea)`)
	f := newFleet(newPipeline(t, source, byLog, newTarget(t, postgres)))
	f.Subscribe("mailer", "pull:")
	f.Subscribers[1].Tables, f.Sources[0].More["max_log_size"] = "[item]", "4MB"
	f.once()
	f.startHost("source")
	source.run(t, sell)
	fill(t, source, 12)
	f.eventually(func() error {
		if status, _ := f.Run("status"); !strings.Contains(status.Output(), "until subscriber mailer catches up") {
			return fmt.Errorf("status says %s", status.Output())
		}
		return nil
	})
	if pulled := f.expect(0, "tail", "--subscriber", "mailer", "--once"); !strings.Contains(pulled, `"op":"insert"`) || strings.Contains(pulled, "stale") {
		t.Fatalf("the consumer that held the log gets %s", pulled)
	}

	// The mirror, which no daemon runs, falls off.
	fill(t, source, 2)
	f.eventually(func() error {
		if f.broker.PartitionInfo(logTopic, 0).LogStartOffset == 0 {
			return fmt.Errorf("nothing was deleted from %s", logTopic)
		}
		return nil
	})
	applier := f.startHost(postgres)
	f.converge()
	f.requireMention(applier.Output(), "the log does not hold")
	f.stopHosts()
}

func wrongSetUpsAreRefused(t *testing.T) {
	source := newShop(t, testdb.Postgres)
	source.run(t, `ALTER TABLE item ADD secret text DEFAULT 'open sesame'`)
	p := newPipeline(t, source, byLog, newTarget(t, postgres))
	p.requireMention(p.expect(2, "run", "--only", "source"), "local disk")
	p.requireMention(p.expect(2, "run", "--only", "sorce"), "sorce")
	f := newFleet(p, kfake.SeedTopics(1, "expiring"), kfake.SeedTopics(2, "split"))
	right := f.Sources[0].More["log"]
	for topic, refusal := range map[string]struct {
		code  int
		words string
	}{"": {2, "name a topic"}, "expiring": {1, "retention.ms"}, "split": {1, "2 partitions"}, "log?tsl=true": {2, "tsl"}} {
		f.Sources[0].More["log"] = strings.Replace(right, logTopic, topic, 1)
		f.requireMention(f.expect(refusal.code, "run"), refusal.words)
	}
	check(t, source.holds(slotCount, 0)())

	// What the source excludes stays on its host, and rules that it has not checked are not run.
	f.Sources[0].More["log"], f.Sources[0].Tables = right, "[{name: item, exclude: [secret]}]"
	f.awaitLine(f.startHost("source"), "streaming", 1)
	f.expect(0, "run", "--once", "--only", postgres)
	relayed, err := f.broker.kcat("-C", "-t", logTopic+".calls", "-e", "-q", "-X", "fetch.wait.max.ms=10")
	if check(t, err); !strings.Contains(string(relayed), "estimated_rows") || strings.Contains(string(relayed), "sesame") {
		t.Fatalf("the load passed through Kafka as %q", relayed)
	}
	f.Subscribers[0].Tables = "[{name: item, exclude: [stok]}]"
	f.requireMention(f.expect(2, "run", "--once", "--only", postgres), "other tables or rules")
	f.stopHosts()
}
