package e2e

import (
	"errors"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"tailrace/internal/testdb"
)

func TestLostConnectionsAreRetried(t *testing.T) {
	forEach(t, serverKinds, func(t *testing.T, kind sourceKind) {
		b := newBank(t, newSource(t, kind.flavor), 10_000)
		p := newPipeline(t, b.database, kind.capture, newTargets(t, postgres, mysql)...)
		links := p.throughProxies()
		stopTrade := b.trade(t)
		allSeen, stopAudits := b.auditAll(t, p.targets)
		p.start()
		for cut := range 24 {
			if cut == 9 {
				p.eventually(allSeen)
			}
			time.Sleep(rand.N(300 * time.Millisecond))
			links[cut%len(links)].cut()
		}
		stopTrade()
		p.converge()
		stopAudits()
		p.requireNoReload()
	})
}

func TestServersFreezeAndRestartUnderLoad(t *testing.T) {
	forAllAtOnce(t, []testdb.Flavor{testdb.Postgres, testdb.MariaDB}, func(t *testing.T, flavor testdb.Flavor) {
		// The server is a source alone, both ends, and a target alone.
		server := flavor.Private(t)
		pipelines := []*pipeline{
			newPipeline(t, hosted(server.Database(t)), byLog, newTarget(t, sqlite)),
			newPipeline(t, hosted(server.Database(t)), byTrigger, hosted(server.Database(t))),
			newPipeline(t, newSource(t, testdb.Postgres), byLog, hosted(server.Database(t))),
		}
		var stops []func()
		for _, p := range pipelines {
			stops = append(stops, newBank(t, p.source, 1000).tradeThroughRestarts(t))
			p.Env = hasty
			p.start()
		}
		flowing := func() {
			for _, p := range pipelines {
				p.awaitFlow()
			}
		}
		flowing()
		thaw := server.Freeze(t)
		pipelines[0].awaitError("source", "")
		pipelines[1].awaitError("source", "")
		pipelines[2].awaitError(engineOf(flavor), "")
		thaw()
		for _, end := range []func(){server.Stop, server.Crash} {
			flowing()
			end()
			check(t, server.Start())
		}
		flowing()
		for i, p := range pipelines {
			stops[i]()
			p.converge()
			p.requireMention(p.output(), silent)
			p.requireNoReload()
		}
	})
}

func TestLostSlotIsNeverStreamedOver(t *testing.T) {
	mishaps := map[string]string{"dropped": "pg_drop_replication_slot(slot_name)", "advanced": "pg_replication_slot_advance(slot_name, pg_current_wal_lsn())"}
	forEach(t, []string{"dropped", "advanced"}, func(t *testing.T, mishap string) {
		source := newShop(t, testdb.Postgres)
		p := newPipeline(t, source, byLog, newTargets(t, postgres, duckDB)...)
		p.once()
		source.run(t, "DELETE FROM item WHERE id = 2")
		const slots = " FROM pg_replication_slots WHERE database = current_database()"
		p.eventually(source.holds("SELECT count(*)"+slots+" AND NOT active", 1))
		source.run(t, "SELECT "+mishaps[mishap]+slots+";"+sell)
		p.once()
		p.requireMention(p.output(), "slot")
	})
}

func TestPurgedBinlogIsNeverStreamedOver(t *testing.T) {
	t.Parallel()
	source := hosted(testdb.MariaDB.Private(t).Database(t))
	source.run(t, shopTable)
	p := newPipeline(t, source, byLog, newTarget(t, sqlite))
	p.once()
	source.run(t, "DELETE FROM item WHERE id = 2; FLUSH BINARY LOGS;"+sell)
	// A file is kept until its transactions are durable and its last reader has gone.
	p.eventually(func() error {
		source.run(t, "FLUSH BINARY LOGS; PURGE BINARY LOGS TO 'binlog.000002'")
		if source.script("SHOW BINLOG EVENTS IN 'binlog.000001'") == nil {
			return errors.New("the first binlog is still there")
		}
		return nil
	})
	p.once()
}

func TestLostOrDamagedStateHealsByReload(t *testing.T) {
	forEach(t, routes, func(t *testing.T, r route) {
		source := newShop(t, r.flavor)
		p := newPipeline(t, source, r.capture, newTarget(t, r.target))
		p.once()
		source.run(t, "DELETE FROM item WHERE id = 2")
		check(t, os.RemoveAll(p.StateDir))
		p.once()

		source.run(t, sell)
		p.once()
		source.run(t, "DELETE FROM item WHERE id = 3")
		check(t, os.Truncate(p.segments()[0], 30))
		p.once()
	})
}

func TestDroppedTargetTableIsLoadedAgain(t *testing.T) {
	t.Parallel()
	source := newShop(t, sqliteFile)
	p := newPipeline(t, source, byTrigger, newTargets(t, targetEngines()...)...)
	p.once()
	for _, change := range []string{sell, "SELECT 1"} {
		for _, target := range p.targets {
			target.run(t, "DROP TABLE item")
		}
		source.run(t, change)
		p.once()
	}
}
