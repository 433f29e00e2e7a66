package load

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"tailrace/apply"
	"tailrace/apply/staged"
	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/fault"
	"tailrace/subscribe"
)

// tableLoad fills one shadow. Its parts share the round's workers, which take
// them in order, and the last to end finishes the table.
type tableLoad struct {
	*round
	source *change.Table
	shadow *staged.Layout
	parts  []capture.Part
	// resumed is nil for a load that starts with an empty shadow.
	resumed *resumption

	unfinished atomic.Int64
	failure    atomic.Pointer[error]
	// noting keeps the records of progress in order.
	noting sync.Mutex
	// rest holds the ranges that remain, if the load can be resumed.
	rest []string
}

func (t *tableLoad) start(ctx context.Context, cut *Cut, workers *errgroup.Group) error {
	if t.resumed == nil {
		if err := t.note(t.split(ctx, cut)); err != nil {
			return err
		}
	}
	counters := t.Applier.Counters(t.source.ID)
	counters.Loaded.Store(0)
	counters.Estimated.Store(0)
	for _, part := range t.parts {
		counters.Estimated.Add(part.EstimatedRows)
	}
	if len(t.parts) == 0 {
		workers.Go(func() error { return t.finish(ctx) })
	}
	t.unfinished.Store(int64(len(t.parts)))
	for i, part := range t.parts {
		// A part that replaces rows runs alone. Its deletes lock more than its own rows, so two would deadlock.
		if replaces := t.resumed != nil && i < t.resumed.begun; !replaces {
			workers.Go(func() error { return t.runPart(ctx, part, false) })
		} else if err := t.runPart(ctx, part, true); err != nil {
			return err
		}
	}
	return nil
}

func (t *tableLoad) runPart(ctx context.Context, part capture.Part, replaces bool) error {
	if t.failure.Load() == nil {
		if err := t.note(t.copyPart(ctx, part, replaces)); err != nil {
			return err
		}
	}
	if t.unfinished.Add(-1) > 0 {
		return nil
	}
	return t.finish(ctx)
}

func (t *tableLoad) split(ctx context.Context, cut *Cut) (err error) {
	t.parts, err = cut.Split(ctx, t.source)
	if _, resumes := cut.Snapshot.(capture.Resumer); resumes && len(t.source.Identity) > 0 &&
		!slices.ContainsFunc(t.parts, func(p capture.Part) bool { return p.Range == "" }) {
		for _, part := range t.parts {
			t.rest = append(t.rest, part.Range)
		}
	}
	return err
}

func concernsOneTable(err error) bool {
	return fault.IsTable(err) || fault.IsSetting(err) || errors.Is(err, capture.ErrTableChanged)
}

// note keeps an error that concerns only this table, and returns any other.
func (t *tableLoad) note(err error) error {
	if concernsOneTable(err) {
		t.failure.CompareAndSwap(nil, &err)
	} else if err != nil {
		return fmt.Errorf("load %s: %w", t.source, err)
	}
	return nil
}

func (t *tableLoad) filler(ctx context.Context) (*staged.Filler, *subscribe.Projection, error) {
	target, counters := t.Applier.Target, t.Applier.Counters(t.source.ID)
	projection, screen, err := target.Projection(t.shadow, t.source, true)
	if err != nil {
		return nil, nil, err
	}
	if view := t.Applier.View(); view.Table(t.source.ID) != nil {
		screen.LoadBegan = view.Table(t.source.ID).LoadBegan
	}
	return &staged.Filler{
		Target: target, Layout: t.shadow, Screen: screen, SliceRows: t.Limits.RowsPerSecond,
		Copied: func(rows int) error {
			counters.Loaded.Add(int64(rows))
			return t.Limits.Pace(ctx, rows)
		},
	}, projection, nil
}

func (t *tableLoad) remove(ctx context.Context, identities change.Rows) error {
	filler, _, err := t.filler(ctx)
	if err != nil {
		return err
	}
	return filler.Remove(ctx, identities)
}

func (t *tableLoad) copyRows(ctx context.Context, replaces bool, read func(context.Context, func(change.Rows) error) error) error {
	filler, projection, err := t.filler(ctx)
	if err != nil {
		return err
	}
	filler.Replaces = replaces
	defer func() { t.Applier.CountRejects(t.source, filler.Screen.Rejected, filler.Screen.Misfits) }()
	return t.Limits.WithConnection(ctx, func() error {
		return filler.Fill(ctx, func(emit func(change.Rows) error) error {
			return read(ctx, func(rows change.Rows) error {
				if rows, err = projection.Rows(rows); err != nil || len(rows) == 0 {
					return err
				}
				return emit(rows)
			})
		})
	})
}

func (t *tableLoad) copyPart(ctx context.Context, part capture.Part, replaces bool) error {
	if err := t.copyRows(ctx, replaces, part.Read); err != nil {
		return err
	}
	defer fault.Reach(fault.PartCopied)
	t.noting.Lock()
	defer t.noting.Unlock()
	if t.rest == nil || len(t.parts) == 1 {
		return nil
	}
	t.rest = slices.DeleteFunc(slices.Clone(t.rest), func(name string) bool { return name == part.Range })
	partial := &apply.Partial{Rest: t.rest, Begun: t.Limits.Connections}
	if t.resumed != nil {
		partial.Begun = max(partial.Begun, t.resumed.begun)
	}
	return t.Applier.Copied(ctx, t.source.ID, t.shadow.Name, partial)
}

func (t *tableLoad) finish(ctx context.Context) error {
	if t.failure.Load() == nil {
		var err error
		if t.resumed != nil {
			err = t.rereadTouched(ctx)
		} else {
			err = t.Applier.Target.BuildIndexes(ctx, t.shadow)
		}
		if err := t.note(err); err != nil {
			return err
		}
	}
	if failure := t.failure.Load(); failure != nil {
		if errors.Is(*failure, capture.ErrTableChanged) || t.resumed != nil {
			return t.Applier.Copied(ctx, t.source.ID, t.shadow.Name, nil) // The next round starts it over.
		}
		return t.Applier.Stop(ctx, t.source.ID, (*failure).Error())
	}
	counters := t.Applier.Counters(t.source.ID)
	counters.Estimated.Store(counters.Loaded.Load())
	t.Logger.Info("table copied", "table", t.source.String(), "rows", counters.Loaded.Load())
	t.filled <- t
	return nil
}
