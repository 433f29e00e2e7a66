package jobs

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"tailrace/config"
	"tailrace/internal/fault"
)

// Schedule checks the jobs, then runs each at its times until ctx ends.
// A time that comes while the job is still running is left out.
func (r Runner) Schedule(ctx context.Context, scheduled []config.Job) error {
	for _, job := range scheduled {
		// A context's database may just be down, and each run checks again.
		r.Context = job.Context
		if err := r.Check(ctx, job.File); fault.IsUsage(err) {
			return err
		}
	}
	var running sync.WaitGroup
	for _, job := range scheduled {
		running.Go(func() { r.repeat(ctx, job) })
	}
	running.Wait()
	return nil
}

func (r Runner) repeat(ctx context.Context, job config.Job) {
	r.Context = job.Context
	logger := cmp.Or(r.Logger, slog.Default()).With("file", job.File)
	for due := job.Schedule.Next(time.Now()); ; {
		// Timers do not count the time for which a machine sleeps, nor a change of its clock.
		select {
		case <-time.After(min(time.Until(due), time.Minute)):
		case <-ctx.Done():
			return
		}
		if time.Now().Before(due) {
			continue
		}
		began := time.Now()
		switch err := r.Run(ctx, job.File); {
		case errors.Is(err, ErrRunning):
			logger.Warn("a scheduled run is left out, since the job is running already")
		case err != nil && ctx.Err() == nil:
			logger.Error("job failed", "error", err)
		case job.Schedule.Next(began).Before(time.Now()):
			logger.Warn("a scheduled run is left out, since the last one took so long")
		}
		due = job.Schedule.Next(time.Now())
	}
}
