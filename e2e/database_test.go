package e2e

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"tailrace/internal/oracle"
	"tailrace/internal/testdb"
)

// The engines, named as their URL schemes are.
const (
	postgres = "postgres"
	mysql    = "mysql"
	sqlite   = "sqlite"
	duckDB   = "duckdb"
)

// The ways of capture.
const (
	byLog     = "log"
	byTrigger = "trigger"
)

// sqliteFile stands among the flavors of servers for the source that needs none.
const sqliteFile testdb.Flavor = "sqlite"

// sourceKind is one server build captured in one way.
type sourceKind struct {
	flavor  testdb.Flavor
	capture string
}

var (
	postgresLog     = sourceKind{testdb.Postgres, byLog}
	postgresTrigger = sourceKind{testdb.Postgres, byTrigger}
	mariaDBLog      = sourceKind{testdb.MariaDB, byLog}
	mariaDBTrigger  = sourceKind{testdb.MariaDB, byTrigger}
	sqliteTrigger   = sourceKind{sqliteFile, byTrigger}

	serverKinds = []sourceKind{postgresLog, postgresTrigger, mariaDBLog, mariaDBTrigger}
	sourceKinds = append(slices.Clone(serverKinds), sqliteTrigger)
)

func (k sourceKind) String() string { return string(k.flavor) + "-" + k.capture }

func engineOf(flavor testdb.Flavor) string {
	switch {
	case flavor == sqliteFile:
		return sqlite
	case flavor.IsPostgres():
		return postgres
	default:
		return mysql
	}
}

// forEach runs a parallel subtest for each item, named after it.
func forEach[T any](t *testing.T, items []T, test func(t *testing.T, item T)) {
	t.Parallel()
	for _, item := range items {
		t.Run(fmt.Sprint(item), func(t *testing.T) {
			t.Parallel()
			test(t, item)
		})
	}
}

// forAllAtOnce is forEach for subtests that mostly wait. Together they take one of the parallel tests' places.
func forAllAtOnce[T any](t *testing.T, items []T, test func(t *testing.T, item T)) {
	t.Parallel()
	var running sync.WaitGroup
	for _, item := range items {
		running.Go(func() { t.Run(fmt.Sprint(item), func(t *testing.T) { test(t, item) }) })
	}
	running.Wait()
}

// targetEngines lists all four, or those in $TAILRACE_TEST_TARGETS.
func targetEngines() []string {
	if chosen := os.Getenv("TAILRACE_TEST_TARGETS"); chosen != "" {
		return strings.Split(chosen, ",")
	}
	return []string{postgres, duckDB, sqlite, mysql}
}

// database is a source or a target, as its administrator sees it.
type database struct {
	engine, url string
	hosted      *testdb.Database // nil for a file
	// reader is set on the servers that tests share, which never restart. A new backend costs more than most queries.
	reader *oracle.Database
}

func onSharedServer(t *testing.T, flavor testdb.Flavor) *database {
	t.Helper()
	d := hosted(flavor.Database(t))
	reader, err := oracle.Open(d.url)
	check(t, err)
	t.Cleanup(func() { _ = reader.Close() })
	d.reader = reader
	return d
}

// read lends a connection, and leaves no file locked.
func (d *database) read(use func(*oracle.Database) error) error {
	if d.reader != nil {
		return use(d.reader)
	}
	db, err := oracle.Open(d.url)
	if err != nil {
		return err
	}
	defer db.Close()
	return use(db)
}

func hosted(db *testdb.Database) *database {
	return &database{engine: engineOf(db.Server.Flavor), url: db.URL(), hosted: db}
}

func newSource(t *testing.T, flavor testdb.Flavor) *database {
	t.Helper()
	if flavor != sqliteFile {
		return onSharedServer(t, flavor)
	}
	path := filepath.Join(t.TempDir(), "source.db")
	check(t, os.WriteFile(path, nil, 0o600))
	return &database{engine: sqlite, url: "sqlite:" + path}
}

func newTarget(t *testing.T, engine string) *database {
	t.Helper()
	switch engine {
	case postgres:
		return onSharedServer(t, testdb.Postgres)
	case mysql:
		return onSharedServer(t, testdb.MariaDB)
	default:
		return &database{engine: engine, url: engine + ":" + filepath.Join(t.TempDir(), "target."+engine)}
	}
}

func newTargets(t *testing.T, engines ...string) (targets []*database) {
	t.Helper()
	for _, engine := range engines {
		targets = append(targets, newTarget(t, engine))
	}
	return targets
}

// script runs statements in one session, as the application would.
func (d *database) script(statements string) error {
	if d.hosted != nil {
		return d.hosted.Script(statements)
	}
	file, err := sql.Open(d.engine, strings.TrimPrefix(d.url, d.engine+":")+map[string]string{sqlite: "?_pragma=busy_timeout(30000)"}[d.engine])
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.Exec(statements)
	return err
}

func (d *database) run(t *testing.T, statements string) {
	t.Helper()
	check(t, d.script(statements))
}

// scan reads one row.
func (d *database) scan(query string, destinations ...any) error {
	return d.read(func(db *oracle.Database) error {
		return db.QueryRowContext(context.Background(), query).Scan(destinations...)
	})
}

func (d *database) number(t *testing.T, query string) (n int64) {
	t.Helper()
	check(t, d.scan(query, &n))
	return n
}

// name is what this target calls a table of the source's default schema.
func (d *database) name(source *database, table string) string {
	if d.engine == duckDB && source.engine == postgres {
		return "public." + table
	}
	return table
}

// holds returns a condition: that a query gives the wanted number.
func (d *database) holds(query string, want int64) func() error {
	return func() error {
		var got int64
		if err := d.scan(query, &got); err != nil || got == want {
			return err
		}
		return fmt.Errorf("%s gives %d in %s, want %d", query, got, d.engine, want)
	}
}

// newShop is a source with one small table.
func newShop(t *testing.T, flavor testdb.Flavor) *database {
	t.Helper()
	source := newSource(t, flavor)
	source.run(t, shopTable)
	return source
}

const shopTable = `CREATE TABLE item (id integer PRIMARY KEY, stock int); INSERT INTO item VALUES (1, 10), (2, 20), (3, 30);`

// sell is a change to a shop that can be made any number of times.
const sell = `UPDATE item SET stock = stock - 1 WHERE id = 1; INSERT INTO item SELECT max(id) + 1, 0 FROM item;`
