package sqlite

import (
	"errors"
	"fmt"
	"time"

	direct "zombiezen.com/go/sqlite"
	"zombiezen.com/go/sqlite/sqlitex"
)

// sourceBusyTimeout is how long a source connection waits for the application's lock.
const sourceBusyTimeout = time.Second

// Conn is one connection to a source. Unlike database/sql it reads values as they
// are stored, with no allocation. One goroutine uses it at a time.
type Conn struct{ *direct.Conn }

// Connect opens an existing file and leaves its journal mode alone.
func Connect(path string) (*Conn, error) {
	conn, err := direct.OpenConn(path, direct.OpenReadWrite)
	if err != nil {
		return nil, Classify(path, err)
	}
	conn.SetBusyTimeout(sourceBusyTimeout)
	return &Conn{conn}, nil
}

// Each runs one statement and calls row, unless it is nil, for each result.
func (c *Conn) Each(query string, row func(*direct.Stmt) error, args ...any) error {
	return sqlitex.ExecuteTransient(c.Conn, query, &sqlitex.ExecOptions{Args: args, ResultFunc: row})
}

// Run runs statements that have no results.
func (c *Conn) Run(statements ...string) error {
	for _, statement := range statements {
		if err := c.Each(statement, nil); err != nil {
			return err
		}
	}
	return nil
}

// Int returns the integer that a query selects, or 0 if it has no row.
func (c *Conn) Int(query string, args ...any) (n int64, err error) {
	err = c.Each(query, func(row *direct.Stmt) error { n = row.ColumnInt64(0); return nil }, args...)
	return n, err
}

// BeginRead starts a transaction, fixes its view and returns the schema's version in it.
func (c *Conn) BeginRead() (schemaVersion int64, err error) {
	if err := c.Run("BEGIN"); err != nil {
		return 0, err
	}
	// Reading a table makes the connection notice another's change of schema.
	return c.Int("SELECT schema_version, (SELECT 1 FROM sqlite_master) FROM pragma_schema_version")
}

// End rolls back the open transaction, if any, and stops obeying an interrupt.
func (c *Conn) End() {
	c.SetInterrupt(nil)
	if !c.AutocommitEnabled() {
		_ = c.Run("ROLLBACK") // It fails only if the transaction is already over.
	}
}

// BlocksWriters reports whether an open read transaction keeps others from committing.
func (c *Conn) BlocksWriters() (bool, error) {
	wal, err := c.Int("SELECT journal_mode = 'wal' FROM pragma_journal_mode")
	return wal == 0, err
}

// Copy returns a temporary database that holds what the open transaction sees.
func (c *Conn) Copy() (*Conn, error) {
	private, err := direct.OpenConn("", direct.OpenReadWrite|direct.OpenCreate)
	if err != nil {
		return nil, err
	}
	backup, err := direct.NewBackup(private, "main", c.Conn, "main")
	if err == nil {
		_, err = backup.Step(-1)
		err = errors.Join(err, backup.Close())
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("copy the database to a temporary file (TMPDIR chooses the place): %w", err), private.Close())
	}
	return &Conn{private}, nil
}
