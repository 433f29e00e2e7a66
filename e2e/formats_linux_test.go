package e2e

import (
	"encoding/json"
	"flag"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"tailrace/internal/fault"
	"tailrace/internal/oracle"
	"tailrace/internal/tdstest/sourcemodel"
)

var newSamples = flag.String("write-formats", "", "first write samples of the stored formats into this new directory of testdata/formats")

const (
	samplesDir = "../testdata/formats"
	// here is each process's own directory, so that the paths that a sample has stored are right wherever it is opened.
	here      = "/proc/self/cwd/"
	sampleKey = "TAILRACE_CONTEXT_KEY=the key of the samples"
)

// sample is what Tailrace leaves behind in the middle of some work. Both functions work in a pipeline's directory.
type sample struct {
	name         string
	leave, carry func(*pipeline)
}

var samples = []sample{
	{"pipeline", leavePipeline, carryPipeline}, {"sync", leaveSync, carrySync}, {"job", leaveJob, carryJob}, {"kafka-log", leaveKafkaLog, carryKafkaLog},
}

func TestEachVersionsStoredFormatsCarryOn(t *testing.T) {
	t.Parallel()
	if *newSamples != "" {
		writeSamples(t, filepath.Join(samplesDir, *newSamples))
	}
	versions, _ := filepath.Glob(samplesDir + "/[0-9]*")
	if len(versions) == 0 {
		t.Fatal("there are no samples")
	}
	for _, version := range versions {
		for _, s := range samples {
			t.Run(filepath.Base(version)+"/"+s.name, func(t *testing.T) {
				p := newSamplePipeline(t)
				check(t, os.CopyFS(p.Dir, os.DirFS(filepath.Join(version, s.name))))
				s.carry(p)
				p.requireNoReload()
				if strings.Contains(p.output(), "table copied") {
					t.Fatal("a table was loaded again")
				}
			})
		}
	}
}

func writeSamples(t *testing.T, dir string) {
	if host, _ := os.Hostname(); host != "example" {
		t.Fatal("samples store the host's name: testdata/formats/README.md says how to hide it")
	}
	check(t, os.Mkdir(dir, 0o777))
	for _, s := range samples {
		p := newSamplePipeline(t)
		s.leave(p)
		keep(t, p.Dir, filepath.Join(dir, s.name))
	}
	writeReceipts(t, dir)
	// No server could carry on from these, so their engines' own tests open them.
	keepLog := func(source *database, capture string, script func(string) error) {
		p := newPipeline(t, source, capture, newTarget(t, sqlite))
		for _, statements := range []string{
			"create table item (id int primary key, stock int); insert into item values (1, 10), (2, 20)",
			"update item set stock = 9 where id = 1; delete from item where id = 2; insert into item values (3, 30)",
		} {
			check(t, script(statements))
			p.expect(0, "run", "--once")
		}
		keep(t, filepath.Dir(p.segments()[0]), filepath.Join(dir, "logs", source.engine+"-"+capture))
	}
	for _, kind := range serverKinds {
		source := newSource(t, kind.flavor)
		keepLog(source, kind.capture, source.script)
	}
	for _, capture := range []string{byLog, byTrigger} {
		model := sourcemodel.Start(t)
		keepLog(&database{engine: "sqlserver", url: model.URL()}, capture, model.Script)
	}
}

// writeReceipts keeps what each event target has to remember for its audits.
func writeReceipts(t *testing.T, dir string) {
	check(t, os.Mkdir(filepath.Join(dir, "receipts"), 0o777))
	for _, engine := range eventEngines {
		source := newShop(t, sqliteFile)
		p := newPipeline(t, source, byTrigger)
		p.Subscribe("events", newSink(t, engine).url)
		p.expect(0, "run", "--once")
		source.run(t, sell)
		p.expect(0, "run", "--once")
		content, err := os.ReadFile(filepath.Join(p.StateDir, "subscribers/events/cursor.json"))
		check(t, err)
		var progress struct{ Detail struct{ Receipt []byte } }
		check(t, json.Unmarshal(content, &progress))
		check(t, os.WriteFile(filepath.Join(dir, "receipts", engine+".json"), progress.Detail.Receipt, 0o600))
	}
}

// keep copies a directory, less the config, locks and sockets.
func keep(t *testing.T, from, to string) {
	check(t, filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && (entry.Type() == fs.ModeSocket || entry.Name() == "tailrace.yaml" || strings.HasSuffix(entry.Name(), "lock")) {
			return os.Remove(path)
		}
		return err
	}))
	check(t, os.CopyFS(to, os.DirFS(from)))
}

func newSamplePipeline(t *testing.T) *pipeline {
	p := newPipeline(t, &database{engine: sqlite}, byTrigger)
	p.source = p.file(sqlite, "source.db")
	p.Sources[0].URL, p.StateDir, p.Env = "sqlite:"+here+"source.db", here+"state", []string{sampleKey}
	return p
}

// file is a database in the pipeline's directory.
func (p *pipeline) file(engine, name string) *database {
	return &database{engine: engine, url: engine + ":" + filepath.Join(p.Dir, name)}
}

func (p *pipeline) read(name string) string {
	content, err := os.ReadFile(filepath.Join(p.Dir, name))
	check(p.t, err)
	return string(content)
}

func (p *pipeline) write(name, content string) {
	check(p.t, os.WriteFile(filepath.Join(p.Dir, name), []byte(content), 0o600))
}

