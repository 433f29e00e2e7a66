package daemon

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"tailrace/apply/events"
	"tailrace/capture"
	"tailrace/change"
	"tailrace/jobs/load"
)

// snapshotter gives forwarders the cuts and limits that all loads have.
type snapshotter struct{ *pipeline }

func (s snapshotter) CatchUp(ctx context.Context) (change.Checkpoint, error) {
	return s.capture.CatchUp(ctx)
}

func (s snapshotter) Snapshot(ctx context.Context, since change.Checkpoint) (events.Snapshot, error) {
	cut, err := load.TakeCut(ctx, s.capture, since)
	if err != nil {
		return nil, err
	}
	return snapshot{cut: cut, limits: s.limits}, nil
}

type snapshot struct {
	cut    *load.Cut
	limits *load.Limits
}

func (s snapshot) Offset() change.Offset { return s.cut.Offset }

func (s snapshot) Close() { s.cut.Close() }

func (s snapshot) Read(ctx context.Context, table *change.Table, estimated func(int64), emit func(change.Rows) error) (whole bool, err error) {
	if s.cut.Unsure[table.ID] {
		return false, nil
	}
	parts, err := s.cut.Split(ctx, table)
	var estimate int64
	for _, part := range parts {
		estimate += part.EstimatedRows
	}
	estimated(estimate)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(s.limits.Connections)
	paced := func(rows change.Rows) error {
		if err := s.limits.PaceRows(ctx, rows); err != nil {
			return err
		}
		return emit(rows)
	}
	for _, part := range parts {
		group.Go(func() error { return s.limits.WithConnection(ctx, func() error { return part.Read(ctx, paced) }) })
	}
	if err = errors.Join(err, group.Wait()); errors.Is(err, capture.ErrTableChanged) {
		return false, nil
	}
	return err == nil, err
}
