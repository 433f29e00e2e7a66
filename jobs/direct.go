package jobs

import (
	"context"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/jobs/spec"
)

func (t *target) insertInto() string {
	return "INSERT INTO " + t.table.Name.SQL(t.db) + " (" + dialect.Names(t.db, t.table.Columns) + ") "
}

func (d *delivery) empty(ctx context.Context, s session, name dialect.Name) error {
	deleted, err := s.Exec(ctx, "DELETE FROM "+name.SQL(s))
	d.count(Counts{Deleted: deleted})
	return err
}

// prepare readies the table within the transaction.
func (t *target) prepare(ctx context.Context, s session) error {
	if !t.exists {
		return s.ensure(ctx, t.table)
	} else if t.mode == spec.Replace {
		return t.empty(ctx, s, t.table.Name)
	}
	return nil
}

// inKeyOrder ends a query that gives the table's columns these names, or is empty if the rows go in as fast in any order.
func (t *target) inKeyOrder(names []string) string {
	// A table with another key may number the rows as they come.
	if t.db.syntax.InKeyOrder == nil || t.exists && !t.byPrimaryKey {
		return ""
	}
	key := t.table.Pick(t.table.Key)
	for i, at := range t.table.Key {
		key[i].Name = names[at]
	}
	return t.db.syntax.InKeyOrder(key)
}

// writers returns how a batch is written, and a gatherer if it is better to write all at once.
func (t *target) writers(w *spec.Write) (write func(context.Context, session, change.Rows) error, _ *gatherer) {
	columns := dialect.StageColumns(t.table.Columns)
	if t.mode == spec.Upsert {
		u := &upserter{t, &dialect.Table{Columns: columns}, w.DeleteWhen.Given()}
		if !t.db.syntax.Scans {
			return u.write, nil
		}
		return u.write, u.gatherer()
	}
	write = func(ctx context.Context, s session, rows change.Rows) error {
		return s.Append(ctx, t.table, rows.Reader())
	}
	order := t.inKeyOrder(namesAt(columns))
	if order == "" {
		return write, nil
	}
	return write, &gatherer{target: t, columns: columns, only: write, all: func(ctx context.Context, s session, table string) error {
		return dialect.ExecAll(ctx, s, t.insertInto()+"SELECT "+dialect.Names(s, columns)+" FROM "+table+order+", number")
	}}
}

// writeDirectly writes each batch in the delivery's transaction.
func (t *target) writeDirectly(ctx context.Context, w *spec.Write, into *sink) error {
	var progress *checkpoint
	if err := t.within(ctx, t.db, func(s session) (err error) {
		if t.step.CommitEvery > 0 {
			if progress, err = t.loadCheckpoint(ctx, s, w); err != nil {
				return err
			}
			into.finish = progress.finish
		}
		if t.exists {
			return nil
		}
		return s.ensure(ctx, t.table)
	}); err != nil {
		return err
	}
	into.direct, t.replaces = t, t.exists && t.mode == spec.Replace && (progress == nil || progress.committed.Rows == 0)
	write, gathering := t.writers(w)
	if into.counts = t.mode == spec.Upsert; gathering != nil && progress == nil {
		write, into.finish = gathering.write, gathering.finish
	}
	into.drain = func(ctx context.Context, batches change.RowReader) error {
		return batches(func(rows change.Rows) error {
			return t.within(ctx, t.db, func(s session) error {
				if progress != nil {
					return progress.write(ctx, s, rows, write)
				}
				return write(ctx, s, rows)
			})
		})
	}
	return nil
}
