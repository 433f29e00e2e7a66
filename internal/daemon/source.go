package daemon

import (
	"context"
	"errors"
	"os"

	"tailrace/capture"
	"tailrace/config"
	"tailrace/internal/status"
	"tailrace/publish/kafka"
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
			failures = append(failures, named("source", cfg.Name, err))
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

func (d *Daemon) sourceOf(cfg *config.Source, id identity, tables *selection) (capture.Source, error) {
	asSetUp := *cfg
	asSetUp.Capture = id.Capture
	if tables.wholeRows == nil {
		tables.wholeRows = d.wholeRows(cfg)
	}
	return d.Engines.Source(&asSetUp, capture.Options{
		URL: cfg.Resolve, Pipeline: id.Pipeline, Wants: tables.wants, WholeRows: tables.wholeRows, AlterSource: cfg.AlterSource,
		Connections: cfg.Connections, Logger: d.Logger.With("source", cfg.Name),
		Waiting: func(reason string) { d.Board.Source(cfg.Name, func(s *status.Source) { s.Waiting = reason }) },
	})
}

// forget has remove take a pipeline's objects from its source, and then deletes its log, which nothing could continue.
func (d *Daemon) forget(ctx context.Context, source *config.Source, remove func() error) (err error) {
	if source.InKafka() {
		err = withLog(ctx, source, false, func(log *kafka.Log) error {
			lease, err := log.Acquire(ctx, kafka.Source, false)
			if err != nil {
				return err
			}
			defer lease.Release()
			p := &post{Daemon: d, source: source}
			_ = p.evict(p.wearing(ctx, log)) // If that matters, remove says so.
			if err := remove(); err != nil {
				return err
			}
			return lease.Destroy(ctx)
		})
	}
	if !source.InKafka() || errors.Is(err, kafka.ErrNoLog) {
		err = remove()
	}
	if err != nil {
		return stopFirst(err)
	}
	return os.RemoveAll(sourceDir(d.Config, source.Name))
}
