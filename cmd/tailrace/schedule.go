package main

import (
	"context"
	"fmt"
	"path/filepath"

	"tailrace/config"
	"tailrace/internal/daemon"
	"tailrace/internal/fault"
)

// scheduledJobs makes a task of each job of a config. file is the daemon's config, and inForce gives what it now says.
func scheduledJobs(cfg *config.Config, file string, inForce func() *config.Config) (tasks []daemon.Task) {
	for _, job := range cfg.Jobs {
		runner := newRunner()
		runner.StateDir, runner.Context = cfg.StateDir, job.Context
		runner.Pipeline = func(ctx context.Context, path, name string) (*config.Config, error) {
			// The daemon's own config may need the values of its command line.
			if own, _ := filepath.Abs(file); path == own {
				if cfg := inForce(); cfg.Subscriber(name) != nil {
					return cfg, catchUp(ctx, cfg, name)
				}
			}
			return caughtUpPipeline(ctx, path, name)
		}
		tasks = append(tasks, daemon.Task{
			Key: fmt.Sprintf("%q %q %v", job.File, job.Context, job.Schedule),
			Check: func(ctx context.Context) error {
				// A context's database may just be down, and each run checks again.
				if err := runner.Check(ctx, job.File); fault.IsUsage(err) {
					return err
				}
				return nil
			},
			Run: func(ctx context.Context) error { return runner.Schedule(ctx, []config.Job{job}) },
		})
	}
	return tasks
}
