package e2e

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/twmb/franz-go/pkg/kfake"

	"tailrace/internal/rig"
	"tailrace/internal/tdstest/sourcemodel"
	"tailrace/internal/testdb"
)

// hasty has the daemon give up on a silent server after five seconds.
var hasty = []string{"TAILRACE_HASTE=1"}

const silent = "does not answer"

// hole is a pipeline with one server, and the words at each of which a connection to that is swallowed.
type hole struct {
	route
	words []string
}

func (h hole) String() string { return h.route.String() + "-" + h.words[0] }

// Nothing else fails here, so each connection has to notice by itself, and to free what its session holds.
func TestEachConnectionNoticesABlackHole(t *testing.T) {
	holes := []hole{
		{route{postgresLog, sqlite}, []string{"pg_create_logical_replication_slot", "START_REPLICATION"}},
		{route{postgresLog, sqlite}, []string{"CREATE_REPLICATION_SLOT", "TO STDOUT"}},
		{route{postgresTrigger, sqlite}, []string{"TO STDOUT", "DELETE FROM"}},
		{route{mariaDBLog, sqlite}, []string{"CONSISTENT SNAPSHOT", "@master_heartbeat_period"}},
		{route{mariaDBTrigger, sqlite}, []string{"CONSISTENT SNAPSHOT", "DELETE "}},
		{route{sqliteTrigger, postgres}, []string{"FROM STDIN", "RENAME TO", "unnest("}},
		{route{sqliteTrigger, mysql}, []string{"LOAD DATA", "STRAIGHT_JOIN"}},
	}
	forAllAtOnce(t, holes, func(t *testing.T, h hole) {
		b := newBank(t, newSource(t, h.flavor), 1000)
		p := newPipeline(t, b.database, h.capture, newTarget(t, h.target))
		sprung := p.throughProxies()[0].trap(h.words...)
		stopTrade := b.trade(t)
		p.Env = hasty
		p.start()
		p.eventually(sprung)
		p.awaitFlow()
		stopTrade()
		p.converge()
		p.requireMention(p.output(), silent)
		p.requireNoReload()
	})
}

func TestBlackHoleAtBothEnds(t *testing.T) {
	const toSource, toTarget = 0, 1
	routes := []route{{postgresLog, mysql}, {postgresTrigger, postgres}, {mariaDBLog, postgres}, {mariaDBTrigger, mysql}}
	forAllAtOnce(t, routes, func(t *testing.T, r route) {
		b := newBank(t, newSource(t, r.flavor), 1000)
		p := newPipeline(t, b.database, r.capture, newTarget(t, r.target))
		links := p.throughProxies()
		stopTrade := b.trade(t)
		p.Env = hasty
		p.start()
		p.awaitFlow()
		mendTarget := links[toTarget].swallow()
		p.awaitError(r.target, "")
		mendSource := links[toSource].swallow()
		p.awaitError("source", "")
		mendSource()
		mendTarget()
		p.awaitFlow()
		stopTrade()
		p.converge()
		p.requireNoReload()
		p.stopInABlackHole("UPDATE pgbench_accounts SET filler = 'late'", links[toTarget], links[toSource])
	})
}

// stopInABlackHole starts the daemon with its real timeouts, and expects Ctrl-C to end it before any of them would.
func (p *pipeline) stopInABlackHole(change string, links ...*proxy) {
	p.t.Helper()
	p.stop()
	p.Env = nil
	p.start()
	p.eventually(func() error {
		if status, err := p.Status(); err != nil || !status.Running || len(status.Sources) == 0 || status.Sources[0].State != "streaming" {
			return fmt.Errorf("the daemon is not streaming: %w", err)
		}
		return nil
	})
	for _, link := range links {
		link.swallow()
		p.source.run(p.t, change)
		time.Sleep(300 * time.Millisecond) // If the change is not under way by then, the test is only easier.
	}
	p.daemon.Signal(os.Interrupt)
	const shortestTimeout = 30 * time.Second
	select {
	case <-p.daemon.Done():
	case <-time.After(shortestTimeout):
		p.dumpGoroutines(p.daemon)
	}
	if code := p.daemon.ExitCode(); code != 0 {
		p.t.Fatalf("the daemon exited with %d after Ctrl-C, want 0", code)
	}
}

func TestLongStatementIsNoBlackHole(t *testing.T) {
	forAllAtOnce(t, []route{{postgresLog, postgres}, {mariaDBLog, mysql}}, func(t *testing.T, r route) {
		source, target := newShop(t, r.flavor), newTarget(t, r.target)
		p := newPipeline(t, source, r.capture, target)
		p.once()
		target.run(t, map[string]string{
			postgres: `CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(8); RETURN new; END';
				CREATE TRIGGER slow BEFORE INSERT ON item FOR EACH ROW EXECUTE FUNCTION slow(); ALTER TABLE item ENABLE ALWAYS TRIGGER slow`,
			mysql: `CREATE TRIGGER slow BEFORE INSERT ON item FOR EACH ROW SET @slept = sleep(8)`,
		}[r.target])
		source.run(t, sell)
		p.Env = hasty
		p.start()
		p.converge() // Were the statement given up, it would never end.
	})
}

