package jobs

import (
	"cmp"
	"context"
	"slices"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/dialect"
)

func retypes(from, to *dialect.Table) bool {
	names := namesAt(to.Columns)
	return slices.ContainsFunc(from.Columns, func(column dialect.Column) bool {
		at := position(names, column.Name)
		return at >= 0 && to.Columns[at].SQL != column.SQL
	})
}

// copyWithin moves no row out of the database, unless a column changes its type: the database would round.
func (c copier) copyWithin(ctx context.Context, db *database, table *change.Table) error {
	query, err := c.selection(db, shortName(table), c.from, c.scope)
	if err != nil {
		return err
	}
	bound, err := query.bind(db)
	if err != nil {
		return err
	}
	name, err := c.targetName(db, c.to, table)
	if err != nil {
		return err
	}
	rows := *table
	var original, existing *dialect.Table
	if err := c.within(ctx, db, func(s session) (err error) {
		if rows.Columns, err = s.columnsOf(ctx, bound); err == nil {
			original, err = s.Describe(ctx, shortName(table))
		}
		if err == nil {
			existing, err = c.existing(ctx, s, name)
		}
		return err
	}); err != nil || original == nil {
		return cmp.Or(err, capture.ErrTableChanged)
	}
	if existing != nil && retypes(original, existing) {
		return c.copyRows(ctx, db, table)
	}
	rows.Key = keyAmong(rows.Columns, keyNames(original))
	t, err := c.target(ctx, c.to, &rows)
	if err != nil {
		return err
	}
	for i, column := range rows.Columns {
		if at := position(namesAt(original.Columns), column.Name); at >= 0 && !t.exists {
			t.table.Columns[i].SQL = original.Columns[at].SQL
		}
	}
	if bound.SQL = t.insertInto() + bound.SQL; !t.exists {
		bound.SQL += t.inKeyOrder(columnNames(rows.Columns))
	}
	return c.within(ctx, db, func(s session) (err error) {
		// A key is sooner built than kept up.
		indexesLast := !t.exists && !db.Traits().CommitsDDL
		if indexesLast {
			err = s.Create(ctx, t.table)
		} else {
			err = t.prepare(ctx, s)
		}
		if err != nil {
			return err
		}
		outcome, err := s.Run(ctx, bound, nil)
		if c.count(Counts{Read: outcome.Changed, Inserted: outcome.Changed}); err != nil || !indexesLast {
			return err
		}
		return s.Index(ctx, t.table)
	})
}
