package load

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"tailrace/apply/staged"
	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/fault"
)

// round loads some tables from one snapshot, and publishes them together.
type round struct {
	*Loader
	ids []change.TableID
	// toFill are those of the tables that have no filled shadow yet.
	toFill []change.TableID
	since  change.Checkpoint
}

func (r *round) run(ctx context.Context) error {
	if len(r.toFill) > 0 {
		if err := r.fill(ctx); err != nil {
			return err
		}
	}
	// A change of definition during the load may only be noticed now.
	head, err := r.Capture.CatchUp(ctx)
	if err != nil {
		return err
	}
	if _, err := r.Applier.Reach(ctx, head.Offset); err != nil {
		return err
	}
	return r.Applier.Publish(ctx, r.ids, r.Adoption)
}

func (r *round) fill(ctx context.Context) error {
	cut, err := TakeCut(ctx, r.Capture, r.since)
	if err != nil {
		return err
	}
	defer cut.Close()
	var sources []*change.Table
	for _, id := range r.toFill {
		if source := cut.Catalog.Tables[id]; source != nil && !cut.Unsure[id] {
			sources = append(sources, source)
		}
	}
	shadows, err := r.Applier.NewShadows(ctx, sources, cut.Offset, r.Adoption)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(r.Limits.Connections)
	for _, source := range sources {
		if shadows[source.ID] == nil {
			continue
		}
		job := &tableLoad{round: r, source: source, shadow: shadows[source.ID]}
		if err := job.start(ctx, cut, group); err != nil {
			return errors.Join(group.Wait(), err)
		}
	}
	return group.Wait()
}

// tableLoad fills one shadow. Its parts share the round's workers, and the last to end finishes the table.
type tableLoad struct {
	*round
	source *change.Table
	shadow *staged.Layout

	remaining atomic.Int64
	mu        sync.Mutex
	failure   error
}

func (t *tableLoad) start(ctx context.Context, cut *Cut, workers *errgroup.Group) error {
	parts, err := cut.Split(ctx, t.source)
	if err := t.note(err); err != nil {
		return err
	}
	counters := t.Applier.Counters(t.source.ID)
	counters.Loaded.Store(0)
	counters.Estimated.Store(0)
	for _, part := range parts {
		counters.Estimated.Add(part.EstimatedRows)
	}
	if len(parts) == 0 {
		workers.Go(func() error { return t.finish(ctx) })
	}
	t.remaining.Store(int64(len(parts)))
	for _, part := range parts {
		workers.Go(func() error {
			if t.failed() == nil {
				if err := t.note(t.Limits.WithConnection(ctx, func() error { return t.copyPart(ctx, part) })); err != nil {
					return err
				}
			}
			if t.remaining.Add(-1) > 0 {
				return nil
			}
			return t.finish(ctx)
		})
	}
	return nil
}

// note keeps an error that concerns only this table, and returns any other.
func (t *tableLoad) note(err error) error {
	if err == nil {
		return nil
	} else if !fault.IsTable(err) && !fault.IsSetting(err) && !errors.Is(err, capture.ErrTableChanged) {
		return fmt.Errorf("load %s: %w", t.source, err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.failure == nil {
		t.failure = err
	}
	return nil
}

func (t *tableLoad) failed() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failure
}

func (t *tableLoad) copyPart(ctx context.Context, part capture.Part) error {
	target, counters := t.Applier.Target, t.Applier.Counters(t.source.ID)
	projection := t.shadow.Projection(t.source)
	filler := staged.Filler{Target: target, Layout: t.shadow, Screen: target.Screen(projection.Table), SliceRows: t.Limits.RowsPerSecond}
	filler.Copied = func(rows int) error {
		counters.Loaded.Add(int64(rows))
		return t.Limits.Pace(ctx, rows)
	}
	if err := filler.Fill(ctx, func(emit func(change.Rows) error) error {
		return part.Read(ctx, func(rows change.Rows) error { return emit(projection.Rows(rows)) })
	}); err != nil {
		return err
	}
	t.Applier.CountRejects(t.source, filler.Screen.Rejected)
	fault.Reach(fault.PartCopied)
	return nil
}

func (t *tableLoad) finish(ctx context.Context) error {
	if t.failed() == nil {
		if err := t.note(t.Applier.Target.BuildIndexes(ctx, t.shadow)); err != nil {
			return err
		}
	}
	switch failure := t.failed(); {
	case errors.Is(failure, capture.ErrTableChanged):
		return nil // The next round takes it.
	case failure != nil:
		return t.Applier.Stop(ctx, t.source.ID, failure.Error())
	}
	counters := t.Applier.Counters(t.source.ID)
	counters.Estimated.Store(counters.Loaded.Load())
	t.Logger.Info("table copied", "table", t.source.String(), "rows", counters.Loaded.Load())
	return t.Applier.Filled(ctx, t.source.ID, t.shadow.Name)
}
