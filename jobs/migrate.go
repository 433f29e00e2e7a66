package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"github.com/golang-migrate/migrate/v4"
	migratedb "github.com/golang-migrate/migrate/v4/database"
	"github.com/golang-migrate/migrate/v4/source"
	"github.com/golang-migrate/migrate/v4/source/iofs"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/jobs/formula"
)

func (a *attempt) migrate(ctx context.Context) error {
	step := a.step.Migrate
	db, err := a.database(step.Database)
	if err != nil {
		return err
	} else if a.shared != nil {
		return errors.New("a migration cannot stand within the transaction of a parent job")
	}
	settings, err := a.texts(step.Dir, step.To)
	if err != nil {
		return err
	}
	m := &migrator{attempt: a, ctx: ctx, dir: a.spec.Resolve(settings[0])}
	if m.files, err = listMigrations(m.dir); err != nil {
		return err
	}
	files, err := iofs.New(os.DirFS(m.dir), ".")
	if err != nil {
		return err
	}
	return db.use(ctx, nil, func(s session) error {
		m.session = s
		columns := []change.Column{{Name: "version", Type: change.Type{Kind: change.Int64}}, {Name: "dirty", Type: change.Type{Kind: change.Bool}}}
		if m.table, err = s.plan(ctx, &change.Table{Columns: columns, Key: []int{0}}, db.tableName(cmp.Or(step.Table, "schema_migrations"))); err != nil {
			return err
		}
		if err := s.ensure(ctx, m.table); err != nil {
			return err
		}
		migrations, err := migrate.NewWithInstance("files", files, "tailrace", m)
		if err != nil {
			return err
		}
		return m.explain(moveTo(migrations, settings[1]))
	})
}

// listMigrations refuses the SQL files that the library would pass over.
func listMigrations(dir string) (*source.Migrations, error) {
	entries, err := os.ReadDir(dir)
	files := source.NewMigrations()
	for _, entry := range entries {
		if file, err := source.Parse(entry.Name()); err == nil && file.Version > 0 {
			files.Append(file)
		} else if filepath.Ext(entry.Name()) == ".sql" {
			return nil, fmt.Errorf("the migration %s is not named like 1_create.up.sql or 1_create.down.sql", entry.Name())
		}
	}
	return files, err
}

func moveTo(migrations *migrate.Migrate, version string) error {
	number, err := strconv.ParseUint(version, 10, 63)
	switch {
	case version == "":
		return migrations.Up()
	case err != nil:
		return errors.New("to must be a version's number")
	case number == 0:
		return migrations.Down()
	default:
		return migrations.Migrate(uint(number))
	}
}

// migrator is the library's driver for every engine. Each migration and its version commit together where DDL allows that.
type migrator struct {
	// Driver stands for Open, Close and Drop, which nothing calls.
	migratedb.Driver
	attempt *attempt
	ctx     context.Context
	session session
	table   *dialect.Table
	dir     string
	files   *source.Migrations
	// version is the one last read or written, and next the file that is to run.
	version int
	next    *source.Migration
}

func (m *migrator) explain(err error) error {
	if dirty, found := errors.AsType[migrate.ErrDirty](err); found {
		return fmt.Errorf("migration %d is running elsewhere or has stopped half way: finish or undo it by hand, then correct version and dirty in %s", dirty.Version, m.table.Name)
	} else if errors.Is(err, migrate.ErrNoChange) {
		return nil
	}
	return err
}

// Lock has nothing to do, since SetVersion fails if another process has come between.
func (*migrator) Lock() error   { return nil }
func (*migrator) Unlock() error { return nil }

func (m *migrator) Version() (version int, dirty bool, err error) {
	rows, err := m.session.Query(m.ctx, "SELECT version, dirty FROM "+m.table.Name.SQL(m.session))
	if m.version = migratedb.NilVersion; len(rows) > 0 && err == nil {
		dirty, _ = strconv.ParseBool(rows[0][1])
		m.version, err = strconv.Atoi(rows[0][0])
	}
	return m.version, dirty, err
}

// SetVersion is called before a migration with dirty, and after it without.
func (m *migrator) SetVersion(version int, dirty bool) (err error) {
	if dirty {
		if m.next, _ = m.files.Down(uint(m.version)); version > m.version {
			m.next, _ = m.files.Up(uint(version))
		}
		if m.next == nil {
			return fmt.Errorf("no file leads from version %d to %d", max(m.version, 0), max(version, 0))
		}
		if err := m.session.Begin(m.ctx); err != nil {
			return err
		}
	}
	removed, err := m.session.Exec(m.ctx, fmt.Sprintf("DELETE FROM %s WHERE version = %d", m.table.Name.SQL(m.session), m.version))
	if err != nil {
		return err
	}
	others, err := m.session.Query(m.ctx, "SELECT 1 FROM "+m.table.Name.SQL(m.session))
	if err != nil || len(others) > 0 || removed == 0 && m.version != migratedb.NilVersion {
		return cmp.Or(err, errors.New("another process is migrating this database"))
	}
	if m.version = version; dirty || version != migratedb.NilVersion {
		row := append(change.AppendInt(change.BeginRow(nil, 2), change.Int64, int64(version)), formula.Bool(dirty).Cell()...)
		err = m.session.Append(m.ctx, m.table, change.Rows(row).Reader())
	}
	if err != nil || dirty {
		return err
	}
	m.attempt.Logger.Info("migrated", "step", m.attempt.path, "file", m.next.Raw)
	return m.session.Commit(m.ctx)
}

// Run reads the file anew, so that errors can name it.
func (m *migrator) Run(content io.Reader) error {
	if _, err := io.Copy(io.Discard, content); err != nil {
		return err
	}
	compiled, err := loadScript(filepath.Join(m.dir, m.next.Raw), m.session.syntax, m.attempt.scope)
	if err != nil {
		return err
	}
	return m.attempt.execute(m.ctx, m.session, compiled, nil)
}
