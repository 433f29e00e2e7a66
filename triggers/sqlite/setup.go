package sqlite

import (
	"context"
	"encoding/json"
	"fmt"

	"tailrace/capture"
	"tailrace/internal/dialect/sqlite"
)

// manyTriggers is the number of changes past which the schema table is written directly.
// SQLite reads all of that table for each CREATE or DROP TRIGGER.
const manyTriggers = 200

// lockFile waits once for the readers of a file that is not in WAL mode. After BEGIN IMMEDIATE, each statement that
// overflows the cache would wait for them again, and keep new readers out all the while.
const lockFile = "BEGIN EXCLUSIVE"

// install makes what is missing, in one transaction.
func (s *session) install(ctx context.Context, read int64) error {
	defer s.conn.End()
	if err := s.conn.Run(lockFile); err != nil {
		return err
	}
	s.conn.SetInterrupt(ctx.Done())
	before, err := schemaVersion(s.conn)
	if err != nil {
		return err
	}
	found, err := s.survey(s.conn, read)
	if err != nil {
		return err
	}
	if read != 0 && found.bare {
		return capture.OtherDatabase("than this pipeline was following, and has neither its change table nor its triggers")
	}
	if err = s.conn.Run(append(found.room, s.firstWitness())...); err == nil {
		err = found.apply(s.conn)
	}
	if err == nil {
		err = s.conn.Run(s.reseal()...)
	}
	if err != nil {
		return fmt.Errorf("install triggers: %w", err)
	}
	after, err := schemaVersion(s.conn)
	if err == nil {
		err = s.conn.Run("COMMIT")
	}
	if err == nil {
		s.installs = append(s.installs, [2]int64{before, after})
	}
	return err
}

func schemaVersion(conn *sqlite.Conn) (int64, error) { return conn.Int("PRAGMA schema_version") }

// trigger is one as the schema table holds it.
type trigger struct{ name, table, statement string }

// triggerChanges drops some triggers, by name, and then makes others.
type triggerChanges struct {
	drops     []string
	creations []trigger
}

func (c *triggerChanges) statements() (statements []string) {
	for _, name := range c.drops {
		statements = append(statements, "DROP TRIGGER "+sqlite.Quote(name))
	}
	for _, t := range c.creations {
		statements = append(statements, t.statement)
	}
	return statements
}

// apply needs a write transaction, which has to be rolled back if it fails.
func (c *triggerChanges) apply(conn *sqlite.Conn) error {
	if len(c.drops)+len(c.creations) <= manyTriggers {
		return conn.Run(c.statements()...)
	}
	err := c.writeDirectly(conn)
	// The schema is read anew, as every other connection will read it. So one that does not parse is never committed.
	if reset := conn.Run("PRAGMA writable_schema = RESET", "SELECT 1 FROM sqlite_master LIMIT 1"); err == nil {
		err = reset
	}
	return err
}

// writeDirectly stores the rows that CREATE TRIGGER would. It takes the steps that SQLite's page on ALTER TABLE
// gives for editing the schema table; the new version makes other connections read it again.
func (c *triggerChanges) writeDirectly(conn *sqlite.Conn) error {
	version, err := schemaVersion(conn)
	if err == nil {
		err = conn.Run("PRAGMA writable_schema = ON")
	}
	if names, _ := json.Marshal(c.drops); err == nil && len(c.drops) > 0 { // Strings always marshal.
		err = conn.Each("DELETE FROM sqlite_master WHERE type = 'trigger' AND name IN (SELECT value FROM json_each(?))", nil, string(names))
	}
	for _, t := range c.creations {
		if err == nil {
			err = conn.Each("INSERT INTO sqlite_master (type, name, tbl_name, rootpage, sql) VALUES ('trigger', ?, ?, 0, ?)", nil, t.name, t.table, t.statement)
		}
	}
	if err != nil {
		return err
	}
	return conn.Run(fmt.Sprint("PRAGMA schema_version = ", int32(version+1)))
}
