// Package sourcemodel plays a SQL Server database with CDC and Change Tracking, as
// Microsoft documents them. SQLite runs the application's statements. Tailrace's are
// recognised by their text, so the model shows what Tailrace does with an answer,
// and not that SQL Server would give it.
package sourcemodel

import (
	"database/sql"
	"encoding/binary"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	_ "modernc.org/sqlite" // the "sqlite" driver

	"tailrace/internal/tdstest"
)

// Settings are what an administrator decides.
type Settings struct {
	AgentStopped, Express, Unprivileged bool
	// Snapshots is ALLOW_SNAPSHOT_ISOLATION, and LargeWrites a `max text repl size` of -1.
	Snapshots, LargeWrites bool
	// Family tells the database from another of its name.
	Family string
	// Held names a table that an open transaction has written, and Masked one with masked columns.
	Held, Masked string
	// InMemory names a memory-optimized table, and ColumnSet one with a set of sparse columns.
	InMemory, ColumnSet string
	// Disabled names a table whose clustered index is.
	Disabled string
	// Refused is part of the statements that time out on a lock.
	Refused string
	// DropWithin is part of a query in whose answer the connection will drop once, before the last row.
	DropWithin string
}

// row has a value for each column id, less one. It is never modified.
type row []tdstest.Value

type column struct {
	id                      int
	name, declared, formula string
	// key is the column's place in the primary key, from 1.
	key int
}

// version is a row that the commits from born up to died see.
type version struct {
	row        row
	born, died int
}

type table struct {
	object     int
	name       string
	columns    []column
	lastColumn int
	// altered is the commit of its last DDL.
	altered int
	// storage stands for its partition's id.
	storage  int
	versions []version
	// live holds, by SQLite's rowid, places in versions.
	live map[int64]int

	tracked, claimed           bool
	beginVersion, leastVersion int
	touches                    []touch
	// trackings stands for the date of the internal table, which each ENABLE makes anew.
	trackings int
}

// touch is a row of the internal table of Change Tracking.
type touch struct {
	version  int
	row      row
	operator string
}

type instance struct {
	object, source int
	name, table    string
	columns        []column
	start          int
	changes        []changeRow
}

type changeRow struct {
	commit, command, sequence, operation int
	mask                                 []byte
	row                                  row
}

type commit struct {
	time time.Time
	// version is that of Change Tracking.
	version int
	// rewrote is the object whose column's type it changed.
	rewrote int
}

// state is what a backup holds. A commit's number is its place in commits, and gives its LSN.
type state struct {
	tables    []*table
	instances []*instance
	commits   []commit
	// The commits from cleaned up to captured are in the change tables.
	cleaned, captured     int
	cdc, tracking, schema bool
	claims                map[string]bool
	serial                int64
	lastObject, ddl       int
}

// Database is the model and its server.
type Database struct {
	*tdstest.Server
	t testing.TB
	// gate is held by a transaction that writes, or that has locked tables.
	gate chan struct{}

	mutex sync.Mutex
	state
	settings Settings
	engine   *sql.DB
	sessions map[int]*session
	// seen is how far the capture job gets at its next scan, so that it always trails.
	seen, fork int
	// commands counts the row changes of the open transaction.
	commands int
	reads    map[string]int
}

// Start makes an empty database on a server of its own. All that it is sent must pass the T-SQL grammar.
func Start(t testing.TB) *Database {
	d := &Database{t: t, gate: make(chan struct{}, 1), sessions: map[int]*session{}, reads: map[string]int{}}
	d.state = state{commits: []commit{{time: time.Now()}}, cleaned: 1, claims: map[string]bool{}}
	d.open(":memory:")
	t.Cleanup(func() { _ = d.engine.Close() })
	d.must(d.exec("create table _touched (object, id)"))
	d.Server = tdstest.Start(t, d.handle)
	t.Cleanup(d.checkSyntax)
	return d
}

func (d *Database) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func (d *Database) open(path string) {
	var err error
	d.engine, err = sql.Open("sqlite", path+"?_pragma=synchronous(0)")
	d.must(err)
	d.engine.SetMaxOpenConns(1)
}

func (d *Database) exec(statement string, args ...any) error {
	_, err := d.engine.Exec(statement, args...)
	return err
}

func (d *Database) locked(do func()) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	do()
}

