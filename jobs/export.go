package jobs

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/spool"
)

// movers take the parts of a copy's tables, each from its reader straight to a writer, so that tables overlap.
type movers struct {
	*errgroup.Group
	ctx context.Context
	// busy counts the parts that have not ended.
	busy sync.WaitGroup
}

// movesWhole reports whether the rows need nothing but a look at their values.
func (m *mapper) movesWhole() bool {
	o := m.outputs[0]
	return o.sink.parallel && m.rejects == nil && o.when == nil && !o.spec.Maps() &&
		!slices.ContainsFunc(o.columns, func(c outputColumn) bool { return c.convert != nil })
}

// start returns once all parts are under way. The last to end finishes the table.
func (v *movers) start(d *delivery, o *output, in *stream) {
	var unfinished atomic.Int64
	parts := in.parts
	if len(parts) == 0 {
		parts = newStream(nil, change.Rows{}.Reader()).parts
	}
	unfinished.Store(int64(len(parts)))
	for _, part := range parts {
		v.busy.Add(1)
		v.Go(func() error {
			defer v.busy.Done()
			rows, err := o.move(v.ctx, part)
			if d.count(Counts{Read: rows, Inserted: rows}); err == nil && unfinished.Add(-1) == 0 {
				err = o.sink.finish(v.ctx)
			}
			if err != nil {
				return fmt.Errorf("copy %s: %w", in.table, o.explain(err))
			}
			return nil
		})
	}
}

func (o *output) move(ctx context.Context, part capture.Part) (rows int64, err error) {
	var cells []change.Cell
	err = o.sink.drain(ctx, func(emit func(change.Rows) error) error {
		return part.Read(ctx, func(chunk change.Rows) error {
			for row := range chunk.All() {
				if rows++; o.plain {
					continue
				}
				cells = row.Cells(cells)
				for i, cell := range cells {
					if err := o.columns[i].check(cell); err != nil {
						return fmt.Errorf("column %s: %w (a rejects output would take such rows)", o.columns[i].name, err)
					}
				}
			}
			return emit(chunk)
		})
	})
	return rows, err
}

// export reads all tables from one snapshot, each in parallel parts.
func (c copier) export(ctx context.Context, db *database) error {
	snapshot, catalog, err := db.engine.Source(capture.Options{
		URL: db.endpoint.Resolve, Wants: c.patterns.Match, Connections: max(c.step.Writers, defaultWriters), Logger: c.Logger,
	}).Export(ctx)
	if err != nil {
		return err
	}
	defer snapshot.Close()
	tables, err := choose(catalog.Sorted(), slices.DeleteFunc(slices.Clone(c.patterns), func(p string) bool { return strings.HasPrefix(p, "!") }))
	if err != nil {
		return err
	}
	stoppable, stop := context.WithCancel(ctx)
	group, moving := errgroup.WithContext(stoppable)
	group.SetLimit(cmp.Or(c.step.Writers, defaultWriters))
	c.movers = &movers{Group: group, ctx: moving}
	next, wait := readAhead(stoppable, snapshot, tables)
	defer wait()
	defer stop()
	err = c.each(ctx, tables, func(table *change.Table) error {
		parts, err := next()
		if err != nil {
			return err
		}
		return c.write(ctx, table, &stream{table: table, parts: parts})
	})
	if err != nil && moving.Err() == nil {
		stop()
		_ = group.Wait() // The parts end for this error.
		return err
	}
	return cmp.Or(group.Wait(), err)
}

const (
	tablesAhead = 8
	// smallTable is the number of rows up to which round trips may take longer than the rows.
	smallTable  = 5000
	aheadMemory = 16 << 20
)

// readAhead gives each table's parts in turn. Among many tables it splits the next ones meanwhile, and reads those that are small.
// The end of ctx stops that, and wait then frees what was read.
func readAhead(ctx context.Context, snapshot capture.Snapshot, tables []*change.Table) (next func() ([]capture.Part, error), wait func()) {
	budget, many := spool.NewBudget(aheadMemory), len(tables) > tablesAhead
	kept, splits := make([]*spool.Spool, len(tables)), make([]func() ([]capture.Part, error), len(tables))
	for i, table := range tables {
		kept[i] = spool.New(budget)
		splits[i] = sync.OnceValues(func() ([]capture.Part, error) {
			parts, err := snapshot.Split(ctx, table)
			if err != nil || !many || len(parts) != 1 || parts[0].EstimatedRows > smallTable {
				return parts, err
			}
			return newStream(nil, func(emit func(change.Rows) error) error {
				defer kept[i].Close()
				return kept[i].Read(emit)
			}).parts, parts[0].Read(ctx, kept[i].Append)
		})
	}
	var running sync.WaitGroup
	given, started := 0, 0
	next = func() ([]capture.Part, error) {
		for given++; many && started < min(given+tablesAhead, len(tables)); started++ {
			split := splits[started]
			running.Go(func() { _, _ = split() }) // Its turn finds the same outcome.
		}
		return splits[given-1]()
	}
	return next, func() {
		running.Wait()
		for _, rows := range kept {
			rows.Close()
		}
	}
}
