package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"tailrace/apply"
	"tailrace/change"
	"tailrace/config"
)

func reloadCommand() command[Scope, struct{}] {
	return command[Scope, struct{}]{"/v1/reload", (*Supervisor).reload}
}

func (s *Supervisor) reload(ctx context.Context, scope Scope) (struct{}, error) {
	forwarded, names := scope.forwarded(s.open())
	subscribers, err := scope.subscribers(ctx, s.open(), names)
	if err != nil {
		return struct{}{}, err
	}
	resent := make(chan error, 1)
	go func() {
		resent <- each(slices.Collect(maps.Keys(forwarded)), func(f *forwarder) error { return f.reload(ctx, forwarded[f]) })
	}()
	err = each(subscribers, func(target *subscriber) error {
		var ids []change.TableID
		for _, table := range target.applier.View().Tables {
			if scope.has(&table) {
				ids = append(ids, table.ID)
			}
		}
		return target.reload(ctx, ids)
	})
	return struct{}{}, errors.Join(err, <-resent)
}

// Reload loads tables again, and returns when they are in place.
func (d *Daemon) Reload(ctx context.Context, scope Scope) error {
	_, err := reloadCommand().runEverywhere(ctx, d, &scope, &scope, func(s *config.Subscriber) bool { return s.Engine() != config.Pull })
	return err
}

func (s *subscriber) reload(ctx context.Context, ids []change.TableID) error {
	var failures []error
	err := s.whileAlive(ctx, func(ctx context.Context) error { return s.applier.Request(ctx, ids) })
	if err != nil {
		return err
	} else if s.pipeline.finite {
		return s.settle(ctx)
	}
	err = s.whileAlive(ctx, func(ctx context.Context) error {
		_, err := s.applier.Await(ctx, func(view *apply.View) bool {
			failures = nil
			for _, table := range view.Tables {
				if !table.Requested || !slices.Contains(ids, table.ID) {
					continue
				} else if table.Stopped == "" {
					return false
				}
				failures = append(failures, fmt.Errorf("table %s cannot be loaded: %s", &table, table.Stopped))
			}
			return true
		})
		return err
	})
	return cmp.Or(err, s.named(errors.Join(failures...)))
}
