package jobs

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"tailrace/change"
	"tailrace/config"
	"tailrace/internal/dialect"
	"tailrace/jobs/format"
	"tailrace/jobs/formula"
	"tailrace/jobs/spec"
)

// copier is one copy step. It commits its tables together.
type copier struct {
	*delivery
	from     *spec.Read
	to       *spec.Write
	patterns config.Patterns
}

func (a *attempt) copy(ctx context.Context) error {
	patterns, err := a.texts(a.step.Copy.Tables...)
	if err != nil {
		return err
	}
	return a.deliver(ctx, func(d *delivery) error {
		c := copier{d, a.step.Copy.From, a.step.Copy.To, patterns}
		if c.from.File.Given() {
			return c.fromFiles(ctx)
		}
		return c.fromDatabase(ctx)
	})
}

var escapeFileName = strings.NewReplacer("%", "%25", "/", "%2F", `\`, "%5C").Replace

// about returns a frame in which ${table} stands for one of a copy's tables.
func (f *frame) about(table *change.Table, step *spec.Copy) *frame {
	name := shortName(table).String()
	if step.From.File.Given() || step.To.File.Given() {
		name = escapeFileName(name)
	}
	return f.with(map[string]formula.Value{"table": formula.Text(name)})
}

// about calls work in such a frame.
func (c copier) about(table *change.Table, work func() error) error {
	outer := c.frame
	defer func() { c.frame = outer }()
	c.frame = outer.about(table, c.step.Copy)
	if err := work(); err != nil {
		return fmt.Errorf("copy %s: %w", table, err)
	}
	return nil
}

// each copies the chosen tables.
func (c copier) each(ctx context.Context, tables []*change.Table, copyTable func(*change.Table) error) error {
	if len(tables) == 0 {
		return errors.New("there is no table to copy")
	}
	if err := c.makeRoom(ctx, tables); err != nil {
		return err
	}
	for _, table := range tables {
		if err := c.about(table, func() error { return copyTable(table) }); err != nil {
			return err
		}
	}
	return nil
}

func (c copier) write(ctx context.Context, table *change.Table, in *stream) error {
	named := *in.table
	named.Schema, named.Name, named.InDefaultSchema = table.Schema, table.Name, table.InDefaultSchema
	in.table = &named
	err := c.pump(ctx, in, []*spec.Write{c.to})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

func (c copier) fromFiles(ctx context.Context) error {
	const mark = "\x00"
	pattern, err := c.with(map[string]formula.Value{"table": formula.Text(mark)}).filePath(c.from.File)
	if err != nil {
		return err
	}
	before, after, _ := strings.Cut(pattern, mark)
	found, _ := filepath.Glob(escapeGlob(before) + "*" + escapeGlob(after))
	var tables []*change.Table
	paths := map[*change.Table]string{}
	for _, path := range found {
		if strings.HasSuffix(path, format.SchemaSuffix) {
			continue
		}
		table := &change.Table{Name: path[len(before) : len(path)-len(after)]}
		if name, err := url.PathUnescape(table.Name); err == nil {
			table.Name = name
		}
		// Only the file can tell a schema from a name with a dot.
		if file, err := format.Open(path, c.from.Options); err == nil {
			if dumped := file.Table(); shortName(dumped).String() == table.Name {
				table = &change.Table{Schema: dumped.Schema, Name: dumped.Name, InDefaultSchema: dumped.InDefaultSchema}
			}
			file.Close()
		}
		tables, paths[table] = append(tables, table), path
	}
	if tables, err = choose(tables, c.patterns); err != nil {
		return err
	}
	return c.each(ctx, tables, func(table *change.Table) error {
		return c.readFile(paths[table], c.from.Options, func(in *stream) error { return c.write(ctx, table, in) })
	})
}

func (c copier) fromDatabase(ctx context.Context) error {
	db, err := c.source(c.from.Database)
	if err != nil {
		return err
	}
	tables, err := c.listTables(ctx, db)
	if err == nil {
		tables, err = choose(tables, c.patterns)
	}
	if err != nil {
		return err
	}
	to, _ := c.database(c.to.Database)
	asIs := !c.to.Maps() && c.to.Mode != spec.Upsert && c.step.CommitEvery == 0 && c.step.Rejects == nil && c.preview == nil
	switch {
	case to == db && asIs:
		return c.each(ctx, tables, func(table *change.Table) error { return c.copyWithin(ctx, db, table) })
	case db.engine.Source != nil && c.from.Select == nil && !c.from.Where.Given() && !c.shared.covers(db) && c.step.CommitEvery == 0:
		return c.export(ctx, db)
	default:
		return c.copySelections(ctx, db, tables)
	}
}

// copySelections queries each table, and all in one snapshot.
func (c copier) copySelections(ctx context.Context, db *database, tables []*change.Table) error {
	targets, err := c.targets([]*spec.Write{c.to})
	if err != nil {
		return err
	}
	// The writing may need the only session.
	if needed := db.syntax.OneSession && slices.Contains(targets, db); !needed && !c.shared.covers(db) && c.preview == nil {
		if c.snapshot, err = db.beginWith(ctx, dialect.JobSession.BeginSnapshot); err != nil {
			return err
		}
		defer c.snapshot.session.Release()
	}
	return c.each(ctx, tables, func(table *change.Table) error { return c.copyRows(ctx, db, table) })
}

func (c copier) copyRows(ctx context.Context, db *database, table *change.Table) error {
	return c.readTable(ctx, db, shortName(table), c.from, func(in *stream) error { return c.write(ctx, table, in) })
}
