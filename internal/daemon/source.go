package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"tailrace/apply/staged"
	"tailrace/capture"
	"tailrace/change"
	"tailrace/config"
	"tailrace/internal/preflight"
)

// eachSource visits the sources without running them.
func (d *Daemon) eachSource(visit func(*config.Source, capture.Source, *selection) error) error {
	var failures []error
	for i := range d.Config.Sources {
		cfg := &d.Config.Sources[i]
		tables := &selection{config: cfg}
		id, _, err := identityOf(d.Config, cfg)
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
	err = d.eachSource(func(cfg *config.Source, source capture.Source, _ *selection) error {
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
	return d.eachSource(func(cfg *config.Source, source capture.Source, _ *selection) error {
		if err := source.Teardown(ctx); err != nil {
			return err
		}
		return os.RemoveAll(sourceDir(d.Config, cfg.Name))
	})
}

// Finding is what [Daemon.Check] has to say of one source or subscriber.
type Finding struct {
	Name string
	Plan capture.Plan
}

// Check examines the sources and targets, and changes none.
func (d *Daemon) Check(ctx context.Context) (findings []Finding, err error) {
	err = d.eachSource(func(cfg *config.Source, source capture.Source, tables *selection) error {
		id, _, _ := identityOf(d.Config, cfg) // It has just been read.
		plan, err := source.Check(ctx)
		if err == nil {
			err = errors.Join(tables.mistyped(patternsOf(cfg, d.subscribersOf(cfg))), d.checkRules(cfg, plan.Tables, change.Catalog{}, slices.Concat(id.Checked, id.Inherited)))
		}
		if err != nil {
			plan.Problems = append(plan.Problems, err)
		}
		findings = append(findings, Finding{Name: title("source", cfg.Name), Plan: plan})
		for _, subscriber := range d.subscribersOf(cfg) {
			findings = append(findings, Finding{Name: title("subscriber", subscriber.Name), Plan: capture.Plan{Findings: preflight.Findings{Problems: d.checkTarget(ctx, subscriber, plan)}}})
		}
		return nil
	})
	return findings, err
}

func (d *Daemon) checkTarget(ctx context.Context, cfg *config.Subscriber, plan capture.Plan) []error {
	if cfg.TakesEvents() {
		return d.checkEventTarget(ctx, cfg)
	}
	if path := cfg.Path(); path != "" {
		// Opening the file would create it.
		if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
			if _, err := os.Stat(filepath.Dir(path)); err != nil {
				return []error{fmt.Errorf("create the directory of %s: %w", path, err)}
			}
			return nil
		}
	}
	database, err := d.Engines.Target(cfg, d.Logger)
	if err != nil {
		return []error{err}
	}
	defer database.Close()
	tables := slices.DeleteFunc(slices.Clone(plan.Tables), func(t *change.Table) bool { return cfg.Adopt || !cfg.Tables.Match(t.Schema, t.Name) })
	target := staged.New(database, cfg.Name)
	target.Rules = cfg.Rules
	return target.Obstacles(ctx, tables)
}
