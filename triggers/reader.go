package triggers

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/fault"
)

const (
	// The pause between polls doubles, from the first to the second, while nothing changes.
	shortestPause   = 25 * time.Millisecond
	longestPause    = 200 * time.Millisecond
	longestOverhead = time.Second
	// RefreshInterval is how often tables that have no triggers are loaded again.
	RefreshInterval = 5 * time.Minute
	// purgeGrace lets a purge end after a stop.
	purgeGrace = 5 * time.Second
)

// reader is the state of one call of Stream.
type reader struct {
	session   Session
	feed      *capture.Feed
	meter     *capture.Meter
	snapshots <-chan chan capture.Snapshot

	at        position
	unpurged  bool
	refreshed time.Time
	// overhead is what the last poll took apart from its rows. Pausing as long spares a source with many tables.
	overhead time.Duration
	// The next poll answers these.
	catchUps []capture.CatchUp
	snapshot chan capture.Snapshot
}

func (r *reader) run(ctx context.Context) error {
	// An earlier run may have ended between its sync and its purge.
	if err := r.purge(ctx, false); err != nil {
		return err
	}
	for pause := shortestPause; ; pause = min(2*pause, longestPause) {
		before := r.at.serial
		err := r.poll(ctx)
		if err != nil && !errors.Is(err, ErrBusy) {
			return err
		}
		// A single run ends soon after it has caught up, and must leave no backlog behind.
		caughtUp := err == nil && len(r.catchUps) > 0
		if err := r.purge(ctx, caughtUp); err != nil {
			return err
		}
		if caughtUp {
			if err := r.feed.CaughtUp(r.catchUps...); err != nil {
				return err
			}
			r.catchUps = nil
		}
		if r.at.serial != before {
			pause = shortestPause
		}
		if err := r.wait(ctx, max(pause, r.overhead)); err != nil {
			return err
		}
	}
}

// wait returns after the pause, or as soon as someone wants a poll.
func (r *reader) wait(ctx context.Context, pause time.Duration) error {
	snapshots := r.snapshots
	if r.snapshot != nil {
		snapshots = nil
	}
	select {
	case request := <-r.feed.CatchUps():
		r.catchUps = append(r.catchUps, request)
	case r.snapshot = <-snapshots:
	case <-time.After(pause):
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (r *reader) poll(ctx context.Context) error {
	// A poll may change the source, which a writer whose log has been taken over must not.
	if err := r.feed.Sync(); err != nil {
		return err
	}
	keep, started := r.snapshot != nil, time.Now()
	poll, err := r.session.Poll(ctx, Request{
		Catalog: r.feed.Catalog(), Mark: r.at.mark, Keep: keep, Thorough: keep || len(r.catchUps) > 0,
	})
	if err != nil {
		return fmt.Errorf("poll the change table: %w", err)
	}
	r.overhead = min(time.Since(started), longestOverhead)
	before := r.at.serial
	err = r.record(ctx, poll)
	if poll.Release != nil {
		poll.Release()
	}
	if err == nil && (r.at.serial != before || keep) {
		err = r.feed.Sync()
	}
	switch {
	case err != nil && keep:
		poll.Tables.Close()
	case keep:
		r.snapshot <- Cut{poll.Tables, r.at.serial}
		r.snapshot = nil
	}
	if err != nil {
		return cmp.Or(r.feed.Rollback(), err)
	}
	r.meter.Confirm(started)
	return nil
}

// record commits a poll. Definitions need a transaction of their own, which keeps
// the mark, so that the rows are read again if the process ends in between.
func (r *reader) record(ctx context.Context, poll *Poll) error {
	if poll.Lost != "" {
		if err := refuseStranger(r.feed.Catalog(), poll.Definitions); err != nil {
			return err
		}
		mark, err := poll.Drain(ctx, r.feed)
		if err != nil {
			return err
		}
		if err := r.feed.Gap(r.advance(mark).encode(), poll.Lost); err != nil {
			return err
		}
	}
	if err := r.refreshUnstreamed(); err != nil {
		return err
	}
	if err := r.prune(poll.Departed); err != nil {
		return err
	}
	if poll.Redefine {
		changed, err := r.feed.Define(poll.Definitions, position{r.at.serial + 1, r.at.mark}.encode())
		if err != nil {
			return err
		}
		if changed {
			r.advance(r.at.mark)
		}
	}
	if poll.Lost != "" || poll.Drain == nil {
		return nil
	}
	mark, err := poll.Drain(ctx, r.feed)
	if err != nil {
		return err
	} else if bytes.Equal(mark, r.at.mark) {
		// A Stale that Drain repeated would join the next commit, after the table's reload.
		return r.feed.Rollback()
	}
	return r.feed.Commit(r.advance(mark).encode(), time.Now())
}

// prune comes before the definitions forget the partitions, and can be repeated until then.
func (r *reader) prune(departed []Departure) error {
	for _, departure := range departed {
		if err := r.feed.Prune(departure.Table, departure.Rows); err != nil {
			return err
		}
	}
	if len(departed) == 0 {
		return nil
	}
	return r.feed.Commit(r.advance(r.at.mark).encode(), time.Now())
}

// refuseStranger stops at a database that has lost both its change rows and every known table.
func refuseStranger(catalog change.Catalog, definitions []capture.Definition) error {
	known := func(d capture.Definition) bool { return catalog.Tables[d.Table.ID] != nil }
	if len(catalog.Tables) == 0 || slices.ContainsFunc(definitions, known) {
		return nil
	}
	return capture.OtherDatabase("than this pipeline was following, and holds none of its tables")
}

// refreshUnstreamed marks the tables that have no triggers stale: on connecting, and then now and again.
func (r *reader) refreshUnstreamed() error {
	if time.Since(r.refreshed) < RefreshInterval {
		return nil
	}
	r.refreshed = time.Now()
	marked := false
	for _, table := range r.feed.Catalog().Sorted() {
		if table.Unstreamed == "" {
			continue
		}
		if err := r.feed.Stale(table.ID, table.Unstreamed); err != nil {
			return err
		}
		marked = true
	}
	if !marked {
		return nil
	}
	return r.feed.Commit(r.advance(r.at.mark).encode(), time.Now())
}

// advance returns the position for the next commit.
func (r *reader) advance(mark Mark) position {
	r.unpurged = r.unpurged || !bytes.Equal(mark, r.at.mark)
	r.at = position{r.at.serial + 1, mark}
	return r.at
}

func (r *reader) purge(ctx context.Context, whole bool) error {
	if !r.unpurged {
		return nil
	}
	if err := r.feed.Sync(); err != nil {
		return err
	}
	// After a failed write, r.at is ahead of the log.
	synced, err := decodePosition(r.feed.Synced())
	if err != nil {
		return err
	}
	fault.Reach(fault.LogSynced)
	lenient, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(purgeGrace, cancel) })()
	done, err := r.session.Purge(lenient, synced.mark, whole)
	if err != nil {
		return fmt.Errorf("purge the change table: %w", err)
	}
	if r.unpurged = !done; done {
		fault.Reach(fault.SourceToldOfLog)
	}
	return nil
}
