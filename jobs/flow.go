package jobs

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"tailrace/change"
	"tailrace/jobs/spec"
)

// flow reads, maps and writes rows.
func (a *attempt) flow(ctx context.Context) error {
	return a.deliver(ctx, func(d *delivery) error {
		use := func(in *stream) error {
			return d.through(ctx, a.step.Through, in, func(in *stream) error { return d.pump(ctx, in, a.step.Write) })
		}
		if a.step.Read.Changes != nil {
			return d.readChanges(ctx, a.step.Read.Changes, use)
		}
		if err := d.beginIfChanging(ctx, a.step.Read); err != nil {
			return err
		}
		return d.read(ctx, a.step.Read, use)
	})
}

// beginIfChanging has a read such as DELETE ... RETURNING commit with the outputs, and not before them.
func (d *delivery) beginIfChanging(ctx context.Context, r *spec.Read) error {
	for _, input := range r.Inputs {
		if err := d.beginIfChanging(ctx, input.Value); err != nil {
			return err
		}
	}
	if !r.Database.Given() || !r.Query.Given() || d.preview != nil {
		return nil
	}
	db, err := d.source(r.Database)
	if err != nil {
		return err
	}
	query, err := d.fragment(r.Query, db.syntax, d.scope)
	if err != nil || !query.changesRows() {
		return err
	}
	targets, err := d.targets(d.step.Write)
	switch {
	case err != nil:
		return err
	case query.takesRows() && d.step.CommitEvery > 0 && slices.Contains(targets, db):
		return errors.New("commit_every would commit all that the read has changed with the first rows: leave it out")
	case query.takesRows() && d.shared != nil && !d.shared.covers(db):
		return errors.New("the read changes another database than its transaction's, and a rollback would lose the rows: move the step out of the transaction")
	}
	d.changedSources = append(d.changedSources, db)
	all, err := d.targets(append(slices.Clip(d.step.Write), &spec.Write{Database: r.Database}))
	for i := 0; i < len(all) && err == nil; i++ {
		err = d.begin(ctx, all[i])
	}
	return err
}

// targets lists the database of each output that is a table, in an order that all steps share.
func (d *delivery) targets(writes []*spec.Write) (targets []*database, _ error) {
	for _, w := range append(slices.Clip(writes), d.step.Rejects) {
		if w != nil && w.Database.Given() && d.preview == nil {
			db, err := d.database(w.Database)
			if err != nil {
				return nil, err
			}
			targets = append(targets, db)
		}
	}
	slices.SortFunc(targets, func(a, b *database) int { return cmp.Compare(a.endpoint.URL, b.endpoint.URL) })
	return targets, nil
}

// pump passes a stream through the lookups to the outputs.
func (d *delivery) pump(ctx context.Context, in *stream, writes []*spec.Write) error {
	if err := d.expectTarget(ctx, in, writes); err != nil {
		return err
	}
	m, err := d.newMapper(ctx, in)
	if err != nil {
		return err
	}
	// A staged table would wait for ever for a file that a transaction of the same step holds.
	targets, err := d.targets(writes)
	for i := 0; len(targets) > 1 && i < len(targets) && err == nil; i++ {
		err = d.begin(ctx, targets[i])
	}
	if err != nil {
		return err
	}
	if err := m.openOutputs(ctx, in, writes); err != nil {
		return err
	} else if err := m.findOffset(); err != nil {
		return err
	}
	if d.movers != nil && m.movesWhole() {
		d.movers.start(d, m.outputs[0], in)
		return d.movers.ctx.Err()
	} else if d.movers != nil {
		d.movers.busy.Wait() // They have the source's connections.
	}
	outputs, err := m.takeTurns(writes)
	if err == nil {
		err = emptyReplaced(ctx, outputs, false)
	}
	if err != nil {
		return err
	}
	group, flowing := errgroup.WithContext(ctx)
	readers := 1
	for _, o := range outputs {
		for range max(o.sink.writers, 1) {
			group.Go(func() error { return o.explain(o.drain(flowing)) })
		}
		if len(outputs) == 1 {
			readers = max(o.sink.writers, 1)
		}
	}
	group.Go(func() error { return m.feed(flowing, in, readers) })
	err = group.Wait()
	if d.count(m.counts); err == nil {
		err = emptyReplaced(ctx, outputs, true)
	}
	for i := 0; i < len(outputs) && err == nil; i++ {
		err = outputs[i].explain(outputs[i].finish(ctx))
	}
	for _, o := range m.outputs {
		if !o.sink.counts {
			d.count(Counts{Inserted: o.total})
		}
	}
	if m.cutShort {
		return cmp.Or(err, errEnough)
	}
	return err
}

// expectTarget has a file that goes straight into a table read with that table's types.
func (d *delivery) expectTarget(ctx context.Context, in *stream, writes []*spec.Write) error {
	if in.file == nil || len(writes) != 1 || writes[0].Maps() || !writes[0].Database.Given() || d.preview != nil {
		return nil
	}
	db, err := d.database(writes[0].Database)
	if err != nil || db.syntax.Untyped {
		return err
	}
	name, err := d.targetName(db, writes[0], in.table)
	if err != nil {
		return err
	}
	return db.use(ctx, d.transactionIn(db), func(s session) error {
		table, err := d.existing(ctx, s, name)
		if table == nil || err != nil {
			return err
		}
		var columns []change.Column
		for _, c := range table.Columns {
			columns = append(columns, change.Column{Name: c.Name, Type: c.Type})
		}
		in.file.Expect(columns)
		in.table.Columns = in.file.Table().Columns
		return nil
	})
}
