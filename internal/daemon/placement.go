package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tailrace/change"
	"tailrace/config"
	"tailrace/internal/fault"
	"tailrace/publish/kafka"
)

// runs reports whether a source or subscriber of that name is this daemon's to run.
func (d *Daemon) runs(name string) bool { return len(d.Only) == 0 || slices.Contains(d.Only, name) }

// checkPlacement refuses names that match nothing, and those that would part a log on disk from its readers.
func (d *Daemon) checkPlacement() error {
	var problems []error
	for _, name := range d.Only {
		if subscriber := d.Config.Subscriber(name); subscriber == nil && d.Config.Source(name) == nil {
			problems = append(problems, fault.Usage("--only: there is no source or subscriber %q", name))
		} else if d.Config.Source(name) == nil && subscriber.Engine() == config.Pull && d.Config.Source(subscriber.Source).InKafka() {
			problems = append(problems, fault.Usage("--only: no daemon runs subscriber %s, whose consumer pulls its changes: leave it out", name))
		}
	}
	for i := range d.Config.Sources {
		source := &d.Config.Sources[i]
		if source.InKafka() {
			if _, err := kafka.At(source.Log.Resolve); err != nil {
				problems = append(problems, fmt.Errorf("%s: the log: %w", title("source", source.Name), err))
			}
			continue
		}
		for _, subscriber := range d.subscribersOf(source) {
			if d.runs(subscriber.Name) != d.runs(source.Name) {
				problems = append(problems, fault.Usage("--only: source %s and subscriber %s share a log on the local disk: "+
					"name both or neither, or give the source `log: kafka://BROKER/TOPIC`", source.Name, subscriber.Name))
			}
		}
	}
	return errors.Join(problems...)
}

// places holds what goes to each table of one target.
type places map[change.Name]string

func (p places) add(subscriber *config.Subscriber, tables []*change.Table) error {
	var problems []error
	for _, table := range tables {
		placed := subscriber.Rules.Place(table)
		name, engine := placed.FullName(), subscriber.Engine()
		if hasSchemas := engine != config.MySQL && engine != config.SQLite; placed.InDefaultSchema && !hasSchemas || engine == config.Postgres && name.Schema == "public" {
			name.Schema = ""
		}
		origin := fmt.Sprintf("%s of subscriber %s", table, subscriber.Name)
		if other, taken := p[name]; taken {
			problems = append(problems, fault.Usage("%s and %s would both go to the table %s: give one another schema or rename it", other, origin, placed))
		}
		p[name] = origin
	}
	return errors.Join(problems...)
}

// checkSharedTargets refuses subscribers that would write the same table. Where
// a source cannot be reached now, the target refuses the second of them later.
func (d *Daemon) checkSharedTargets(ctx context.Context, pauses Pauses) error {
	byTarget := make(map[string][]*config.Subscriber)
	for i := range d.Config.Subscribers {
		cfg := &d.Config.Subscribers[i]
		target := cfg.Identity()
		if cfg.Engine() == config.Kafka && strings.HasSuffix(target, "/") {
			target += cfg.Source // That is the topics' prefix.
		}
		if cfg.Engine() != config.Pull && !pauses.hasSource(cfg.Source) {
			byTarget[target] = append(byTarget[target], cfg)
		}
	}
	var problems []error
	for _, sharing := range byTarget {
		if len(sharing) == 1 {
			continue
		}
		taken := make(places)
		for _, cfg := range sharing {
			source := d.Config.Source(cfg.Source)
			id, err := d.identityOf(ctx, source)
			if err != nil {
				return err
			} else if tables, _, err := d.sight(ctx, source, id); err == nil {
				problems = append(problems, taken.add(cfg, takenBy(cfg, tables)))
			}
		}
	}
	return errors.Join(problems...)
}
