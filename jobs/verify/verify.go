// Package verify compares a target with its source at one and the same place in
// the stream, while both are in use, and mends what differs.
package verify

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"tailrace/apply"
	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
	"tailrace/internal/status"
	"tailrace/jobs/load"
	"tailrace/subscribe"
)

const (
	// longestHold bounds how long the stream waits for the source's snapshot.
	longestHold = 10 * time.Second
	maxAttempts = 5
)

// Job checks one subscriber. Only one may run for it at a time.
type Job struct {
	Capture *capture.Capture
	Cursors *subscribe.Cursors
	Limits  *load.Limits
	Applier *apply.Applier
	// Wants chooses the tables.
	Wants func(*apply.Table) bool
	// Reload, if set, asks for repair. It is given the tables that cannot be mended row by row.
	Reload func(context.Context, []change.TableID) error
}

// moment is source and target at the same offset.
type moment struct {
	cut    *load.Cut
	target dialect.Snapshot
	view   apply.View
}

// Run returns the result for each table.
func (j *Job) Run(ctx context.Context) ([]Table, error) {
	pin := j.Cursors.Pin()
	defer pin.Close()
	at, err := j.meet(ctx, pin)
	if err != nil {
		return nil, err
	}
	var results []Table
	var reload []change.TableID
	err = func() error {
		defer at.cut.Close()
		defer at.target.Close()
		for _, table := range at.view.Tables {
			if table.ID == 0 || !j.Wants(&table) {
				continue
			}
			result, err := j.check(ctx, at, &table)
			if err != nil {
				return fmt.Errorf("verify %s: %w", &table, err)
			}
			// A reload on request would skip the check that keeps an empty source from emptying the target.
			if j.Reload != nil && !table.AfterGap && (result.Outcome == Different || result.Outcome == Unchecked) {
				result.Outcome, reload = Reloaded, append(reload, table.ID)
			}
			results = append(results, result)
		}
		return nil
	}()
	if err == nil && len(reload) > 0 {
		err = j.Reload(ctx, reload)
	}
	return results, err
}

func (j *Job) meet(ctx context.Context, pin *subscribe.Cursor) (at *moment, err error) {
	for range maxAttempts {
		if at, err = j.tryToMeet(ctx, pin); !errors.Is(err, apply.ErrPassed) {
			return at, err
		}
	}
	return nil, fmt.Errorf("the source takes more than %s to give a snapshot: try again when it has no long transaction", longestHold)
}

func (j *Job) tryToMeet(ctx context.Context, pin *subscribe.Cursor) (*moment, error) {
	if _, err := load.CatchUp(ctx, j.Capture, j.Applier); err != nil {
		return nil, err
	}
	since, err := j.Applier.Hold(ctx)
	defer j.Applier.Release()
	if err == nil {
		err = pin.Move(since.Offset)
	}
	if err != nil {
		return nil, err
	}
	impatience := time.AfterFunc(longestHold, j.Applier.Release)
	cut, err := load.TakeCut(ctx, j.Capture, since)
	if impatience.Stop(); err != nil {
		return nil, err
	}
	target, view, err := j.Applier.SnapshotAt(ctx, cut.Offset)
	if err != nil {
		cut.Close()
		return nil, err
	}
	return &moment{cut, target, view}, nil
}

const changedMeanwhile = "it was altered or reloaded while it was being compared"

func (j *Job) check(ctx context.Context, at *moment, table *apply.Table) (Table, error) {
	unchecked := func(reason string) (Table, error) {
		return Table{Name: table.String(), Outcome: Unchecked, Reason: reason}, nil
	}
	source := at.view.Catalog.Tables[table.ID]
	if state, reason := table.State(); state != status.Live {
		return unchecked(strings.TrimSuffix("it is "+string(state)+": "+reason, ": "))
	} else if at.cut.Unsure[table.ID] {
		return unchecked(changedMeanwhile)
	}
	c := &comparison{Job: j, moment: at, source: source, layout: table.Visible.Layout, result: Table{Name: table.String(), Outcome: Equal}}
	switch err := c.run(ctx); {
	case errors.Is(err, capture.ErrTableChanged):
		return unchecked(changedMeanwhile)
	case fault.IsTable(err) || fault.IsSetting(err):
		return unchecked(err.Error())
	case err != nil || c.result.Outcome == Equal:
		return c.result, err
	}
	// The source may have altered the table before the snapshot, and said so only after.
	view, err := load.CatchUp(ctx, j.Capture, j.Applier)
	if err != nil {
		return c.result, err
	}
	now := view.Table(table.ID)
	if now == nil || now.Visible.Stale != "" || now.Visible.AsOf != table.Visible.AsOf || !view.Catalog.Tables[table.ID].SameShape(source) {
		return unchecked(changedMeanwhile)
	}
	if j.Reload == nil || c.result.Incomplete || c.unmendable {
		return c.result, nil
	}
	mended, err := j.Applier.Mend(ctx, &apply.Mending{Table: *table, AsOf: at.cut.Offset, Remove: c.remove, Add: c.add})
	if mended {
		c.result.Outcome = Repaired
	}
	return c.result, err
}
