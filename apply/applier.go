package apply

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"tailrace/apply/staged"
	"tailrace/change"
	"tailrace/internal/fault"
	"tailrace/publish"
	"tailrace/subscribe"
)

// progressEvery is how long an offset that changed no rows may go unstored.
const progressEvery = 10 * time.Second

// Options are what an applier is made from.
type Options struct {
	Target *staged.Target
	Log    *publish.Log
	Cursor *subscribe.Cursor
	// Wants reports whether the subscriber takes a table.
	Wants func(*change.Table) bool
	// IgnoresNewColumns keeps each table to the columns that it was first loaded with.
	IgnoresNewColumns bool
	Logger            *slog.Logger
}

// Applier writes a log to a target. Only Run's goroutine touches the state;
// the other methods hand their work to it.
type Applier struct {
	Options
	window
	requests chan request
	// limit, unless 0, is an offset that the applier must not pass.
	limit      atomic.Uint64
	limitMoved chan struct{}

	*state
	live *replay
	// faults are the tables to mark stale once the state has been read again.
	faults map[change.TableID]string
	// distrust, if set, is why the log cannot be read on from the target's offset.
	distrust string
	sighted  *sighting
}

type request struct {
	work func(context.Context) error
	done chan error
}

// New does not connect.
func New(options Options) *Applier {
	return &Applier{
		Options: options, requests: make(chan request), limitMoved: make(chan struct{}, 1), faults: make(map[change.TableID]string),
		window: window{counters: make(map[change.TableID]*Counters)},
	}
}

// tableError is a failure that the other tables need not share.
type tableError struct {
	id change.TableID
	error
}

func (e tableError) Unwrap() error { return e.error }

func blame(id change.TableID, err error) error {
	if _, blamed := errors.AsType[tableError](err); !blamed && (fault.IsTable(err) || fault.IsSetting(err)) {
		return tableError{id, err}
	}
	return err
}

// Run applies changes until ctx ends or the target fails. It can then be called again.
func (a *Applier) Run(ctx context.Context) error {
	defer a.show(func(v *View) { v.Ready = false })
	clear(a.faults)
	for {
		err := a.follow(ctx)
		failure, blamed := errors.AsType[tableError](err)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case blamed && a.faults[failure.id] == "":
			a.faults[failure.id] = failure.Error()
		case errors.Is(err, publish.ErrDamaged) && a.distrust == "":
			a.distrust = err.Error()
		default:
			return err
		}
	}
}

func (a *Applier) follow(ctx context.Context) error {
	if err := a.resume(ctx); err != nil {
		return err
	}
	defer a.live.reader.Close()
	defer a.live.clock.close()
	defer a.rollback()
	for {
		head, advanced := a.watch()
		var progressDue <-chan time.Time
		if head > a.at.Offset {
			if err := a.applyBatch(ctx, head); err != nil {
				return err
			}
			advanced = nil
		} else if a.progress.Offset != a.at.Offset {
			progressDue = time.After(progressEvery - time.Since(a.storedAt))
		}
		if err := a.serve(ctx, advanced, progressDue); err != nil {
			return err
		}
	}
}

// watch is that of the log, within the limit.
func (a *Applier) watch() (head change.Offset, advanced <-chan struct{}) {
	head, advanced = a.Log.Watch()
	if limit := change.Offset(a.limit.Load()); limit != 0 {
		head = min(head, limit)
	}
	return head, advanced
}

// serve waits for the log to advance, unless advanced is nil, and takes a request if there is one.
func (a *Applier) serve(ctx context.Context, advanced <-chan struct{}, progressDue <-chan time.Time) error {
	var r request
	select {
	case r = <-a.requests:
	default:
		if advanced == nil {
			return ctx.Err()
		}
		select {
		case r = <-a.requests:
		case <-advanced:
			return nil
		case <-a.limitMoved:
			return nil
		case <-progressDue:
			return a.commit(ctx)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	err := r.work(ctx)
	r.done <- err
	return err
}

// do runs work between two batches. If it fails, so does Run.
func (a *Applier) do(ctx context.Context, work func(context.Context) error) error {
	r := request{work: work, done: make(chan error, 1)}
	select {
	case a.requests <- r:
		return <-r.done
	case <-ctx.Done():
		return ctx.Err()
	}
}

// applyBatch applies whole transactions up to head, or as many as fit in memory.
func (a *Applier) applyBatch(ctx context.Context, head change.Offset) error {
	for began := time.Now(); head > a.live.reader.Offset(); head = a.gather(began) {
		if err := a.live.run(ctx, head); err != nil {
			return err
		}
	}
	return a.finishBatch(ctx)
}

// gather returns how far the batch should go on. Each table in it takes statements of its
// own, so a backlog that touches many waits a little for the rest of a burst.
func (a *Applier) gather(began time.Time) change.Offset {
	const manyTables, late, waitPerTable, longest = 100, time.Second, 20 * time.Microsecond, 250 * time.Millisecond
	at := a.live.reader.Checkpoint()
	if a.session != nil || a.altered || len(a.live.pending) < manyTables || time.Since(at.Time) < late || time.Since(began) > longest {
		return 0
	}
	head, advanced := a.watch()
	if head <= at.Offset {
		select {
		case <-advanced:
			head, _ = a.watch()
		case <-time.After(min(time.Duration(len(a.live.pending))*waitPerTable, longest)):
		}
	}
	return head
}

// finishBatch commits at the last Commit that was read.
func (a *Applier) finishBatch(ctx context.Context) error {
	if err := a.live.flush(ctx); err != nil {
		return err
	}
	a.at = a.live.reader.Checkpoint()
	if a.session == nil && !a.altered && time.Since(a.storedAt) < progressEvery {
		a.showProgress()
		return nil
	}
	if a.session != nil {
		fault.Reach(fault.RowsWritten)
	}
	return a.commit(ctx)
}
