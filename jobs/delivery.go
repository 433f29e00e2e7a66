package jobs

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/jobs/format"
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
	afterCommit []func() error
	cleanups    []func()
	// written has the tables and files, none of which is written twice in a copy.
	written map[string]bool
	// movers is set while a copy exports tables.
	movers *movers
	// described has the tables that a copy writes, by [database.tableKey], with nil for a missing one.
	described map[string]*dialect.Table
	// changedSource is the database that the read itself changes. It commits last, as it may lose the rows.
	changedSource *database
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
	inner.own, a.frame = map[*database]*transaction{}, &inner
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
	expected := &commitment{Steps: []*StepRecord{a.entry(true)}, More: len(d.afterCommit) > 0}
	expected.repeat = d.placed && expected.More
	transactions := slices.Collect(maps.Values(d.own))
	if at := slices.Index(transactions, d.own[d.changedSource]); at >= 0 {
		transactions = append(slices.Delete(transactions, at, at+1), d.own[d.changedSource])
	}
	if err := d.commit(ctx, expected, transactions, late); err != nil {
		return err
	}
	d.committed = true
	for _, commit := range d.afterCommit {
		if err := commit(); err != nil {
			return err
		}
	}
	return nil
}

// settleAdditions minds that a shared transaction, if it fails, repeats the step.
func (d *delivery) settleAdditions() error {
	for _, db := range d.addsTo {
		if d.shared.covers(db) {
			d.shared.added.Store(true)
		} else if d.shared != nil {
			return d.expectPart(db)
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

func (d *delivery) fileSink(w *spec.Write, table *change.Table) (*sink, error) {
	path, err := d.filePath(w.File)
	if err == nil {
		err = d.claim(path)
	}
	if err != nil {
		return nil, err
	}
	file, err := format.Create(path, table, w.Options)
	if err != nil {
		return nil, err
	}
	d.cleanups = append(d.cleanups, func() { _ = file.Close() })
	d.afterCommit = append(d.afterCommit, func() error {
		defer func() { d.warn(file.Warnings()...) }()
		return file.Commit()
	})
	return &sink{
		columns: table.Columns,
		drain:   func(_ context.Context, rows change.RowReader) error { return rows(file.Write) },
		finish:  func(context.Context) error { return file.Finish() },
	}, nil
}

// claim refuses a second writer of a file, or of a copy's table.
func (d *delivery) claim(name string) error {
	if d.written[name] {
		return fmt.Errorf("the step would write %s twice", name)
	}
	d.written[name] = true
	return nil
}
