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
	"tailrace/jobs/spec"
)

// Schedule checks the jobs, then runs each at its times until ctx ends.
// A time that comes while the job is still running is left out.
func (r Runner) Schedule(ctx context.Context, scheduled []config.Job) error {
	files := map[string]string{}
	for _, job := range scheduled {
		name := (&spec.Job{Path: job.File}).Name()
		if other := cmp.Or(files[name], job.File); other != job.File && r.StateDir != "" {
			return fault.Usage("the jobs %s and %s would share one history and one lock: rename either", other, job.File)
		}
		files[name] = job.File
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
