package daemon

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"

	"tailrace/apply/events"
	"tailrace/apply/staged"
	"tailrace/internal/fault"
)

const (
	firstRetry   = 50 * time.Millisecond
	longestRetry = 15 * time.Second
	// settledAfter is how long an attempt must last for its failure to count as a new one.
	settledAfter = 30 * time.Second
)

// retrier runs one part of a pipeline again whenever it fails.
type retrier struct {
	logger *slog.Logger
	// finite gives up on errors that only a person can mend, and attended on any at the start.
	finite, attended bool
	// started reports whether the part has ever been up.
	started func() bool
	failed  func(error)
}

// run returns when attempt succeeds, ctx ends, or an error is final.
func (r retrier) run(ctx context.Context, attempt func(context.Context) error) error {
	delays := &backoff.ExponentialBackOff{InitialInterval: firstRetry, Multiplier: 2, RandomizationFactor: 0.2, MaxInterval: longestRetry}
	logged := ""
	for first := true; ; first = false {
		began := time.Now()
		err := attempt(ctx)
		if err == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		full, err := fault.FullDisk(err)
		r.failed(err)
		settled := time.Since(began) > settledAfter
		atStart := first && !r.started()
		if errors.Is(err, staged.ErrFenced) || errors.Is(err, staged.ErrRestoring) || errors.Is(err, events.ErrRefused) || atStart && r.attended || full && r.finite ||
			(fault.IsSetting(err) || fault.IsUsage(err) || fault.IsTable(err)) && (r.finite || atStart && !settled) {
			return err
		}
		if settled {
			delays.Reset()
		}
		if settled || err.Error() != logged {
			logged = err.Error()
			r.logger.Warn("failed; trying again", "error", err)
		}
		if !sleep(ctx, delays.NextBackOff()) {
			return ctx.Err()
		}
	}
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// ended returns why ctx has ended, if it has, since that explains whatever followed.
func ended(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	return cmp.Or(context.Cause(ctx), err)
}
