// Package sqlserver captures SQL Server from the change tables of its change data
// capture (CDC), or through its Change Tracking. Neither puts a trigger on a table.
package sqlserver

import (
	"context"
	"fmt"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/dialect/sqlserver"
	"tailrace/internal/fault"
	"tailrace/triggers"
)

// method is what sets CDC and Change Tracking apart, short of reading changes.
type method interface {
	// pulse is an expression for [survey.pulse].
	pulse() string
	// examine adds what records each table's changes, or how to set that up.
	examine(ctx context.Context, s *session, found *survey) error
	// obstacle says why the method cannot work here, if that is so.
	obstacle(ctx context.Context, s *session, found *survey) error
	// advise adds the method's own findings.
	advise(found *survey, plan *capture.Plan)
	// installed lists the pipeline's objects in the order of their removal.
	installed(ctx context.Context, s *session, v server) ([]object, error)
}

// database is all of a source that both methods share.
type database struct {
	options capture.Options
	method  method
	// claim names the extended property that marks what the pipeline turned on.
	claim string
}

func ownName(options capture.Options) string { return change.OwnPrefix + "_" + options.Pipeline }

const allowSnapshots = "ALTER DATABASE CURRENT SET ALLOW_SNAPSHOT_ISOLATION ON"

// look changes nothing. The pulse comes first, so that DDL meanwhile leads to another look.
func (d *database) look(ctx context.Context, s *session) (*survey, error) {
	var pulse string
	if err := s.row(ctx, "SELECT "+d.method.pulse(), []any{&pulse}); err != nil {
		return nil, fmt.Errorf("read the catalog: %w", err)
	}
	found, err := d.readTables(ctx, s)
	if err != nil {
		return nil, err
	}
	if found.pulse = pulse; !found.snapshots {
		found.setup = append(found.setup, allowSnapshots)
	}
	return found, d.method.examine(ctx, s, found)
}

// Export reads through one connection, since only locks could give two the same snapshot.
func (d *database) Export(ctx context.Context) (capture.Snapshot, change.Catalog, error) {
	s, err := connect(ctx, d.options)
	if err != nil {
		return nil, change.Catalog{}, err
	}
	found, err := d.readTables(ctx, s)
	if err == nil {
		err = s.begin(ctx, found.anyReadable())
	}
	if err != nil {
		s.close()
		return nil, change.Catalog{}, fmt.Errorf("take a snapshot: %w", err)
	}
	for _, t := range found.tables {
		t.unstreamed = ""
	}
	catalog := change.CatalogOf(found.identity(), found.defineAfresh())
	tables := newReader(found.tables, 1)
	tables.put(s)
	return triggers.Cut{TableReader: tables}, catalog, nil
}

func (d *database) Check(ctx context.Context) (plan capture.Plan, err error) {
	plan.Warn("%s", sqlserver.Unproven)
	s, err := connect(ctx, d.options)
	if err != nil {
		return plan, err
	}
	defer s.close()
	address, err := d.options.URL()
	if err == nil {
		err = sqlserver.InspectConnection(address, &plan.Findings)
	}
	if err != nil {
		return plan, err
	}
	found, err := d.look(ctx, s)
	if err != nil {
		return plan, err
	}
	setup := found.setup
	for _, t := range found.tables {
		if setup = append(setup, t.setup...); t.unreadable != "" {
			plan.Problems = append(plan.Problems, t.refusal())
		}
		if t.filtered {
			plan.Warn("%s has row-level security, and a load copies only the rows that the user sees: let its predicate pass all rows for %s", t, found.user)
		}
	}
	plan.Require(len(setup) == 0 || d.options.AlterSource, "capture is not set up, and alter_source is false: %s", capture.RemedySetup)
	plan.Require(len(setup) == 0 || found.owner, "capture is not set up, and %s is not in db_owner: %s", found.user, capture.RemedySetup)
	if err := d.method.obstacle(ctx, s, found); err != nil {
		plan.Problems = append(plan.Problems, err)
	}
	if d.method.advise(found, &plan); !found.owner {
		setup = append(setup, found.grants...)
	}
	for _, statement := range setup {
		plan.Setup = append(plan.Setup, statement+"\nGO")
	}
	if len(setup) > 0 {
		plan.Setup[0] = "USE " + sqlserver.Quote(found.database) + "\nGO\n" + plan.Setup[0]
	}
	plan.Tables = found.defineAfresh()
	return plan, nil
}

func (t *table) refusal() error { return fault.Table("%s cannot be read, since %s", t, t.unreadable) }

func (d *database) withObjects(ctx context.Context, use func(*session, object) error) error {
	s, err := connect(ctx, d.options)
	if err != nil {
		return err
	}
	defer s.close()
	server, err := d.readServer(ctx, s)
	if err != nil {
		return err
	}
	objects, err := d.method.installed(ctx, s, server)
	if err != nil {
		return fmt.Errorf("list Tailrace's objects: %w", err)
	}
	for _, o := range objects {
		if err := use(s, o); err != nil {
			return fmt.Errorf("remove %s: %w", o.description, err)
		}
	}
	return nil
}

func (d *database) Installed(ctx context.Context) (lines []string, err error) {
	err = d.withObjects(ctx, func(_ *session, o object) error {
		lines = append(lines, o.description)
		return nil
	})
	return lines, err
}

func (d *database) Teardown(ctx context.Context) error {
	return d.withObjects(ctx, func(s *session, o object) error {
		return triggers.Persist(ctx, d.options, isLocked, func() error { return s.alter(ctx, o.removal) })
	})
}
