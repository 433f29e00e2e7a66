package load

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"tailrace/change"
	"tailrace/internal/dialect"
)

// round loads some tables from one snapshot, and publishes them together.
type round struct {
	*Loader
	ids []change.TableID
	// toFill are those of the tables that have no filled shadow yet.
	toFill []change.TableID
	since  change.Checkpoint
	// cut is the snapshot's offset.
	cut change.Offset
	// filled has room for all loads, which put themselves there when they are done.
	filled chan *tableLoad
}

func (r *round) run(ctx context.Context) error {
	if len(r.toFill) > 0 {
		if err := r.fill(ctx); err != nil {
			return err
		}
	}
	// A change of definition during the load may only be noticed now.
	if _, err := CatchUp(ctx, r.Capture, r.Applier); err != nil {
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
	r.cut = cut.Offset
	loads, err := r.prepare(ctx, cut)
	if err != nil {
		return err
	}
	r.filled = make(chan *tableLoad, len(loads))
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return r.noteFilled(ctx) })
	group.Go(func() error {
		defer close(r.filled)
		return r.copyAll(ctx, cut, loads)
	})
	return group.Wait()
}

// notePause lets small tables share the commit that records them as filled.
const notePause = 100 * time.Millisecond

func (r *round) noteFilled(ctx context.Context) error {
	for pause := time.Duration(0); ; pause = notePause {
		load, more := <-r.filled
		shadows := make(map[change.TableID]dialect.Name)
		for due := time.After(pause); more; {
			shadows[load.source.ID] = load.shadow.Name
			select {
			case load, more = <-r.filled:
			case <-due:
				more = false
			}
		}
		if len(shadows) == 0 {
			return nil
		}
		if err := r.Applier.Filled(ctx, shadows, r.cut); err != nil {
			return err
		}
	}
}

func (r *round) copyAll(ctx context.Context, cut *Cut, loads []*tableLoad) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(r.Limits.Connections)
	for _, load := range loads {
		if err := load.start(ctx, cut, group); err != nil {
			group.Go(func() error { return err }) // The first failure is the cause of the others.
			break
		}
	}
	return group.Wait()
}

// prepare finds each table a shadow: that of an interrupted load, or a new one.
func (r *round) prepare(ctx context.Context, cut *Cut) (loads []*tableLoad, err error) {
	var fresh []*change.Table
	for _, table := range r.Applier.View().Tables {
		source := cut.Catalog.Tables[table.ID]
		if source == nil || cut.Unsure[table.ID] || !slices.Contains(r.toFill, table.ID) {
			continue
		}
		if resumed, err := r.resume(ctx, cut, &table); err != nil {
			return nil, err
		} else if resumed != nil {
			loads = append(loads, resumed)
		} else {
			fresh = append(fresh, source)
		}
	}
	shadows, err := r.Applier.NewShadows(ctx, fresh, cut.Offset, r.Adoption)
	for _, source := range fresh {
		if shadow := shadows[source.ID]; shadow != nil {
			loads = append(loads, &tableLoad{round: r, source: source, shadow: shadow})
		}
	}
	return loads, err
}
