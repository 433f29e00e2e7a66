package main

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"

	"tailrace/internal/testdb"
)

// The table of the append and load benchmarks, at about 140 bytes a row.
const (
	eventTable = `CREATE TABLE event (id bigint PRIMARY KEY, account int, amount numeric(12,2),
		happened timestamptz, done boolean, token text, note text);`
	eventRows = `INSERT INTO event SELECT g, g %% 100000, g %% 1000000 / 100.0, timestamptz '2026-01-01' + g * interval '1.5 s',
		g %% 3 = 0, md5(g::text), md5((-g)::text) || ' ' || md5((g + 0.5)::text) FROM generate_series(%s) g;`
)

// The table of the memory benchmarks, where the count of rows is what matters.
const (
	narrowTable = `CREATE TABLE narrow (id bigint PRIMARY KEY, n int, label varchar(40));`
	narrowRows  = `INSERT INTO narrow SELECT g, g %% 1000, 'row number ' || g FROM generate_series(1, %d) g;`
)

// backlog is changes that pile up while no one reads them.
type backlog struct {
	prepare, write func(*lab, *testdb.Database)
}

var tpcb = backlog{
	prepare: func(l *lab, db *testdb.Database) {
		execute(program("pgbench"), "--initialize", "--init-steps=dtGp", "--scale="+strconv.Itoa(l.scaled(10)), db.URL())
	},
	write: func(l *lab, db *testdb.Database) {
		execute(program("pgbench"), "--no-vacuum", "--protocol=prepared", "--client=4", "--jobs=2",
			"--transactions="+strconv.Itoa(l.scaled(160_000/4)), db.URL()+"?options=-csynchronous_commit%3Doff")
	},
}

var spread = backlog{
	prepare: func(l *lab, db *testdb.Database) {
		script(db, `CREATE TABLE account (id int PRIMARY KEY, branch int, balance int, filler char(84));
			INSERT INTO account SELECT g, g / 100000, 0, '' FROM generate_series(1, %d) g`, l.scaled(1_000_000))
	},
	write: func(l *lab, db *testdb.Database) {
		commitEach(db, l.scaled(400_000), fmt.Sprintf(
			`UPDATE account SET balance = balance + i WHERE id = (SELECT 1 + floor(random() * %d)::int);`, l.scaled(1_000_000)))
	},
}

var appendOnly = backlog{
	prepare: func(_ *lab, db *testdb.Database) { script(db, eventTable) },
	write: func(l *lab, db *testdb.Database) {
		commitEach(db, l.scaled(1000), fmt.Sprintf(eventRows, "i * 1000 - 999, i * 1000"))
	},
}

var bigTransaction = backlog{
	prepare: func(_ *lab, db *testdb.Database) { script(db, narrowTable) },
	write:   func(l *lab, db *testdb.Database) { script(db, narrowRows, l.scaled(10_000_000)) },
}

func commitEach(db *testdb.Database, times int, statement string) {
	script(db, `SET synchronous_commit = off; DO $$ BEGIN FOR i IN 1..%d LOOP %s COMMIT; END LOOP; END $$`, times, statement)
}

func program(name string) string { return must(testdb.Postgres.Program(name)) }

func (b backlog) source(l *lab) *testdb.Database {
	db := l.database(testdb.Postgres)
	b.prepare(l, db)
	script(db, "CREATE TABLE finish (id int PRIMARY KEY)")
	settle(db)
	return db
}

// pileUp ends the backlog with a row whose arrival shows that a subscription is through.
func (b backlog) pileUp(l *lab, db *testdb.Database) {
	b.write(l, db)
	settle(db)
	script(db, "INSERT INTO finish VALUES (1)")
}

func (b backlog) drainByLog(l *lab) {
	source := b.source(l)
	native := l.subscription(source)
	ours := caughtUp(l.tailrace(source, "log", server, duckDB))
	b.pileUp(l, source)
	l.race(native, ours)
}