// advertised is a broker's listener that gives a proxy's address as its own.
type advertised struct {
	net.Listener
	link *proxy
}

func (a advertised) Addr() net.Addr { return a.link.Addr() }

// behindProxy is for a cluster of one broker.
func behindProxy(t *testing.T, link **proxy) kfake.Opt {
	return kfake.ListenFn(func(network, address string) (net.Listener, error) {
		listener, err := net.Listen(network, address)
		if err != nil {
			return nil, err
		}
		*link = newProxyTo(t, listener.Addr().String(), "")
		return advertised{listener, *link}, nil
	})
}

func newSinkBehindProxy(t *testing.T, engine string) (target sink, link *proxy) {
	switch engine {
	case kafka:
		b := newBroker(t, kfake.NumBrokers(1), behindProxy(t, &link))
		return b.sink("?schemas=false"), link
	case clickHouse:
		c := newClickHouse(t)
		target = c.sink()
		link = newProxyTo(t, c.Address, target.url)
	default:
		var service *rig.Service
		service, target = newBucket(t)
		link = newProxyTo(t, service.Address, target.url)
	}
	target.url = link.url
	return target, link
}

func newBucket(t *testing.T) (*rig.Service, sink) {
	var client *minio.Client
	service, err := rig.StartS3(t.TempDir(), func(s *rig.Service) (err error) {
		if client, err = minio.New(s.Address, &minio.Options{Creds: credentials.NewStaticV4(rig.S3Key, rig.S3Secret, ""), MaxRetries: 1}); err != nil {
			return err
		}
		return client.MakeBucket(t.Context(), "lake", minio.MakeBucketOptions{})
	})
	check(t, err)
	t.Cleanup(func() { service.Kill() })
	address := url.URL{Scheme: "s3", User: url.UserPassword(rig.S3Key, rig.S3Secret), Host: "lake", RawQuery: "roll_age=200ms&endpoint=http://" + service.Address}
	dir := t.TempDir()
	return service, sink{address.String(), func(table string, columns ...string) ([]string, error) {
		for object := range client.ListObjects(t.Context(), "lake", minio.ListObjectsOptions{Recursive: true}) {
			if err := client.FGetObject(t.Context(), "lake", object.Key, filepath.Join(dir, object.Key), minio.GetObjectOptions{}); err != nil {
				return nil, err
			}
		}
		return parquetRows(dir, table, columns)
	}}
}

func TestEventTargetsAreCutFrozenAndSwallowed(t *testing.T) {
	forAllAtOnce(t, []string{kafka, clickHouse, "s3"}, func(t *testing.T, engine string) {
		source := newShop(t, testdb.Postgres)
		target, link := newSinkBehindProxy(t, engine)
		p := newEventPipeline(t, source, target.url)
		equal := target.equal(source, "item", "id", "stock")
		p.Env = hasty
		p.start()
		p.eventually(equal)
		outages := []func() func(){link.swallow}
		if engine == kafka { // The broker is a part of this process, so it cannot be sent SIGSTOP.
			outages = append(outages, link.freeze)
		}
		for _, begin := range outages {
			stopSelling := background(t, 100*time.Millisecond, func() error { return source.script(sell) })
			link.cut()
			end := begin()
			p.awaitError("events", "")
			end()
			stopSelling()
			p.eventually(equal)
		}
		p.requireNoReload()
		p.stopInABlackHole(sell, link)
	})
}

func TestModelledSQLServerIsCutAndSwallowed(t *testing.T) {
	forAllAtOnce(t, []string{byLog, byTrigger}, func(t *testing.T, capture string) {
		model, target := sourcemodel.Start(t), newTarget(t, sqlite)
		check(t, model.Script("create table visit (n int primary key)"))
		address, err := url.Parse(model.URL())
		check(t, err)
		link := newProxyTo(t, address.Host, model.URL())
		p := newPipeline(t, &database{url: link.url}, capture, target)
		var visits atomic.Int64
		stopVisits := background(t, 30*time.Millisecond, func() error { return model.Script(fmt.Sprintf("insert into visit values (%d)", visits.Add(1))) })
		flowing := func() { p.eventually(target.holds(fmt.Sprintf("SELECT max(n) > %d FROM visit", visits.Load()), 1)) }
		p.Env = hasty
		p.start()
		for range 3 {
			flowing()
			link.cut()
		}
		flowing()
		mend := link.swallow()
		p.awaitError("source", silent)
		mend()
		link.cut() // The server's keepalives would end the lost sessions, which may hold locks.
		flowing()
		stopVisits()
		p.eventually(target.holds(fmt.Sprintf("SELECT count(*) = %d AND count(DISTINCT n) = count(*) FROM visit", visits.Load()), 1))
		p.requireNoReload()
	})
}
