// Package sqlite captures a SQLite file through triggers.
//
// SQLite refuses to drop a column that a trigger names, so the triggers log only
// keys, and a poll reads the rows. A table with no key is followed by rowid.
package sqlite

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/dialect/sqlite"
	"tailrace/internal/fault"
	"tailrace/triggers"
)

// New returns a source for the file in options.URL.
func New(options capture.Options) capture.Source {
	return triggers.NewSource(&engine{options: options, names: names{change.OwnPrefix + "_" + options.Pipeline + "_"}})
}

type engine struct {
	options capture.Options
	names
	// misfits holds the names of tables with a value that does not fit its column's kind.
	misfits sync.Map
}

func (e *engine) noteMisfit(table string) { e.misfits.Store(table, true) }

func (e *engine) open() (conn *sqlite.Conn, path string, err error) {
	if path, err = sqlite.Path(e.options.URL); err != nil {
		return nil, "", err
	}
	conn, err = sqlite.Connect(path)
	return conn, path, err
}

// with runs work on a connection of its own.
func (e *engine) with(ctx context.Context, step string, work func(*sqlite.Conn) error) error {
	conn, path, err := e.open()
	if err != nil {
		return err
	}
	defer conn.Close()
	conn.SetInterrupt(ctx.Done())
	if err := work(conn); err != nil {
		return sqlite.Classify(path, fmt.Errorf("%s: %w", step, err))
	}
	return nil
}

func identity(path string) string {
	host, _ := os.Hostname() // With none, the path has to do.
	return capture.IdentityAt("sqlite:"+path, host)
}

func virtualProblem(table string) error {
	return fault.Table("%s is a virtual table, which cannot have triggers and is left out: exclude it to silence this", table)
}

func (e *engine) Check(ctx context.Context) (plan capture.Plan, err error) {
	err = e.with(ctx, "examine the file", func(conn *sqlite.Conn) error {
		found, err := e.survey(conn, 0)
		if err != nil {
			return err
		}
		if !found.complete() {
			for _, statement := range slices.Concat(found.room, found.statements(), e.reseal()) {
				plan.Setup = append(plan.Setup, statement+";")
			}
		}
		for _, name := range found.virtual {
			plan.Problems = append(plan.Problems, virtualProblem(name))
		}
		for _, table := range found.tables {
			if table.Unstreamed != "" {
				plan.Problems = append(plan.Problems, fault.Table("%s: %s", table, table.Unstreamed))
			}
			plan.Tables = append(plan.Tables, &table.Table)
		}
		if blocks, err := conn.BlocksWriters(); err != nil {
			return err
		} else if blocks {
			plan.Warn("the file is not in WAL mode, so writers wait while Tailrace reads or copies it: run PRAGMA journal_mode = WAL")
		}
		return defineAfresh(conn, plan.Tables)
	})
	return plan, err
}

// defineAfresh gives ids and kinds to tables of which nothing is known.
func defineAfresh(conn *sqlite.Conn, tables []*change.Table) error {
	for i, table := range tables {
		table.ID = change.TableID(i + 1)
		added := triggers.MatchColumns(&change.Table{}, table, new(change.ColumnID)).Added
		if err := conn.ChooseKinds(table, added); err != nil && !sqlite.IsUnreadable(err) {
			return err
		}
	}
	return nil
}

func (e *engine) Export(ctx context.Context) (capture.Snapshot, change.Catalog, error) {
	conn, path, err := e.open()
	if err != nil {
		return nil, change.Catalog{}, err
	}
	snapshot := &sqlite.Snapshot{Path: path, Conn: conn}
	tables, err := e.export(ctx, snapshot)
	if err != nil {
		snapshot.Close()
		return nil, change.Catalog{}, sqlite.Classify(path, fmt.Errorf("read the tables: %w", err))
	}
	return triggers.Cut{TableReader: snapshot}, change.CatalogOf(identity(path), tables), nil
}

func (e *engine) export(ctx context.Context, snapshot *sqlite.Snapshot) ([]*change.Table, error) {
	if _, err := snapshot.Conn.BeginRead(); err != nil {
		return nil, err
	}
	blocks, err := snapshot.Conn.BlocksWriters()
	if err != nil {
		return nil, err
	}
	if blocks {
		private, err := snapshot.Conn.Copy()
		if err != nil {
			return nil, err
		}
		snapshot.Close()
		snapshot.Conn = private
	}
	snapshot.Conn.SetInterrupt(ctx.Done())
	defer snapshot.Conn.SetInterrupt(nil)
	described, virtual, err := snapshot.Conn.Tables(e.options.Wants)
	if err != nil {
		return nil, err
	}
	for _, name := range virtual {
		e.options.Logger.Warn(virtualProblem(name).Error())
	}
	var tables []*change.Table
	for _, table := range described {
		tables = append(tables, &table.Table)
	}
	return tables, defineAfresh(snapshot.Conn, tables)
}

func (e *engine) Installed(ctx context.Context) (lines []string, err error) {
	err = e.with(ctx, "list Tailrace's objects", func(conn *sqlite.Conn) error {
		own, err := e.readInstalled(conn)
		if own.width > 0 {
			lines = append(lines, "table "+e.changes())
		}
		var tables []string
		for _, trigger := range own.triggers {
			tables = append(tables, trigger.table)
		}
		lines = append(lines, triggers.DescribeTriggers(e.prefix, tables)...)
		return err
	})
	return lines, err
}

// lockPause lets in those who queued behind a try at the lock. It is longer than their sleeps.
const lockPause = 250 * time.Millisecond

func (e *engine) Teardown(ctx context.Context) error {
	return e.with(ctx, "remove Tailrace's objects", func(conn *sqlite.Conn) error {
		err := conn.Run(lockFile)
		for ; sqlite.IsBusy(err); err = conn.Run(lockFile) {
			time.Sleep(lockPause)
		}
		if err != nil {
			return err
		}
		own, err := e.readInstalled(conn)
		if err != nil {
			return err
		}
		var removal triggerChanges
		for _, trigger := range own.triggers {
			removal.drops = append(removal.drops, trigger.name)
		}
		if err := removal.apply(conn); err != nil {
			return err
		}
		return conn.Run("DROP TABLE IF EXISTS "+e.changes(), "COMMIT")
	})
}
