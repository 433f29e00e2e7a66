package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tailrace/internal/rig"
	"tailrace/internal/testdb"
)

// slotCount leaves out temporary slots, which can outlive the process that made them for a moment.
const slotCount = `SELECT count(*) FROM pg_replication_slots WHERE database = current_database() AND NOT temporary`

func logMovesWithItsSlot(t *testing.T) {
	source := newShop(t, testdb.Postgres)
	f := newFleet(newPipeline(t, source, byLog, newTarget(t, postgres)))
	f.Subscribe("mailer", "pull:")
	bus, first := f.broker.sink("?schemas=false"), f.Sources[0].More["log"]
	f.Subscribe("bus", bus.url)
	f.Subscribers[2].More = map[string]string{"snapshot": "never"}
	f.awaitLine(f.startHost(), "starting without a load", 1)
	// This host only ever stands by.
	f.start()
	f.eventually(func() error {
		_, err := os.Stat(filepath.Join(f.StateDir, "sources", "source", "pipeline.json"))
		return err
	})
	f.stop()
	f.stopHosts()
	for _, more := range []map[string]string{nil, {"log": first + "-2"}, nil, {"log": first}} {
		source.run(t, `UPDATE item SET stock = stock + 1`)
		f.Sources[0].More = more
		f.once()
		check(t, errors.Join(source.holds(slotCount, 1)(), bus.equal(source, "item", "id", "stock")()))
		f.requireMention(f.expect(0, "tail", "--subscriber", "mailer", "--once"), `"op":"stale"`)
	}
}

func slotOfAnotherPipelineIsNotForgotten(t *testing.T) {
	source := newShop(t, testdb.Postgres)
	p := newPipeline(t, source, byLog, newTarget(t, postgres))
	p.once()
	dir, state, f := p.Dir, p.StateDir, newFleet(p)
	shared := f.Sources[0].More
	f.awaitLine(f.startHost("source"), "streaming", 1)
	f.Dir, f.StateDir = dir, state
	f.requireMention(f.expect(2, "run"), "replication slot", "tailrace teardown")
	f.Sources[0].More = nil
	f.expect(0, "teardown", "--yes")
	check(t, source.holds(slotCount, 1)())
	f.Sources[0].More = shared
	source.run(t, sell)
	f.once()
	f.stopHosts()
}

func rivalLogsDoNotTakeTurns(t *testing.T) {
	source := newShop(t, testdb.Postgres)
	f := newFleet(newPipeline(t, source, byLog, newTarget(t, postgres)))
	f.startHost()
	f.converge()
	f.Sources[0].More["log"] += "-rival"
	f.startHost()
	hasStopped := func(host *rig.Process) bool { return strings.Contains(host.Output(), "ERROR stopped") }
	f.eventually(func() error {
		if source.run(t, `UPDATE item SET stock = stock + 1`); !slices.ContainsFunc(f.hosts, hasStopped) {
			return errors.New("neither has given way")
		}
		return nil
	})
	f.converge()
	f.stopHosts()
}

func readersOfASharedLog(t *testing.T) {
	source := newShop(t, testdb.Postgres)
	f := newFleet(newPipeline(t, source, byLog, newTarget(t, postgres)))
	f.Subscribe("batch", "pull:")
	f.requireMention(f.expect(0, "check"), "item")
	if f.broker.PartitionInfo(logTopic, 0) != nil {
		t.Fatal("check has created the topic")
	}
	f.createTopic("expiring", 1, map[string]string{"retention.ms": "1000"})
	right := f.Sources[0].More["log"]
	f.Sources[0].More["log"] = strings.Replace(right, logTopic, "expiring", 1)
	f.requireMention(f.expect(1, "check"), "retention.ms")
	f.Sources[0].More["log"] = right

	f.startHost()
	f.converge()
	f.expect(0, "check")
	tail := f.spawn("tail")
	f.onNewHost()
	// It starts at the head, whenever it gets there.
	f.eventually(func() error {
		if source.run(t, `UPDATE item SET stock = stock + 1 WHERE id = 1`); !strings.Contains(tail.Stdout(), `"op":"update"`) {
			return fmt.Errorf("tail prints %s", tail.Output())
		}
		return nil
	})
	source.run(t, `DELETE FROM item WHERE id = 2`)
	f.awaitLine(tail, `"op":"delete"`, 1)
	if tail.Signal(os.Interrupt); f.awaitExit(tail) != 0 {
		t.Fatalf("tail ends with %s", tail.Output())
	}

	check(t, os.WriteFile(filepath.Join(f.Dir, "job.yaml"), []byte(`steps: [{name: a, read: {changes: {subscriber: batch, table: item}}}]`), 0o600))
	f.requireMention(f.expect(2, "job", "run", "job.yaml"), "whose log is in Kafka")
	f.stopHosts()
}
