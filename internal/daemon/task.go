package daemon

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// Task is work that goes on beside the pipelines.
type Task struct {
	// Key changes with the task's settings. A task whose key is in the next config too is left running.
	Key string
	// Check finds mistakes before the config is put in force.
	Check func(context.Context) error
	// Run lasts until the context ends. Its error is logged.
	Run func(context.Context) error
}

func (d *Daemon) tasks() []Task {
	if d.Beside == nil {
		return nil
	}
	return d.Beside(d.Config)
}

func (s *Supervisor) checkTasks(ctx context.Context, d *Daemon) error {
	for _, task := range d.tasks() {
		if s.tasks[task.Key] == nil {
			if err := task.Check(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Supervisor) arrangeTasks(d *Daemon) {
	wanted := make(map[string]Task)
	for _, task := range d.tasks() {
		wanted[task.Key] = task
	}
	for key, running := range s.tasks {
		if _, stays := wanted[key]; !stays {
			running.stop()
			delete(s.tasks, key)
		}
	}
	for key, task := range wanted {
		if s.tasks[key] != nil {
			continue
		}
		s.tasks[key] = s.startUnit(func(ctx context.Context, group *errgroup.Group) {
			group.Go(func() error {
				if err := task.Run(ctx); err != nil && ctx.Err() == nil {
					d.Logger.Error("stopped", "error", err)
				}
				return nil
			})
		})
	}
}