// subscribeAll has the SQLite target's URL as a secret.
func (p *pipeline) subscribeAll() (servers []*database) {
	servers = newTargets(p.t, postgres, mysql)
	for _, target := range append(servers, p.file(duckDB, "target.duckdb"), p.file(sqlite, "target.db")) {
		p.subscribe(target)
	}
	p.Subscribers[len(p.Subscribers)-1].URL = strings.TrimSpace(p.read("secret.txt"))
	p.options[postgres] = oracle.Options{MayReject: []string{"visit.page"}}
	p.Subscribe("lake", "parquet:"+here+"lake")
	p.Subscribe("mailer", "pull:")
	return servers
}

func leavePipeline(p *pipeline) {
	t := p.t
	encrypt := exec.Command(p.Binary, "secret", "encrypt")
	encrypt.Env, encrypt.Stdin = append(encrypt.Environ(), sampleKey), strings.NewReader("sqlite:"+here+"target.db")
	secret, err := encrypt.Output()
	check(t, err)
	p.write("secret.txt", string(secret))
	servers := p.subscribeAll()
	p.source.run(t, shopTable+"CREATE TABLE visit (page text); INSERT INTO visit VALUES ('a'), ('a'), (char(0))")
	p.expect(0, "run", "--once")
	p.source.run(t, "DELETE FROM visit WHERE page <> 'a'; ALTER TABLE item ADD note text")
	p.once()
	p.expect(0, "tail", "--subscriber", "mailer", "--once")

	// A paused target is behind the log, Parquet has a file to put in place, and the last changes are still at the source.
	p.expect(0, "pause", sqlite)
	p.source.run(t, "UPDATE item SET note = 'logged' WHERE id = 1; INSERT INTO visit VALUES ('b')")
	p.expect(1, "run", "--once")
	p.source.run(t, "UPDATE item SET note = 'drafted' WHERE id = 2")
	status := p.read("state/status.json")
	p.Env = append(p.Env, "TAILRACE_KILL_AT="+string(fault.FilesRecorded)+":1")
	p.expect(-1, "run", "--once")
	p.write("state/status.json", status) // The killed run had nothing to report yet.
	p.source.run(t, "DELETE FROM item WHERE id = 3; INSERT INTO visit VALUES ('c')")
	for _, server := range servers {
		p.write(server.engine+".sql", newerClientsOnly.ReplaceAllString(server.dump(t), ""))
	}
	check(t, exec.Command("gzip", "--no-name", filepath.Join(p.Dir, "target.duckdb")).Run())
}

var newerClientsOnly = regexp.MustCompile(`(?m)^(\\(un)?restrict|/\*M!999999).*\n`)

func carryPipeline(p *pipeline) {
	t := p.t
	check(t, exec.Command("gzip", "--decompress", filepath.Join(p.Dir, "target.duckdb.gz")).Run())
	for _, server := range p.subscribeAll() {
		server.run(t, p.read(server.engine+".sql"))
	}
	if status, err := p.Status(); err != nil || len(status.Subscribers) != len(p.Subscribers) {
		t.Fatalf("status shows %+v: %v", status, err)
	}
	p.requireMention(p.expect(1, "run", "--once"), "paused")
	p.expect(0, "resume", sqlite)
	p.source.run(t, "UPDATE item SET stock = 0")
	p.once()
	check(t, p.targets[0].holds("SELECT count(*) FROM _tailrace._tailrace_rejects", 1)())

	got, err := inDuckDB(`SELECT concat_ws(':', _op, id, note) FROM ` + parquetFiles(p.Dir+"/lake", "item") + ` WHERE _op IN ('update', 'delete') ORDER BY _sequence`)
	check(t, err)
	requireText(t, strings.Join(got, " "), "update:1:logged update:2:drafted delete:3 update:1:logged update:2:drafted")
	pulled := p.expect(0, "tail", "--subscriber", "mailer", "--once")
	if first, _, _ := strings.Cut(pulled, "\n"); !strings.Contains(first, "logged") {
		t.Fatalf("the consumer goes on with %s", first)
	}
}

var syncPair = []string{"sqlite:" + here + "source.db", "sqlite:" + here + "target.db", "--state-dir", here + "state"}

func leaveSync(p *pipeline) {
	p.source.run(p.t, shopTable+"CREATE TABLE unwanted (n int)")
	p.expect(0, append([]string{"sync", "--once", "--tables", "item"}, syncPair...)...)
	p.source.run(p.t, sell)
}

func carrySync(p *pipeline) {
	report := p.expect(0, append([]string{"verify"}, syncPair...)...)
	if p.requireMention(report, "item: equal (4 rows)"); strings.Contains(report, "unwanted") {
		p.t.Fatal("the choice of tables was forgotten")
	}
}

func leaveJob(p *pipeline) {
	p.write("job.yaml", `context: {variables: [{name: seen, type: int, default: 0}]}
databases: {db: "sqlite:`+here+`target.db"}
steps:
  - {name: count, sql: {database: db, script: "CREATE TABLE t (n int); SELECT 41", into: [seen]}}
  - {name: add, sql: {database: db, script: INSERT INTO t VALUES (1)}}
  - {name: end, if: seen != 41, fail: the variable was lost}
`)
	p.killJob(fault.StepCommitted, 2)
	p.file(sqlite, "target.db").run(p.t, "PRAGMA wal_checkpoint(TRUNCATE)")
}

func carryJob(p *pipeline) {
	p.expect(0, "job", "run", "job.yaml", "--resume")
	check(p.t, p.file(sqlite, "target.db").holds("SELECT count(*) FROM t", 1)())
}
