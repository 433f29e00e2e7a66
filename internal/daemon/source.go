package daemon

import (
	"context"
	"errors"
	"fmt"

	"tailrace/capture"
	"tailrace/config"
)

// eachSource visits the sources without running them.
func (d *Daemon) eachSource(ctx context.Context, visit func(*config.Source, capture.Source, *selection) error) error {
	var failures []error
	for i := range d.Config.Sources {
		cfg := &d.Config.Sources[i]
		tables := &selection{config: cfg}
		id, err := d.identityOf(ctx, cfg)
		var source capture.Source
		if err == nil {
			source, err = d.sourceOf(cfg, id, tables)
		}
		if err == nil {
			err = visit(cfg, source, tables)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", title("source", cfg.Name), err))
		}
	}
	return errors.Join(failures...)
}

// Installed lists what the pipelines keep at their sources.
func (d *Daemon) Installed(ctx context.Context) (lines []string, err error) {
	err = d.eachSource(ctx, func(cfg *config.Source, source capture.Source, _ *selection) error {
		installed, err := source.Installed(ctx)
		for _, line := range installed {
			if len(d.Config.Sources) > 1 {
				line = cfg.Name + ": " + line
			}
			lines = append(lines, line)
		}
		return err
	})
	return lines, err
}

// Teardown removes that, and the logs, which nothing could continue.
func (d *Daemon) Teardown(ctx context.Context) error {
	return d.eachSource(ctx, func(cfg *config.Source, source capture.Source, _ *selection) error {
		return d.forget(ctx, cfg, func() error { return source.Teardown(ctx) })
	})
}
