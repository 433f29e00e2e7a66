package testdb

import (
	"crypto/rand"
	"database/sql"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	_ "github.com/microsoft/go-mssqldb" // the "sqlserver" driver
)

// SQLServerDatabase is a database on a server that the tests do not start.
type SQLServerDatabase struct {
	Name    string
	address url.URL
}

// SQLServer makes an empty database that allows snapshots, on the server whose
// administrator's URL is in $TAILRACE_TEST_SQLSERVER. It is dropped when the test ends.
func SQLServer(t testing.TB) *SQLServerDatabase {
	t.Helper()
	address, err := url.Parse(os.Getenv("TAILRACE_TEST_SQLSERVER"))
	if err != nil || address.Scheme != "sqlserver" {
		t.Fatal("set TAILRACE_TEST_SQLSERVER to sqlserver://sa:PASSWORD@HOST:PORT")
	}
	d := &SQLServerDatabase{Name: "tailrace_" + strings.ToLower(rand.Text()[:12]), address: *address}
	admin := (&SQLServerDatabase{Name: "master", address: *address}).Open(t)
	_, err = admin.Exec("CREATE DATABASE " + d.Name)
	check(t, err)
	t.Cleanup(func() {
		if _, err := admin.Exec("ALTER DATABASE " + d.Name + " SET SINGLE_USER WITH ROLLBACK IMMEDIATE; DROP DATABASE " + d.Name); err != nil {
			t.Logf("drop database %s: %v", d.Name, err)
		}
	})
	_, err = admin.Exec("ALTER DATABASE " + d.Name + " SET ALLOW_SNAPSHOT_ISOLATION ON")
	check(t, err)
	return d
}

// URL has the form that both Tailrace and the driver take.
func (d *SQLServerDatabase) URL() string {
	address, options := d.address, d.address.Query()
	options.Set("database", d.Name)
	address.RawQuery = options.Encode()
	return address.String()
}

// Open returns a pool, which is closed when the test ends.
func (d *SQLServerDatabase) Open(t testing.TB) *sql.DB {
	t.Helper()
	pool, err := sql.Open("sqlserver", d.URL())
	check(t, err)
	t.Cleanup(func() { _ = pool.Close() })
	return pool
}

var batchEnd = regexp.MustCompile(`(?im)^[ \t]*GO[ \t\r]*$`)

// Run runs a script in one session. A line with GO ends a batch.
func (d *SQLServerDatabase) Run(t testing.TB, script string) {
	t.Helper()
	conn, err := d.Open(t).Conn(t.Context())
	check(t, err)
	defer conn.Close()
	for _, batch := range batchEnd.Split(script, -1) {
		_, err := conn.ExecContext(t.Context(), batch+"\n")
		check(t, err)
	}
}
