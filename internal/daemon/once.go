package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"tailrace/config"
)

// Once returns when all that the sources committed before the call is in the targets.
func (d *Daemon) Once(ctx context.Context) error {
	return d.settleAll(ctx, mode{finite: true})
}

// Load copies the sources once, and leaves nothing at them.
func (d *Daemon) Load(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "tailrace-load-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	return d.operate(ctx, mode{finite: true, frozenIn: dir}, settle)
}

// settle counts what is paused as a failure, since it is not brought up to date.
func settle(ctx context.Context, pipelines []*pipeline) error {
	failures := []error{each(followers[follower](pipelines), func(f follower) error { return f.settle(ctx) })}
	for _, p := range pipelines {
		if p.idle.Load() {
			failures = append(failures, p.refusal())
		}
	}
	for _, s := range followers[*subscriber](pipelines) {
		for _, table := range s.paused {
			failures = append(failures, fmt.Errorf("%s is paused, and was left out: `tailrace resume %s` ends that", table, table.Name()))
		}
	}
	return errors.Join(failures...)
}

// settleAll is settle for the pipelines here and those in Kafka.
func (d *Daemon) settleAll(ctx context.Context, m mode) error {
	return d.operate(ctx, m, func(ctx context.Context, pipelines []*pipeline) error {
		parts := []func() error{func() error { return settle(ctx, pipelines) }}
		for _, source := range d.sharedSources() {
			parts = append(parts, func() error { return d.settleShared(ctx, m, source) })
		}
		if d.Captured != nil && len(parts) == 1 {
			go d.announceCapture(ctx, pipelines)
		}
		return each(parts, func(part func() error) error { return part() })
	})
}

func (d *Daemon) announceCapture(ctx context.Context, pipelines []*pipeline) {
	for _, p := range pipelines {
		select {
		case err := <-p.firstOutcome:
			if err != nil {
				return
			}
		case <-ctx.Done():
			return
		}
	}
	d.Captured()
}

func (d *Daemon) settleShared(ctx context.Context, m mode, source *config.Source) error {
	subscribers := slices.DeleteFunc(d.subscribersOf(source), func(s *config.Subscriber) bool { return !d.runs(s.Name) || s.Engine() == config.Pull })
	if len(subscribers) == 0 && !d.runs(source.Name) {
		return nil
	} else if m.forgets == source.Name {
		if err := d.forgetOtherSource(ctx, source); err != nil {
			return named("source", source.Name, err)
		}
		m.forgets = ""
	}
	return d.visitLog(ctx, m, source, true, func(ctx context.Context, v *visit) error {
		// The subscribers work while the source catches up, and would wait for one that never does.
		var catching sync.WaitGroup
		var caught error
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		catching.Go(func() {
			if _, caught = v.catchUp(ctx, false); caught != nil {
				cancel(caught)
			}
		})
		err := each(subscribers, func(subscriber *config.Subscriber) error {
			return stopFirst(v.as(ctx, subscriber, func(ctx context.Context, t *tenure) error { return settle(ctx, t.inner.open()) }))
		})
		if err != nil {
			cancel(err)
		}
		catching.Wait()
		return ended(ctx, cmp.Or(err, caught))
	})
}
