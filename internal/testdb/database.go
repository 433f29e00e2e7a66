package testdb

import (
	"context"
	"database/sql"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"
)

// Database is one database on a server, as seen by one user.
type Database struct {
	Server         *Server
	Name           string
	User, Password string
}

// Admin is a database that always exists, for statements about the whole server.
func (s *Server) Admin() *Database {
	user, name := s.engine.admin()
	return &Database{Server: s, Name: name, User: user}
}

// CreateDatabase makes an empty database. Tests use [Server.Database].
func (s *Server) CreateDatabase(ctx context.Context) (*Database, error) {
	d := s.Admin()
	d.Name = fmt.Sprintf("db%d", s.databases.Add(1))
	create := "CREATE DATABASE " + d.Name
	if s.Flavor.IsPostgres() && !s.options.Durable && s.majorVersion() >= 15 {
		create += " STRATEGY file_copy" // Otherwise every slot on the server has to read past the template's pages.
	}
	return d, s.Admin().exec(ctx, create)
}

// Database makes an empty database, which is dropped with its replication slots when the test ends.
func (s *Server) Database(t testing.TB) *Database {
	t.Helper()
	d, err := s.CreateDatabase(t.Context())
	check(t, err)
	t.Cleanup(func() {
		if err := d.Drop(); err != nil && s.process != nil {
			t.Logf("drop database %s: %v", d.Name, err)
		}
	})
	return d
}

// Drop removes the database and its replication slots.
func (d *Database) Drop() error {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	return d.Server.engine.drop(ctx, d)
}

// As returns the same database as another user, whom the caller creates.
func (d *Database) As(user, password string) *Database {
	return &Database{Server: d.Server, Name: d.Name, User: user, Password: password}
}

// URL is the postgres:// or mysql:// form that Tailrace takes.
func (d *Database) URL() string {
	u := url.URL{Scheme: d.Server.engine.scheme(), User: url.User(d.User), Host: d.Server.Address(), Path: "/" + d.Name}
	if d.Password != "" {
		u.User = url.UserPassword(d.User, d.Password)
	}
	return u.String()
}

// Connect returns a pool through pgx or go-sql-driver/mysql, for the caller to close.
// Exec takes several statements at once when it has no arguments.
func (d *Database) Connect() (*sql.DB, error) { return sql.Open(d.Server.engine.dataSource(d)) }

// Open is Connect for a test, which closes the pool when it ends.
func (d *Database) Open(t testing.TB) *sql.DB {
	t.Helper()
	pool, err := d.Connect()
	check(t, err)
	t.Cleanup(func() { _ = pool.Close() })
	return pool
}

// Script runs SQL in one session of psql or mysql and stops at the first error.
func (d *Database) Script(script string) error {
	cmd, err := d.Server.engine.client(d)
	if err != nil {
		return err
	}
	cmd.Stdin = strings.NewReader(script)
	return runCommand(cmd)
}

// Run is Script for a test, which fails on an error.
func (d *Database) Run(t testing.TB, script string) {
	t.Helper()
	check(t, d.Script(script))
}

// exec runs statements one after another on a connection of their own.
func (d *Database) exec(ctx context.Context, statements ...string) error {
	pool, err := d.Connect()
	if err != nil {
		return err
	}
	defer pool.Close()
	for _, statement := range statements {
		if _, err := pool.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
