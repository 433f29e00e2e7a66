package apply

import (
	"context"
	"time"

	"tailrace/internal/fault"
)

const (
	patrolEvery = time.Minute
	// restingBytes is the most of a burst's buffers that outlasts a patrol.
	restingBytes = 1 << 20
)

// Patrol notices, until ctx ends, what no write would while the source is quiet:
// that a table was dropped at the target, or that the target was restored.
func (a *Applier) Patrol(ctx context.Context) {
	for a.do(ctx, a.sight) != nil && ctx.Err() == nil { // Run reports it.
	}
	for wait := progressEvery; ; wait = patrolEvery {
		select {
		case <-time.After(fault.Patience(wait)):
		case <-ctx.Done():
			return
		}
		_ = a.do(ctx, a.patrol) // Run reports it.
	}
}

func (a *Applier) patrol(ctx context.Context) error {
	if a.live.retained > restingBytes {
		a.live.dropBuffers()
	}
	births, err := a.births(ctx)
	if err != nil {
		return err
	}
	a.findReplaced(births)
	for _, id := range a.sighted.replaced {
		a.edit(id).Visible.lose(replacedAtTarget, 0)
	}
	session, err := a.begin(ctx)
	if err != nil {
		return err
	}
	census, err := session.Census(ctx)
	if err != nil {
		return err
	}
	for _, table := range a.tables {
		if table.ID == 0 || !table.Visible.current() {
			continue
		}
		if exists, err := session.Exists(ctx, census, table.Target); err != nil {
			return err
		} else if !exists {
			a.edit(table.ID).Visible.lose(droppedAtTarget, 0)
		}
	}
	if err := a.commit(ctx); err != nil {
		return err
	}
	a.sighted = &sighting{births: births, tables: a.stored}
	return nil
}

const droppedAtTarget = "it was dropped at the target"
