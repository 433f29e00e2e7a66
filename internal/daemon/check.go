package daemon

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize"

	"tailrace/apply/events"
	"tailrace/apply/staged"
	"tailrace/capture"
	"tailrace/change"
	"tailrace/config"
	"tailrace/internal/preflight"
)

// Finding is what [Daemon.Check] has to say of one source or subscriber.
type Finding struct {
	Name string
	// Pipeline is in the names of the objects that Plan.Setup creates.
	Pipeline string
	Plan     capture.Plan
}

// Check examines the sources and targets, and changes none.
func (d *Daemon) Check(ctx context.Context) (findings []Finding, err error) {
	err = d.eachSource(ctx, func(cfg *config.Source, source capture.Source, tables *selection) error {
		id, _ := d.identityOf(ctx, cfg) // It has just been read.
		plan, err := source.Check(ctx)
		if err == nil {
			err = errors.Join(tables.mistyped(patternsOf(cfg, d.subscribersOf(cfg))), d.checkRules(cfg, plan.Tables, change.Catalog{}, slices.Concat(id.Checked, id.Inherited)))
		}
		if err != nil {
			plan.Problems = append(plan.Problems, err)
		}
		checkKeys(&plan)
		d.checkDisks(cfg, &plan.Findings)
		if cfg.InKafka() {
			connection, _ := events.Settings{URL: cfg.Log.Resolve}.Inspect() // The identity has come over it.
			plan.Add(connection)
		}
		findings = append(findings, Finding{Name: title("source", cfg.Name), Pipeline: id.Pipeline, Plan: plan})
		for _, subscriber := range d.subscribersOf(cfg) {
			found, err := d.checkTarget(ctx, subscriber, shapedTables(subscriber, plan.Tables))
			if err != nil {
				found.Problems = append(found.Problems, err)
			}
			warnOfSubscriber(subscriber, plan.Tables, &found)
			findings = append(findings, Finding{Name: title("subscriber", subscriber.Name), Plan: capture.Plan{Findings: found}})
		}
		return nil
	})
	return findings, err
}

func checkKeys(plan *capture.Plan) {
	var keyless []string
	for _, table := range plan.Tables {
		if len(table.Identity) == 0 && table.Unstreamed == "" {
			keyless = append(keyless, table.String())
		}
	}
	if len(keyless) > 0 {
		plan.Warn("updates and deletes scan the whole target table if there is no key: add a primary key that is not deferrable to %s", preflight.Some(keyless))
	}
}

func (d *Daemon) checkDisks(cfg *config.Source, findings *preflight.Findings) {
	if path := cfg.Path(); path != "" && len(findings.Problems) == 0 {
		findings.File(path)
	}
	if free := findings.Directory(d.Config.StateDir); free > 0 && !cfg.InKafka() && cfg.MaxLogBytes > free {
		findings.Warn("max_log_size is %s, which is more than the disk has free: lower it, or leave it out", humanize.Bytes(uint64(cfg.MaxLogBytes)))
	}
}

// shapedTables are those that a subscriber takes, as its rules leave them. Wrong rules have been reported with the source.
func shapedTables(cfg *config.Subscriber, tables []*change.Table) (shaped []*change.Table) {
	for _, table := range tables {
		if !cfg.Tables.Match(table.Schema, table.Name) {
			continue
		}
		if _, placed, err := cfg.Rules.Project(table); err == nil {
			shaped = append(shaped, placed)
		}
	}
	return shaped
}

func (d *Daemon) checkTarget(ctx context.Context, cfg *config.Subscriber, tables []*change.Table) (findings preflight.Findings, err error) {
	if cfg.Engine() == config.Pull {
		return findings, nil
	}
	if cfg.TakesEvents() {
		target, err := d.Engines.Events(cfg, EventSettings(d.Config, cfg))
		if err == nil {
			err = target.Ping(ctx)
		}
		if checker, checks := target.(events.Checker); checks && err == nil {
			return checker.Check(ctx, tables)
		}
		return findings, err
	}
	if path := cfg.Path(); path != "" {
		// Opening the file would create it, so an empty one elsewhere stands in for it.
		exists := findings.File(path)
		if len(findings.Problems) > 0 {
			return findings, nil
		}
		if !exists {
			dir, err := os.MkdirTemp("", "tailrace-check-")
			if err != nil {
				return findings, err
			}
			defer os.RemoveAll(dir)
			standIn := *cfg
			standIn.URL, cfg = cfg.Engine()+":"+filepath.Join(dir, "empty"), &standIn
		}
	}
	database, err := d.Engines.Target(cfg, d.Logger)
	if err != nil {
		return findings, err
	}
	defer database.Close()
	err = staged.New(database, cfg.Name).Check(ctx, tables, cfg.Adopt, &findings)
	return findings, err
}

// warnOfSubscriber names what a subscriber will get otherwise than the config suggests.
func warnOfSubscriber(cfg *config.Subscriber, tables []*change.Table, findings *preflight.Findings) {
	for _, table := range takenBy(cfg, tables) {
		if shape, err := cfg.Rules.Shape(table); err == nil && shape.Caveat() != "" {
			findings.Warn("table %s: %s: give it a key before its first load, or a mode of its own", table, shape.Caveat())
		}
	}
}