// drainByTrigger gives the subscription a source of its own, whose WAL holds no change tables.
func (b backlog) drainByTrigger(l *lab) {
	plain, triggered := b.source(l), b.source(l)
	native := l.subscription(plain)
	ours := caughtUp(l.tailrace(triggered, "trigger", server))
	if native != nil {
		b.pileUp(l, plain)
	}
	b.pileUp(l, triggered)
	l.race(native, ours)
}

// subscription keeps PostgreSQL's default of asynchronous commit in the worker, which loses nothing.
func (l *lab) subscription(source *testdb.Database) []contender {
	return l.peer("native subscription", source, func(target *testdb.Database) func() {
		dumpInto(source, target)
		script(target, "DROP INDEX IF EXISTS item_serial, entry_serial") // Only the source's writer needs them.
		script(source, "CREATE PUBLICATION native FOR ALL TABLES")
		script(target, `CREATE SUBSCRIPTION native CONNECTION '%s' PUBLICATION native
			WITH (binary = true, copy_data = false, enabled = false)`, l.reach(source.URL()))
		pool := l.connect(target)
		return func() {
			must(pool.Exec("ALTER SUBSCRIPTION native ENABLE"))
			await(pool, "SELECT EXISTS (SELECT FROM finish)")
		}
	})
}

func dumpInto(source, target *testdb.Database) {
	execute("bash", "-o", "pipefail", "-c", `"$1" "$2" | "$3" -X -q -v ON_ERROR_STOP=1 "$4"`, "-",
		program("pg_dump"), source.URL(), program("psql"), target.URL())
}

func loadPostgres(l *lab) {
	source := l.database(testdb.Postgres)
	script(source, eventTable+eventRows, fmt.Sprint("1, ", l.scaled(4_000_000)))
	settle(source)
	dump := l.peer(`pg_dump \| psql`, source, func(target *testdb.Database) func() {
		return func() { dumpInto(source, target) }
	})
	pgcopydb := l.peer("pgcopydb", source, func(target *testdb.Database) func() {
		return func() {
			execute("pgcopydb", "clone", "--source", source.URL(), "--target", target.URL(), "--dir", filepath.Join(l.dir, "pgcopydb"),
				"--split-tables-larger-than", fmt.Sprintf("%d kB", l.scaled(200_000)))
		}
	})
	l.race(dump, pgcopydb, bareLoads(l.tailrace(source, "log", server, duckDB)))
}

func bigLoad(l *lab) {
	source := l.database(testdb.Postgres)
	script(source, narrowTable+"ALTER TABLE narrow DROP CONSTRAINT narrow_pkey;"+narrowRows+"ALTER TABLE narrow ADD PRIMARY KEY (id)",
		l.scaled(40_000_000))
	l.race(l.tailrace(source, "log", server, duckDB))
}

var pgbenchRate = regexp.MustCompile(`tps = ([\d.]+)`)

// triggerOverhead leaves the daemon off, since it would share the source's processors here.
func triggerOverhead(l *lab) {
	plain, triggered := tpcb.source(l), tpcb.source(l)
	ours := caughtUp(l.tailrace(triggered, "trigger", server))
	const turns = 3
	rate := func(db *testdb.Database) float64 {
		report := execute(program("pgbench"), "--no-vacuum", "--client=4", "--jobs=2", "--time="+strconv.Itoa(l.scaled(4)), db.URL())
		return must(strconv.ParseFloat(pgbenchRate.FindStringSubmatch(report.Stdout())[1], 64))
	}
	var without, with float64
	for range turns {
		without += rate(plain) / turns
		with += rate(triggered) / turns
	}
	l.results = append(l.results, result{kind: peer, name: "pgbench with no triggers", figure: without})
	for _, c := range ours {
		c.work()
		c.name = "pgbench with Tailrace's triggers"
		l.record(c, with, nil)
	}
}
