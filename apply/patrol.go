package apply

import (
	"context"
	"slices"
	"time"
)

const (
	patrolEvery = time.Minute
	// tablesPerPatrol bounds how long the stream waits.
	tablesPerPatrol = 50
)

// Patrol notices, until ctx ends, what no write would while the source is quiet:
// that a table was dropped at the target, or that the target was restored.
func (a *Applier) Patrol(ctx context.Context) {
	for wait := progressEvery; ; wait = patrolEvery {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
		for group := range slices.Chunk(a.View().Tables, tablesPerPatrol) {
			if a.do(ctx, func(ctx context.Context) error { return a.patrol(ctx, group) }) != nil {
				break // Run reports it.
			}
		}
	}
}

func (a *Applier) patrol(ctx context.Context, group []Table) error {
	session, err := a.begin(ctx)
	if err != nil {
		return err
	}
	for _, seen := range group {
		table := a.byID[seen.ID]
		if table == nil || !table.Visible.current() {
			continue
		}
		if existing, err := session.Describe(ctx, table.Target); err != nil {
			return err
		} else if existing == nil {
			a.edit(table.ID).Visible.lose(droppedAtTarget, 0)
		}
	}
	return a.commit(ctx)
}

const droppedAtTarget = "it was dropped at the target"
