package daemon

import (
	"context"
	"errors"

	"tailrace/config"
	"tailrace/internal/status"
)

// ReloadFromNewSource starts afresh from whatever database a source's URL now
// names, and replaces the rows of its subscribers' tables.
func (d *Daemon) ReloadFromNewSource(ctx context.Context) error {
	if status.IsRunning(d.Config.StateDir) {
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
