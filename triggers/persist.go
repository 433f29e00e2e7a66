package triggers

import (
	"context"
	"fmt"
	"time"

	"tailrace/capture"
)

const (
	// A table that could not be given its triggers waits twice as long for each new try.
	firstRetry, lastRetry = time.Second, time.Minute
	// persistence is how long a teardown waits for one table.
	persistence  = time.Minute
	persistPause = 500 * time.Millisecond
)

// Retry spaces out tries at a lock, since the application's writes queue behind each.
type Retry struct {
	next  time.Time
	pause time.Duration
}

// Waiting reports whether it is too early for another try.
func (r *Retry) Waiting() bool { return time.Now().Before(r.next) }

// Tried notes how a try went.
func (r *Retry) Tried(succeeded bool) {
	if r.pause = min(max(2*r.pause, firstRetry), lastRetry); succeeded {
		r.pause = 0
	}
	r.next = time.Now().Add(r.pause)
}

// Persist repeats a step that gave up on a lock, and lets the application work in between.
func Persist(ctx context.Context, options capture.Options, isLocked func(error) bool, step func() error) error {
	deadline := time.Now().Add(persistence)
	for first := true; ; first = false {
		err := step()
		if !isLocked(err) {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%w: end the long transaction that uses the table, and try again", err)
		}
		if first {
			options.Logger.Info("waiting for a transaction at the source to end")
		}
		select {
		case <-time.After(persistPause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
