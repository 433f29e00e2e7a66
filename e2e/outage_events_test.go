package e2e

import (
	"flag"
	"strings"
	"sync"
	"testing"

	"tailrace/internal/rig"
	"tailrace/internal/testdb"
)

var long = flag.Bool("long", false, "add the outages and lost replies that take most of a minute")

func TestEventServersFailUnderLoad(t *testing.T) {
	scenarios := []scenario{{clickHouse, func(t *testing.T) {
		service, err := rig.StartClickHouse(t.TempDir())
		check(t, err)
		t.Cleanup(func() { service.Kill() })
		killLosesNothing(t, service, clickHouseDatabaseAt(t, service).sink())
	}}}
	if *long {
		scenarios = append(scenarios, scenario{"log", brokerOutagesLoseNothing}, scenario{"s3", func(t *testing.T) {
			service, target := newBucket(t)
			killLosesNothing(t, service, target)
		}})
	}
	forAllAtOnce(t, scenarios, func(t *testing.T, s scenario) { s.run(t) })
}

func killLosesNothing(t *testing.T, service *rig.Service, target sink) {
	b := newBank(t, newSource(t, testdb.Postgres), 1000)
	p := newEventPipeline(t, b.database, target.url)
	equal := target.equal(b.database, "pgbench_accounts", "aid", "abalance")
	p.Env = hasty
	p.start()
	p.eventually(equal)
	stopTrade := b.trade(t)
	b.awaitTrade(p)
	service.Kill()
	p.awaitError("events", "")
	check(t, service.Restart())
	b.awaitTrade(p)
	stopTrade()
	p.eventually(equal)
	p.stop()
}

func brokerOutagesLoseNothing(t *testing.T) {
	b, tables := newBank(t, newSource(t, testdb.Postgres), 1000), newClickHouse(t).sink()
	var link *proxy
	f := newSecuredFleet(newPipeline(t, b.database, byLog, newTarget(t, duckDB)), behindProxy(t, &link))
	f.Subscribe(clickHouse, tables.url)
	f.catchUp()
	stopTrade := b.trade(t)
	f.Env = hasty
	hosts := []*rig.Process{f.startHost("source"), f.startHost(duckDB, clickHouse)}
	f.awaitFlow()
	link.cut()
	for _, begin := range []func() func(){link.freeze, link.swallow} {
		f.awaitFlow()
		const failed = "trying again"
		before := []int{strings.Count(hosts[0].Output(), failed), strings.Count(hosts[1].Output(), failed)}
		end := sync.OnceFunc(begin())
		defer end()
		for i, host := range hosts {
			f.awaitLine(host, failed, before[i]+1)
		}
		end()
	}
	f.awaitFlow()
	stopTrade()
	f.converge()
	f.eventually(tables.equal(b.database, "pgbench_accounts", "aid", "abalance"))
	f.eventually(tables.equal(b.database, "pgbench_history", "aid", "delta"))
	f.stopHosts()
	f.requireNoReload()
	f.requireSilence(f.output(), "sesame", "standing by")
}
