package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"tailrace/apply/staged"
	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/jobs/spec"
)

// target is a table that a step writes.
type target struct {
	*delivery
	db *database
	// table has the written columns in the order of the rows.
	table  *dialect.Table
	exists bool
	mode   string
	// replaces says that the rows there have yet to be deleted.
	replaces bool
	// byPrimaryKey says that the key of table is the existing table's own.
	byPrimaryKey bool
	// keepers has a test, or nil, for each column of an existing table.
	keepers []dialect.Keeper
}

// targetName is the written one, or else the one that a load would give a copy's source.
func (f *frame) targetName(db *database, w *spec.Write, source *change.Table) (dialect.Name, error) {
	if w.Table.Given() {
		name, err := f.text(w.Table)
		return db.tableName(name), err
	}
	return staged.New(db, "").NameOf(source, nil), nil
}

// existing is typed, unless a copy has asked already.
func (d *delivery) existing(ctx context.Context, s session, name dialect.Name) (*dialect.Table, error) {
	if table, known := d.described[s.tableKey(name)]; known {
		return table, nil
	}
	return s.typed(ctx, name)
}

// typed describes a table with the types of its cells, or returns nil.
func (s session) typed(ctx context.Context, name dialect.Name) (*dialect.Table, error) {
	table, err := s.Describe(ctx, name)
	if table == nil || s.syntax.Untyped {
		return table, err
	}
	columns, err := s.columnsOf(ctx, dialect.Statement{SQL: "SELECT " + dialect.Names(s, table.Columns) + " FROM " + name.SQL(s)})
	for i, column := range columns {
		// The cells come from anywhere, so none is trusted as the engine's own.
		table.Columns[i].Type, table.Columns[i].Type.Engine = column.Type, ""
	}
	return table, err
}

// target lays out a new table, or finds the rows' columns in the existing one.
func (d *delivery) target(ctx context.Context, w *spec.Write, rows *change.Table) (*target, error) {
	db, err := d.database(w.Database)
	if err != nil {
		return nil, err
	}
	name, err := d.targetName(db, w, rows)
	if err != nil {
		return nil, err
	}
	key, err := d.texts(w.Key...)
	if err != nil {
		return nil, err
	}
	t := &target{delivery: d, db: db, mode: w.Mode}
	if w.Mode != spec.Upsert && w.Mode != spec.Replace && !d.placed {
		d.addsTo = append(d.addsTo, db)
	}
	err = db.use(ctx, d.transactionIn(db), func(s session) error {
		existing, err := d.existing(ctx, s, name)
		if err != nil {
			return err
		}
		if t.exists = existing != nil; t.exists && len(key) == 0 && w.Mode == spec.Upsert {
			key = keyNames(existing)
		}
		keyed := *rows
		if len(key) > 0 || w.Mode != spec.Upsert && d.step.Copy == nil {
			if keyed.Key, err = positions(columnNames(rows.Columns), key); err != nil {
				return fmt.Errorf("the key: %w", err)
			}
		}
		if !t.exists {
			t.table, err = s.plan(ctx, &keyed, name)
		} else if t.table, err = fit(existing, &keyed); err == nil {
			t.keepers, err = s.keepers(ctx, t.table)
			t.byPrimaryKey = slices.Equal(slices.Sorted(slices.Values(keyNames(existing))), slices.Sorted(slices.Values(keyNames(t.table))))
		}
		return err
	})
	if err == nil && w.Mode == spec.Upsert && len(t.table.Key) == 0 {
		err = errors.New("upsert needs a key, and the table has none: give `key`")
	}
	if err == nil && d.step.Copy != nil && w != d.step.Rejects {
		err = d.claim(name.String())
	}
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", name, err)
	}
	return t, nil
}

func fit(existing *dialect.Table, rows *change.Table) (*dialect.Table, error) {
	found, err := positions(namesAt(existing.Columns), columnNames(rows.Columns))
	if err != nil {
		return nil, err
	}
	table := &dialect.Table{Name: existing.Name, Columns: existing.Pick(found), Key: rows.Key}
	for i := range table.Columns {
		table.Columns[i].Type = cmp.Or(table.Columns[i].Type, rows.Columns[i].Type)
	}
	return table, nil
}

func (t *target) fits(at int) func([]byte) bool {
	fits := t.db.Fits(t.table.Columns[at].Type)
	switch {
	case !t.exists || t.keepers[at] == nil:
		return fits
	case fits == nil:
		return t.keepers[at]
	default:
		return func(value []byte) bool { return fits(value) && t.keepers[at](value) }
	}
}

func (s session) keepers(ctx context.Context, table *dialect.Table) (keepers []dialect.Keeper, err error) {
	for _, column := range table.Columns {
		keeps := s.syntax.Keeps(column)
		if native, asks := s.JobSession.(dialect.NativeKeeper); asks && column.Type.Kind == change.Native {
			if keeps, err = native.KeepsNative(ctx, table.Name, column.Name); err != nil {
				return nil, err
			}
		}
		keepers = append(keepers, keeps)
	}
	return keepers, nil
}

func (d *delivery) tableSink(ctx context.Context, w *spec.Write, rows *change.Table) (*sink, error) {
	t, err := d.target(ctx, w, rows)
	if err != nil {
		return nil, err
	}
	s := &sink{fits: t.fits}
	for i, column := range t.table.Columns {
		s.columns = append(s.columns, change.Column{Name: rows.Columns[i].Name, Type: column.Type})
	}
	if !t.exists || w.Mode == spec.Upsert {
		s.key = t.table.Key
	}
	sorts := t.inKeyOrder(namesAt(t.table.Columns)) != ""
	if d.transactionIn(t.db) != nil || w.Mode == spec.Upsert || d.step.CommitEvery > 0 || (t.exists || sorts) && d.step.Writers < 2 {
		return s, t.writeDirectly(ctx, w, s)
	}
	return s, t.writeStaged(ctx, s)
}