// Set changes the settings.
func (d *Database) Set(change func(*Settings)) { d.locked(func() { change(&d.settings) }) }

// Reads counts the queries that have read a table's changes.
func (d *Database) Reads(table string) (count int) {
	d.locked(func() { count = d.reads[table] })
	return count
}

// Instances names a table's capture instances.
func (d *Database) Instances(table string) (names []string) {
	d.locked(func() {
		for _, i := range d.instances {
			if i.table == table {
				names = append(names, i.name)
			}
		}
	})
	return names
}

func (d *Database) last() int { return len(d.commits) - 1 }

func lsnOf(number int) []byte { return binary.BigEndian.AppendUint64([]byte{0, 0}, uint64(number)<<16) }

func numberOf(lsn tdstest.Value) int { return int(binary.BigEndian.Uint64(lsn.([]byte)[2:]) >> 16) }

// commit ends the open transaction. Each has a time of its own, even after a restore.
func (d *Database) commit() {
	next := commit{time: time.Now().Add(time.Duration(d.fork) * time.Second), version: d.commits[d.last()].version}
	for _, t := range d.tables {
		if len(t.touches) > 0 {
			next.version = max(next.version, t.touches[len(t.touches)-1].version)
		}
	}
	d.commits, d.commands = append(d.commits, next), 0
}

// CaptureAll lets the capture job get to the end of the log.
func (d *Database) CaptureAll() { d.cleanUp(func() int { return d.cleaned }) }

// Idle adds the entry that the capture job makes when nothing happens.
func (d *Database) Idle() {
	d.gate <- struct{}{}
	defer func() { <-d.gate }()
	d.locked(d.commit)
}

// CleanUp removes all changes but those of the last transaction.
func (d *Database) CleanUp() { d.cleanUp(d.last) }

// CleanUpBefore removes the changes before an LSN.
func (d *Database) CleanUpBefore(lsn []byte) { d.cleanUp(func() int { return numberOf(lsn) }) }

func (d *Database) cleanUp(first func() int) {
	d.locked(func() {
		d.cleaned, d.captured, d.seen = first(), d.last(), d.last()
		for _, i := range d.instances {
			i.start = max(i.start, d.cleaned)
			i.changes = slices.DeleteFunc(i.changes, func(c changeRow) bool { return c.commit < d.cleaned })
		}
		for _, t := range d.tables {
			t.leastVersion = max(t.leastVersion, d.commits[d.cleaned-1].version)
			t.touches = slices.DeleteFunc(t.touches, func(c touch) bool { return c.version <= t.leastVersion })
		}
	})
}

// Backup returns a function that restores the database once, with KEEP_CDC.
func (d *Database) Backup() (restore func()) {
	path := filepath.Join(d.t.TempDir(), "backup.db")
	var saved state
	d.locked(func() {
		d.must(d.exec("vacuum into ?", path))
		saved = d.state
		saved.commits, saved.claims, saved.tables, saved.instances = slices.Clone(d.commits), maps.Clone(d.claims), nil, nil
		for _, t := range d.tables {
			t := new(*t)
			t.columns, t.versions, t.live, t.touches = slices.Clone(t.columns), slices.Clone(t.versions), maps.Clone(t.live), slices.Clone(t.touches)
			saved.tables = append(saved.tables, t)
		}
		for _, i := range d.instances {
			i := new(*i)
			i.changes = slices.Clone(i.changes)
			saved.instances = append(saved.instances, i)
		}
	})
	return func() {
		d.locked(func() {
			d.DropConnections()
			d.must(d.engine.Close())
			d.open(path)
			d.state, d.seen = saved, saved.captured
			d.fork++
		})
	}
}

func (d *Database) table(name string) (*table, error) {
	if at := slices.IndexFunc(d.tables, func(t *table) bool { return t.name == name }); at >= 0 {
		return d.tables[at], nil
	}
	return nil, unknownObject(name)
}

func (d *Database) instance(name string) (*instance, error) {
	if at := slices.IndexFunc(d.instances, func(i *instance) bool { return i.name == name }); at >= 0 {
		return d.instances[at], nil
	}
	return nil, unknownObject(name)
}

func unknownObject(name string) error {
	return tdstest.Error{Number: 208, Message: "Invalid object name '" + name + "'."}
}

var errUnmodelled = errors.New("the model does not know this statement")
