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
	"tailrace/internal/status"
)

var reloadCommand = command[Scope, struct{}]{"/v1/reload", func(ctx context.Context, pipelines []*pipeline, scope Scope) (struct{}, error) {
	forwarded, names := scope.forwarded(pipelines)
	subscribers, err := scope.subscribers(ctx, pipelines, names)
	if err != nil {
		return struct{}{}, err
	}
	resent := make(chan error, 1)
	go func() {
		resent <- each(slices.Collect(maps.Keys(forwarded)), func(f *forwarder) error { return f.reload(ctx, forwarded[f]) })
	}()
	err = each(subscribers, func(s *subscriber) error {
		var ids []change.TableID
		for _, table := range s.applier.View().Tables {
			if scope.has(&table) {
				ids = append(ids, table.ID)
			}
		}
		return s.reload(ctx, ids)
	})
	return struct{}{}, errors.Join(err, <-resent)
}}

// Reload loads tables again, and returns when they are in place.
func (d *Daemon) Reload(ctx context.Context, scope Scope) error {
	_, err := reloadCommand.runEverywhere(ctx, d, &scope, &scope, func(s *config.Subscriber) bool { return s.Engine() != config.Pull })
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

// ReloadFromNewSource starts afresh from whatever database a source's URL now
// names, and replaces the rows of its subscribers' tables.
func (d *Daemon) ReloadFromNewSource(ctx context.Context) error {
	if published, _ := status.Read(d.Config.StateDir); published.Running {
		return errors.New("this pipeline is running: stop it first")
	}
	for m := (mode{finite: true, newSource: true}); ; {
		err := d.settleAll(ctx, m)
		refused, found := errors.AsType[otherSource](err)
		if !found || refused.name == m.forgets {
			return err
		}
		m.forgets = refused.name
	}
}

// otherSource is the error of a source that refuses the database which its URL names.
type otherSource struct {
	error
	name string
}

func (e otherSource) Unwrap() error { return e.error }

// forgetOtherSource removes the state of a source whose URL now names another database.
func (d *Daemon) forgetOtherSource(ctx context.Context, cfg *config.Source) error {
	id, err := d.identityOf(ctx, cfg)
	if err != nil {
		return err
	}
	source, err := d.sourceOf(cfg, id, &selection{config: cfg})
	if err != nil {
		return err
	}
	return d.forget(ctx, cfg, func() error {
		logger := d.Logger.With("source", cfg.Name)
		logger.Warn("following a new database; if the old one still exists, what Tailrace put there stays until it is torn down", "pipeline", id.Pipeline)
		// The new database may be a copy of the old, with this pipeline's objects in it.
		if err := source.Teardown(ctx); err != nil {
			logger.Warn("the old pipeline's objects could not be removed", "error", err)
		}
		return nil
	})
}
