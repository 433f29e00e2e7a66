package load

import (
	"context"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"tailrace/change"
)

// Limits keep all loads and checks of one source from overwhelming it.
type Limits struct {
	connections *semaphore.Weighted
	// Connections is how many parts are read at a time, and RowsPerSecond how fast, or 0.
	Connections, RowsPerSecond int
	rate                       *rate.Limiter
}

// NewLimits takes 0 rows a second for no limit.
func NewLimits(connections, rowsPerSecond int) *Limits {
	return &Limits{
		connections: semaphore.NewWeighted(int64(connections)), Connections: connections,
		RowsPerSecond: rowsPerSecond, rate: rate.NewLimiter(rate.Limit(rowsPerSecond), rowsPerSecond),
	}
}

// WithConnection runs read once it is its turn.
func (l *Limits) WithConnection(ctx context.Context, read func() error) error {
	if err := l.connections.Acquire(ctx, 1); err != nil {
		return err
	}
	defer l.connections.Release(1)
	return read()
}

// PaceRows is Pace for rows that have not been counted.
func (l *Limits) PaceRows(ctx context.Context, rows change.Rows) error {
	if l.RowsPerSecond == 0 {
		return nil
	}
	return l.Pace(ctx, rows.Count())
}

// Pace blocks for as long as reading that many rows should have taken.
func (l *Limits) Pace(ctx context.Context, rows int) error {
	for ; rows > 0 && l.RowsPerSecond > 0; rows -= l.RowsPerSecond {
		if err := l.rate.WaitN(ctx, min(rows, l.RowsPerSecond)); err != nil {
			return err
		}
	}
	return nil
}
