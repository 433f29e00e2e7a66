package jobs

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/jobs/spec"
)

// sink takes the rows of one output. Nothing of them shows before its delivery commits.
type sink struct {
	// columns are those of the output, with the types that the sink takes.
	columns []change.Column
	// fits, if set, returns a test for the values that a column can hold, or nil.
	fits func(column int) func([]byte) bool
	// key has the columns that must not be NULL.
	key []int
	// writers is how many goroutines call drain, if more than one.
	writers int
	// parallel says that drain can be called any number of times, beside those of other sinks.
	parallel bool
	// drain is given batches.
	drain func(ctx context.Context, batches change.RowReader) error
	// finish, if set, follows the last batch.
	finish func(ctx context.Context) error
	// counts says that the sink counts its rows itself.
	counts bool
	// direct is set if drain writes to a table itself, and not to a stage.
	direct *target
}

// delivery is all that one step writes. It commits one transaction in each database, then the files and caches.
type delivery struct {
	*attempt
	// publishers run in the transactions just before they commit.
	publishers  []publisher
	files       []outputFile
	afterCommit []func() error
	cleanups    []func()
	// written has the tables and files, none of which is written twice in a copy.
	written map[string]bool
	// movers is set while a copy exports tables.
	movers *movers
	// described has the tables that a copy writes, by [database.tableKey], with nil for a missing one.
	described map[string]*dialect.Table
	// changedSources are the databases that the read itself changes. They commit after the files, as they may lose the rows.
	changedSources []*database
	// addsTo has the databases that would get rows twice if the step were repeated.
	addsTo []*database
	// placed says that the place of the changes commits with the rows, so that a repetition adds none twice.
	placed bool
	// delivered, if set, is the last of the changes being read that the tables have got from an earlier run.
	delivered change.Offset
	committed bool
}

// publisher is a last statement. They run by rank, which lets rows be deleted
// before any are inserted, and puts DDL last, where it may commit.
type publisher struct {
	db   *database
	rank int
	run  func(session) error
}

const (
	rankRows = iota
	rankDDL
)

// deliver commits what write has written.
func (a *attempt) deliver(ctx context.Context, write func(*delivery) error) (err error) {
	inner := *a.frame
	inner.own, inner.opened, inner.taken, a.frame = map[*database]*transaction{}, map[string]bool{}, new(atomic.Bool), &inner
	d := &delivery{attempt: a, written: map[string]bool{}}
	defer func() {
		for _, t := range d.own {
			t.session.Release()
		}
		for _, cleanup := range d.cleanups {
			cleanup()
		}
		if err != nil && a.step.CommitEvery == 0 {
			a.result.Counts = Counts{Read: a.result.Read, Rejected: a.result.Rejected}
		}
	}()
	if err := write(d); err != nil {
		return err
	}
	slices.SortStableFunc(d.publishers, func(a, b publisher) int { return cmp.Compare(a.rank, b.rank) })
	var late []publisher
	for _, p := range d.publishers {
		if p.rank == rankDDL && p.db.Traits().CommitsDDL {
			late, err = append(late, p), d.begin(ctx, p.db)
		} else {
			err = d.within(ctx, p.db, p.run)
		}
		if err != nil {
			return err
		}
	}
	if err := d.settleAdditions(); err != nil {
		return err
	}
	if err := d.commitAll(ctx, late); err != nil {
		return err
	}
	for _, commit := range d.afterCommit {
		if err := commit(); err != nil {
			return err
		}
	}
	return nil
}

// commitAll ends the transactions and puts the files in place.
func (d *delivery) commitAll(ctx context.Context, late []publisher) (err error) {
	expected := &commitment{Steps: []*StepRecord{d.entry(true)}, More: len(d.afterCommit) > 0}
	expected.repeat = d.placed && len(d.files)+len(d.afterCommit) > 0
	if expected.Receipts, err = d.rewrittenInputs(); err != nil {
		return err
	}
	var targets, sources []*transaction
	for db, t := range d.own {
		if slices.Contains(d.changedSources, db) {
			sources = append(sources, t)
		} else {
			targets = append(targets, t)
		}
	}
	if sources != nil {
		late = append(late, publisher{db: sources[0].session.database, run: func(session) error { return d.placeFiles() }})
	} else if d.files != nil && expected.Receipts == nil {
		expected.More = true
	}
	err = d.commit(ctx, expected, append(targets, sources...), late)
	if d.committed = err == nil; d.committed && sources == nil {
		return d.placeFiles()
	}
	return err
}

// settleAdditions minds that a shared transaction, if it fails, repeats the step.
func (d *delivery) settleAdditions() error {
	for _, db := range d.addsTo {
		if d.shared.covers(db) {
			d.shared.added.Store(true)
		} else if d.shared != nil {
			return d.expectPart(db.endpoint.String())
		}
	}
	return nil
}

// begin is not called while rows flow.
func (d *delivery) begin(ctx context.Context, db *database) error {
	if d.transactionIn(db) != nil {
		return nil
	}
	t, err := db.begin(ctx)
	if err == nil {
		d.own[db] = t
	}
	return err
}

// within runs work in the database's transaction.
func (d *delivery) within(ctx context.Context, db *database, work func(session) error) error {
	if err := d.begin(ctx, db); err != nil {
		return err
	}
	return db.use(ctx, d.transactionIn(db), work)
}

func (d *delivery) sink(ctx context.Context, w *spec.Write, table *change.Table) (*sink, error) {
	switch {
	case d.preview != nil && (d.step == d.preview.step || !w.Cache.Given()):
		return d.previewSink(w, table), nil
	case w.Cache.Given():
		return d.cacheSink(w, table)
	case w.File.Given():
		return d.fileSink(w, table)
	default:
		return d.tableSink(ctx, w, table)
	}
}

// claim refuses a second writer of a file, or of a copy's table.
func (d *delivery) claim(name string) error {
	if d.written[name] {
		return fmt.Errorf("the step would write %s twice", name)
	}
	d.written[name] = true
	return nil
}
