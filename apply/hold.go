package apply

import (
	"context"
	"errors"

	"tailrace/change"
	"tailrace/internal/dialect"
)

// ErrPassed says that the applier is already past the offset that was asked for.
var ErrPassed = errors.New("the target has moved past the source's snapshot")

// Hold keeps the applier at its offset, which it returns, until [Applier.Release].
func (a *Applier) Hold(ctx context.Context) (at change.Checkpoint, err error) {
	err = a.do(ctx, func(context.Context) error {
		at = a.at
		a.limit.Store(uint64(at.Offset))
		return nil
	})
	return at, err
}

// Release ends a hold, if there is one.
func (a *Applier) Release() { a.moveLimit(0) }

func (a *Applier) moveLimit(to change.Offset) {
	a.limit.Store(uint64(to))
	select {
	case a.limitMoved <- struct{}{}:
	default:
	}
}

// SnapshotAt lets a held applier go on to an offset, opens a snapshot of the target there, and ends the hold.
func (a *Applier) SnapshotAt(ctx context.Context, offset change.Offset) (snapshot dialect.Snapshot, view View, err error) {
	defer a.Release()
	a.moveLimit(offset)
	if _, err := a.Reach(ctx, offset); err != nil {
		return nil, view, err
	}
	err = a.do(ctx, func(ctx context.Context) (err error) {
		if view = a.View(); view.Offset == offset {
			snapshot, err = a.Target.Snapshot(ctx)
		}
		return err
	})
	if err == nil && snapshot == nil {
		err = ErrPassed
	}
	return snapshot, view, err
}
