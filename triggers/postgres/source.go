// Package postgres captures a PostgreSQL database through triggers.
//
// One function, which names no column, logs the text of each old and new row with
// its transaction's id. A poll reads the rows of the transactions that its snapshot
// sees and the last one did not, so the order of commits does not matter.
package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/dialect/postgres"
	"tailrace/internal/fault"
	"tailrace/triggers"
)

// New returns a source for the database in options.URL.
func New(options capture.Options) capture.Source {
	return triggers.NewSource(&engine{options: options, names: names{change.OwnPrefix + "_" + options.Pipeline}})
}

type engine struct {
	options capture.Options
	names
}

func (e *engine) Export(ctx context.Context) (capture.Snapshot, change.Catalog, error) {
	return postgres.Export(ctx, e.options)
}

func (e *engine) Check(ctx context.Context) (plan capture.Plan, err error) {
	conn, err := postgres.Begin(ctx, e.options.URL, "")
	if err != nil {
		return plan, err
	}
	defer postgres.Close(conn)
	if _, err := postgres.Inspect(ctx, conn, &plan.Findings); err != nil {
		return plan, err
	}
	var standby bool
	var schemas []string
	if err := conn.QueryRow(ctx, "SELECT pg_is_in_recovery(), array_agg(nspname::text) FROM pg_namespace").Scan(&standby, &schemas); err != nil {
		return plan, postgres.Classify(err)
	}
	plan.Require(!standby, "the source is a standby: give the primary's address")
	found, err := e.survey(ctx, conn)
	if err != nil {
		return plan, err
	}
	setup := e.baseSetup(found)
	if !found.Exists && !found.MayCreate {
		plan.Problems = append(plan.Problems, fault.Setting("%s may not create a schema: %s", found.User, capture.RemedySetup))
	}
	for i, table := range found.tables {
		plan.Tables = append(plan.Tables, table.Table(change.TableID(i+1)))
		if reason := found.unfit(table); reason != "" {
			plan.Problems = append(plan.Problems, fault.Table("%s", reason))
			continue
		}
		for _, leaf := range found.bareLeaves(table) {
			setup = append(setup, e.leafSetup(leaf, false)...)
			if !leaf.Owned {
				plan.Problems = append(plan.Problems, fault.Table("only the owner of %s can give it triggers: %s", leaf, capture.RemedySetup))
			}
		}
	}
	for _, trigger := range found.unwanted() {
		setup = append(setup, trigger.drop())
	}
	for _, statement := range setup {
		plan.Setup = append(plan.Setup, statement+";")
	}
	plan.WarnOfOtherSetup(e.options.Pipeline, schemas)
	return plan, nil
}

// withInstalled runs work on a connection of its own.
func (e *engine) withInstalled(ctx context.Context, step string, work func(*pgx.Conn, *installed) error) error {
	conn, err := postgres.Connect(ctx, e.options.URL, writerSettings)
	if err != nil {
		return err
	}
	defer postgres.Close(conn)
	own, err := e.readInstalled(ctx, conn)
	if err == nil {
		err = work(conn, own)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", step, err)
	}
	return nil
}

func (e *engine) Installed(ctx context.Context) (lines []string, err error) {
	err = e.withInstalled(ctx, "list Tailrace's objects", func(_ *pgx.Conn, own *installed) error {
		if own.HasSchema {
			lines = append(lines, "schema "+e.schema+", with the change table")
		}
		var tables []string
		for _, trigger := range own.triggers {
			tables = append(tables, trigger.Schema+"."+trigger.Table)
		}
		lines = append(lines, triggers.DescribeTriggers(e.schema, tables)...)
		return nil
	})
	return lines, err
}

// Teardown locks one table at a time, and gives way to the application.
func (e *engine) Teardown(ctx context.Context) error {
	return e.withInstalled(ctx, "remove Tailrace's objects", func(conn *pgx.Conn, own *installed) error {
		owned := slices.DeleteFunc(own.triggers, func(t *trigger) bool { return !t.Owned })
		for _, trigger := range owned {
			if err := e.runPatiently(ctx, conn, trigger.drop()); err != nil {
				return err
			}
		}
		return e.runPatiently(ctx, conn, "DROP SCHEMA IF EXISTS "+e.schema+" CASCADE")
	})
}

func (e *engine) runPatiently(ctx context.Context, conn *pgx.Conn, statement string) error {
	return triggers.Persist(ctx, e.options, postgres.IsBusy, func() error { return run(ctx, conn, statement) })
}
