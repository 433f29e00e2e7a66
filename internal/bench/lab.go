package main

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"tailrace/internal/oracle"
	"tailrace/internal/rig"
	"tailrace/internal/testdb"
)

// lab is one run of one benchmark, with its servers and files.
type lab struct {
	settings
	name, binary, dir string
	round             int
	distant           bool
	cleanups          []func()
	results           []result
}

// failure carries an error out of a benchmark, which is a script where any error is the end.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func (l *lab) conduct(run func(*lab)) (err error) {
	defer func() {
		for _, cleanup := range slices.Backward(l.cleanups) {
			cleanup()
		}
		switch thrown := recover().(type) {
		case nil:
		case failure:
			err = thrown.error
		default:
			panic(thrown)
		}
	}()
	log.Printf("%s: setting up", l.name)
	check(os.Mkdir(l.dir, 0o755))
	l.later(func() { _ = os.RemoveAll(l.dir) })
	run(l)
	return nil
}

func (l *lab) later(cleanup func()) { l.cleanups = append(l.cleanups, cleanup) }

func (l *lab) scaled(size int) int { return max(1, int(float64(size)*l.scale)) }

// database starts a durable server, with room enough that no checkpoint falls in one contender's turn.
func (l *lab) database(flavor testdb.Flavor, settings ...string) *testdb.Database {
	if flavor.IsPostgres() {
		settings = append(settings, "shared_buffers=512MB", "max_wal_size=16GB", "checkpoint_timeout=1h")
	} else {
		settings = append(settings, "innodb-buffer-pool-size=2G", "innodb-log-file-size=1G")
	}
	s := must(testdb.Launch(flavor, testdb.Options{Durable: true, Settings: settings}))
	l.later(s.Close)
	return must(s.CreateDatabase(context.Background()))
}

// target is a server for one contender alone. A replica writes no binlog, so no target does.
func (l *lab) target(flavor testdb.Flavor) *testdb.Database {
	if flavor.IsPostgres() {
		return l.database(flavor, "wal_level=replica", "wal_retrieve_retry_interval=20ms")
	}
	return l.database(flavor, "skip-log-bin")
}

func (l *lab) connect(db *testdb.Database) *sql.DB {
	pool := must(db.Connect())
	l.later(func() { _ = pool.Close() })
	return pool
}

func script(db *testdb.Database, format string, args ...any) {
	check(db.Script(fmt.Sprintf(format, args...)))
}

func execute(program string, args ...string) *rig.Process {
	process := must(rig.Start(exec.Command(program, args...)))
	check(process.Wait())
	return process
}

// settle does beforehand what a server would otherwise do in the background of someone's turn.
func settle(db *testdb.Database) {
	if db != nil && db.Server.Flavor.IsPostgres() {
		script(db, "VACUUM ANALYZE; CHECKPOINT")
	}
}

// contender is one way of getting the source's rows into a target.
type contender struct {
	kind, name     string
	source, target string           // URLs
	hosted         *testdb.Database // the target, unless that is a file
	pipeline       *rig.Pipeline    // nil for a peer
	// work is what is timed. It returns Tailrace's process, if there is one.
	work func() *rig.Process
	// verify takes the place of a comparison for a target that is sent that many events.
	verify func() error
	events int64
}

// peer returns nothing if peers are skipped. Prepare returns the work.
func (l *lab) peer(name string, source *testdb.Database, prepare func(target *testdb.Database) func()) []contender {
	if slices.Contains(l.skip, peer) {
		return nil
	}
	target := l.target(source.Server.Flavor)
	work := prepare(target)
	return []contender{{kind: peer, name: name, source: source.URL(), target: target.URL(), hosted: target, work: func() *rig.Process {
		work()
		return nil
	}}}
}

// tailrace returns a pipeline for each kind of target that is not skipped. Its work is `run --once`.
func (l *lab) tailrace(source *testdb.Database, capture string, kinds ...string) (contenders []contender) {
	for _, kind := range kinds {
		if slices.Contains(l.skip, kind) {
			continue
		}
		dir := must(os.MkdirTemp(l.dir, kind))
		c := contender{kind: kind, name: "Tailrace into DuckDB", source: source.URL(), target: "duckdb:" + filepath.Join(dir, "target.duckdb")}
		if kind == server {
			c.hosted = l.target(source.Server.Flavor)
			c.name, c.target = "Tailrace", c.hosted.URL()
		}
		c.pipeline = rig.NewPipeline(l.binary, dir, c.source, capture)
		c.pipeline.Subscribe("target", c.target)
		c.work = func() *rig.Process { return must(c.pipeline.Run("run", "--once")) }
		contenders = append(contenders, c)
	}
	return contenders
}

// caughtUp has Tailrace load what is there, so that only later changes are timed.
func caughtUp(contenders []contender) []contender {
	for _, c := range contenders {
		c.work()
	}
	return contenders
}

// bareLoads has Tailrace copy without setting up capture, as the peers of a load do.
func bareLoads(contenders []contender) []contender {
	for i, c := range contenders {
		contenders[i].work = func() *rig.Process { return must(c.pipeline.Run("load", c.source, c.target)) }
	}
	return contenders
}

// race times each contender alone. They go first by turns, run after run.
func (l *lab) race(groups ...[]contender) {
	contenders := slices.Concat(groups...)
	for _, c := range contenders {
		settle(c.hosted)
		if c.pipeline != nil && l.distant {
			c.pipeline.Sources[0].URL, c.pipeline.Subscribers[0].URL = l.reach(c.source), l.reach(c.target)
		}
	}
	for i := range contenders {
		c := contenders[(i+l.round)%len(contenders)]
		l.profile(c)
		syscall.Sync()
		start := time.Now()
		process := c.work()
		l.record(c, time.Since(start).Seconds(), process)
	}
}

func (l *lab) profile(c contender) { l.profileAs(c.pipeline, c.kind) }

func (l *lab) profileAs(pipeline *rig.Pipeline, name string) {
	if pipeline != nil && l.profileDir != "" {
		pipeline.Env = []string{"TAILRACE_CPU_PROFILE=" + filepath.Join(l.profileDir, l.name+"-"+name+".pprof")}
	}
}

// record keeps a figure if the target is right, and ends the target's server.
func (l *lab) record(c contender, figure float64, process *rig.Process) {
	log.Printf("%s: %s: %.2f; comparing", l.name, c.name, figure)
	if c.verify == nil {
		c.verify = func() error { return oracle.Compare(context.Background(), c.source, c.target, oracle.Options{}) }
	}
	if err := c.verify(); err != nil {
		check(fmt.Errorf("%s: %w", c.name, err))
	}
	r := result{kind: c.kind, name: c.name, figure: figure, events: c.events}
	if process != nil {
		r.peakRSS, r.cpu = process.PeakRSS(), process.CPU()
	}
	l.results = append(l.results, r)
	if c.hosted != nil {
		c.hosted.Server.Crash()
	}
}

// await polls until a query says true.
func await(pool *sql.DB, query string) {
	for deadline := time.Now().Add(30 * time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		var done bool
		if check(pool.QueryRow(query).Scan(&done)); done {
			return
		}
	}
	check(fmt.Errorf("gave up waiting for %s", query))
}
