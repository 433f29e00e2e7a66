package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"tailrace/internal/rig"
	"tailrace/internal/testdb"
)

// job writes a job file, and returns the work of running it.
func (l *lab) job(format string, args ...any) func() *rig.Process {
	path := filepath.Join(l.dir, "job.yaml")
	check(os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o644))
	return func() *rig.Process {
		command := exec.Command(l.binary, "job", "run", path)
		if l.profileDir != "" {
			command.Env = append(os.Environ(), "TAILRACE_CPU_PROFILE="+filepath.Join(l.profileDir, l.name+".pprof"))
		}
		process := must(rig.Start(command))
		check(process.Wait())
		return process
	}
}

func (l *lab) eventSource(rows int) *testdb.Database {
	source := l.database(testdb.Postgres)
	script(source, eventTable+eventRows, fmt.Sprint("1, ", l.scaled(rows)))
	settle(source)
	return source
}

func jobCopy(l *lab) {
	source := l.eventSource(4_000_000)
	load := bareLoads(l.tailrace(source, "log", server))
	for i := range load {
		load[i].kind, load[i].name = peer, "tailrace load"
	}
	target := l.target(testdb.Postgres)
	work := l.job(`{databases: {a: %q, b: %q}, steps: [{name: copy, copy: {from: {database: a}, to: {database: b}}}]}`, source.URL(), target.URL())
	l.race(load, []contender{{kind: server, name: "Tailrace", source: source.URL(), target: target.URL(), hosted: target, work: work}})
}

// jobCSV fills an existing table that has its key.
func jobCSV(l *lab) {
	source, file := l.eventSource(1_000_000), filepath.Join(l.dir, "event.csv")
	script(source, `\copy event TO '%s' CSV HEADER`, file)
	pgloader := l.peer("pgloader", source, func(target *testdb.Database) func() {
		script(target, eventTable)
		return func() {
			execute("pgloader", "--root-dir", filepath.Join(l.dir, "pgloader"), "--type", "csv", "--with", "csv header",
				"--with", "fields terminated by ','", "--with", "fields escaped by double-quote", "--with", "keep unquoted blanks",
				file, strings.Split(target.URL(), "?")[0]+"?tablename=event")
		}
	})
	target := l.target(testdb.Postgres)
	script(target, eventTable)
	work := l.job(`{databases: {b: %q}, steps: [{name: load, read: {file: event.csv}, write: {database: b, table: event}}]}`, target.URL())
	l.race(pgloader, []contender{{kind: server, name: "Tailrace", source: source.URL(), target: target.URL(), hosted: target, work: work}})
}

// generate writes a file of so many lines between a head and a tail.
func (l *lab) generate(name, head string, lines int, line func(i int) string, tail string) {
	file := must(os.Create(filepath.Join(l.dir, name)))
	defer file.Close()
	text := bufio.NewWriter(file)
	must(text.WriteString(head))
	for i := range lines {
		must(text.WriteString(line(i)))
	}
	must(text.WriteString(tail))
	check(text.Flush())
}

// timeJob records a job, which judges its own result. The figure is made of its time.
func (l *lab) timeJob(work func() *rig.Process, figure func(time.Duration) float64) {
	start := time.Now()
	process := work()
	l.results = append(l.results, result{kind: server, name: "Tailrace", figure: figure(time.Since(start)), peakRSS: process.PeakRSS(), cpu: process.CPU()})
}

func (l *lab) orders(count, customers int) {
	l.generate("orders.csv", "id,customer,quantity,note\n", count, func(i int) string {
		return fmt.Sprintf("%d,%d,%d,note %x\n", i, i*7919%customers, i%9+1, uint32(i)*2654435761)
	}, "")
}

const readOrders = `{file: orders.csv, columns: [{name: id, type: int}, {name: customer, type: int}, {name: quantity, type: int}, {name: note}]}`

// jobLookup times the whole job: reading both files, loading the lookup, and writing a file.
func jobLookup(l *lab) {
	orders, customers := l.scaled(5_000_000), l.scaled(1_000_000)
	l.orders(orders, customers)
	l.generate("customers.csv", "id,name\n", customers, func(i int) string { return fmt.Sprintf("%d,customer %d\n", i, i) }, "")
	l.timeJob(l.job(`steps:
- name: map
  read: %s
  lookups: {name: c, read: {file: customers.csv, columns: [{name: id, type: int}, {name: name}]}, on: {id: customer}, join: inner}
  write: {file: out.csv, map: {id: id, name: c.name, units: quantity * 12 + 1}}
- {name: judge, if: steps.map.inserted != %d, fail: rows are missing}`, readOrders, orders),
		func(took time.Duration) float64 { return float64(orders) / took.Seconds() })

	lines := strings.Split(string(must(os.ReadFile(filepath.Join(l.dir, "out.csv")))), "\n")[1:]
	for i := range orders {
		if lines[i] != fmt.Sprintf("%d,customer %d,%d", i, i*7919%customers, (i%9+1)*12+1) {
			check(fmt.Errorf("row %d is wrong", i))
		}
	}
}

// jobCache has a budget at which nothing spills.
func jobCache(l *lab) {
	rows := l.scaled(6_000_000)
	l.orders(rows, 1_000_000)
	l.timeJob(l.job(`cache_memory: 1TB
steps:
- {name: fill, read: %s, write: {cache: orders}}
- {name: again, read: {cache: orders}}
- {name: judge, if: steps.again.read != %d, fail: rows are missing}`, readOrders, rows), time.Duration.Seconds)
}

func jobXML(l *lab) {
	const orderBytes = 200
	orders := l.scaled(1_000_000_000 / orderBytes)
	l.generate("orders.xml", `<orders><region name="north">`, orders, func(i int) string {
		return fmt.Sprintf("%-*s\n", orderBytes-1, fmt.Sprintf(`<order id="%d" state="open"><customer><name>Customer &amp; son %d</name><city>Hamburg</city></customer>`+
			`<total>%d.50</total><note>Leave it at the door.</note></order>`, i, i%9973, i%1000))
	}, "</region></orders>")
	l.timeJob(l.job(`steps:
- name: read
  read:
    file: orders.xml
    loop: /orders/region/order
    columns: [{name: id, from: "@id", type: int}, {name: region, from: ../@name}, {name: name, from: customer/name}, {name: total, type: decimal}]
  write: {file: out.csv}
- {name: judge, if: steps.read.inserted != %d, fail: rows are missing}`, orders), time.Duration.Seconds)
}

func jobTrivial(l *lab) {
	work := l.job(`{databases: {db: "sqlite:a.db"}, steps: [{name: one, sql: {database: db, script: SELECT 1, into: one}}]}`)
	work()
	l.timeJob(work, func(took time.Duration) float64 { return took.Seconds() * 1000 })
}
