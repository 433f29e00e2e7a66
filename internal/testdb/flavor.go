// Package testdb starts real database servers on loopback for tests and benchmarks.
//
// Most tests need one line:
//
//	db := testdb.Postgres.Database(t) // or testdb.MariaDB, or each of testdb.MySQLFlavors()
//
// Servers and their files go away with the process that started them, however it ends.
// A server that is not installed fails the test.
package testdb

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
)

// Flavor is one build of a server.
type Flavor string

// Postgres and MariaDB are the system's own. The others are directories of their name
// under $TAILRACE_TEST_SERVERS, where `make test-all` installs them.
const (
	Postgres   Flavor = "postgresql"
	Postgres14 Flavor = "postgresql-14"
	Postgres18 Flavor = "postgresql-18"
	MariaDB    Flavor = "mariadb"
	MySQL84    Flavor = "mysql-8.4" // with GTIDs
	MySQL57    Flavor = "mysql-5.7" // without GTIDs
)

// All reports whether TAILRACE_TEST_ALL asks for every flavor.
func All() bool { return os.Getenv("TAILRACE_TEST_ALL") == "1" }

// PostgresFlavors lists the PostgreSQL builds under test, the system's first.
func PostgresFlavors() []Flavor {
	if All() {
		return []Flavor{Postgres, Postgres14, Postgres18}
	}
	return []Flavor{Postgres}
}

// MySQLFlavors lists the MariaDB and MySQL builds under test, the system's first.
func MySQLFlavors() []Flavor {
	if All() {
		return []Flavor{MariaDB, MySQL84, MySQL57}
	}
	return []Flavor{MariaDB}
}

// IsPostgres tells PostgreSQL from MariaDB and MySQL.
func (f Flavor) IsPostgres() bool { return f == Postgres || f == Postgres14 || f == Postgres18 }

// Program finds one of the flavor's programs, such as pgbench.
func (f Flavor) Program(name string) (string, error) {
	root := cmp.Or(os.Getenv("TAILRACE_TEST_SERVERS"), "/opt/tailrace-test")
	candidates, remedy := []string{filepath.Join(root, string(f), "bin", name)}, "make test-all"
	switch f {
	case Postgres:
		candidates, _ = filepath.Glob("/usr/lib/postgresql/*/bin/" + name)
		slices.Reverse(candidates)
		candidates, remedy = append(candidates, name), "make test"
	case MariaDB:
		candidates, remedy = []string{name, "/usr/sbin/" + name}, "make test"
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s of %s is not installed; `%s` installs it", name, f, remedy)
}

var shared = struct {
	sync.Mutex
	servers map[Flavor]func() (*Server, error)
}{servers: map[Flavor]func() (*Server, error){}}

// Shared returns the server that all tests of this process share, starting it on first use.
// Do not stop it or change its global settings.
func (f Flavor) Shared(t testing.TB) *Server {
	t.Helper()
	shared.Lock()
	launch := shared.servers[f]
	if launch == nil {
		launch = sync.OnceValues(func() (*Server, error) { return Launch(f, Options{}) })
		shared.servers[f] = launch
	}
	shared.Unlock()
	server, err := launch()
	check(t, err)
	return server
}

// Private starts a server for one test. Settings are of the form "name=value".
func (f Flavor) Private(t testing.TB, settings ...string) *Server {
	t.Helper()
	server, err := Launch(f, Options{Settings: settings})
	check(t, err)
	t.Cleanup(server.Close)
	return server
}

// Database makes an empty database on the shared server.
func (f Flavor) Database(t testing.TB) *Database {
	t.Helper()
	return f.Shared(t).Database(t)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
