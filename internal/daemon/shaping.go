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
	"tailrace/publish"
)

// wholeRows reports whether any subscriber needs all the cells of a table's changed rows.
func (d *Daemon) wholeRows(source *config.Source) func(schema, table string) bool {
	subscribers := d.subscribersOf(source)
	return func(schema, table string) bool {
		return slices.ContainsFunc(subscribers, func(s *config.Subscriber) bool {
			// ClickHouse can look up what an update leaves out.
			forwardsRows := s.TakesEvents() && s.Engine() != config.ClickHouse
			return s.Tables.Match(schema, table) && (forwardsRows || s.Rules.NeedsWholeRows(schema, table))
		})
	}
}

// claimsOf lists all that the config takes for granted of a source.
func claimsOf(source *config.Source, subscribers []*config.Subscriber) []string {
	claims := append(patternsOf(source, subscribers), source.Rules.Claims()...)
	for _, subscriber := range subscribers {
		claims = append(claims, subscriber.Rules.Claims()...)
		for _, rule := range subscriber.Rules.Tables {
			if rule.Rename+rule.Schema != "" {
				claims = append(claims, strings.Join([]string{subscriber.Name, rule.Pattern, rule.Schema, rule.Rename}, "\x00"))
			}
		}
		if subscriber.Rules.Schema != "" {
			claims = append(claims, subscriber.Name+"\x00"+subscriber.Rules.Schema)
		}
	}
	return claims
}

// doubtRules follows the loss of the log, and with it of the names that columns
// have had. Only a SQL target remembers those, so all other rules are checked again.
func (p *pipeline) doubtRules() {
	known, strict := slices.Concat(p.id.Checked, p.id.Inherited), p.config.Rules.Claims()
	var remembered []string
	for _, subscriber := range p.subscribersOf(p.config) {
		if !subscriber.TakesEvents() {
			remembered = append(remembered, subscriber.Rules.Claims()...)
		} else {
			strict = append(strict, subscriber.Rules.Claims()...)
		}
	}
	p.id.Checked = slices.DeleteFunc(slices.Clone(p.id.Checked), func(claim string) bool {
		return slices.Contains(strict, claim) || slices.Contains(remembered, claim)
	})
	p.id.Inherited = slices.DeleteFunc(remembered, func(claim string) bool { return slices.Contains(strict, claim) || !slices.Contains(known, claim) })
}

// checkRules compares the rules with the tables that the source has now, whose past is in catalog.
func (d *Daemon) checkRules(source *config.Source, sighted []*change.Table, catalog change.Catalog, checked []string) error {
	known := make(map[change.Name]*change.Table)
	for _, table := range catalog.Tables {
		known[table.FullName()] = table
	}
	var tables []*change.Table
	for _, table := range sighted {
		anonymous := *table
		anonymous.ID = 0
		tables = append(tables, anonymous.After(known[table.FullName()], change.Guessed))
	}
	problems := []error{source.Rules.Check(tables, checked)}
	for _, table := range tables {
		table.Columns = slices.Clone(table.Columns)
		for _, at := range source.Rules.Hidden(table) {
			table.Columns[at].Withheld = true
		}
	}
	for _, subscriber := range d.subscribersOf(source) {
		taken := takenBy(subscriber, tables)
		if err := errors.Join(subscriber.Rules.Check(taken, checked), make(places).add(subscriber, taken)); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", title("subscriber", subscriber.Name), err))
		}
	}
	return errors.Join(problems...)
}

// CheckRulesByLog serves a reader of the log. It refuses rules that no daemon has checked, unless they fit the log's tables.
func (d *Daemon) CheckRulesByLog(ctx context.Context, subscriber *config.Subscriber) error {
	if len(subscriber.Rules.Tables) == 0 {
		return nil
	}
	id, err := d.identityOf(ctx, d.Config.Source(subscriber.Source))
	if err != nil {
		return err
	}
	tables, err := d.loggedTables(ctx, d.Config.Source(subscriber.Source))
	if err != nil {
		return err
	}
	return subscriber.Rules.Check(takenBy(subscriber, tables), id.Checked)
}

func tablesOnDisk(dir string) ([]*change.Table, error) {
	view, err := publish.OpenReadOnly(dir)
	if err != nil {
		return nil, err
	}
	_, head, err := view.Bounds()
	if err != nil {
		return nil, err
	}
	reader, err := view.Read(head)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	return reader.Catalog().Sorted(), nil
}

func takenBy(subscriber *config.Subscriber, tables []*change.Table) []*change.Table {
	return slices.DeleteFunc(slices.Clone(tables), func(t *change.Table) bool { return !subscriber.Tables.Match(t.Schema, t.Name) })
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
