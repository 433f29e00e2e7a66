package daemon

import (
	"context"
	"errors"
	"slices"
	"strings"

	"tailrace/change"
	"tailrace/config"
)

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
			problems = append(problems, named("subscriber", subscriber.Name, err))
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

func patternsOf(source *config.Source, subscribers []*config.Subscriber) config.Patterns {
	patterns := slices.Clone(source.Tables)
	for _, subscriber := range subscribers {
		patterns = append(patterns, subscriber.Tables...)
	}
	return patterns
}

// checkPatterns refuses a new pattern or rule that matches nothing. An old one may name a table that has been dropped since.
// It returns nil if none was new.
func (p *pipeline) checkPatterns(ctx context.Context) (checked []string, err error) {
	d, id := p.supervisor.inForce.Load(), p.identity()
	claims := p.claims(d)
	if len(id.unchecked(claims)) == 0 {
		return nil, nil
	} else if err := d.checkClaims(ctx, p.config, id, p.log.Head().Catalog); err != nil {
		return nil, err
	}
	return claims, nil
}

// claims are those of a config that no earlier log has vouched for.
func (p *pipeline) claims(d *Daemon) []string {
	return identity{Inherited: p.identity().Inherited}.unchecked(claimsOf(p.config, d.subscribersOf(p.config)))
}

// noteChecked stores claims that were found to fit while the pipeline ran.
func (p *pipeline) noteChecked(claims []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.id.Checked = claims; p.frozenIn != "" {
		return
	} else if err := p.storeIdentity(); err != nil {
		p.logger.Warn("the checked patterns could not be stored; the next start checks them again", "error", err)
	}
}

func (d *Daemon) checkClaims(ctx context.Context, cfg *config.Source, id identity, catalog change.Catalog) error {
	sighted, tables, err := d.sight(ctx, cfg, id)
	if err != nil {
		return err
	} else if err := tables.mistyped(id.unchecked(patternsOf(cfg, d.subscribersOf(cfg)))); err != nil {
		return err
	}
	return d.checkRules(cfg, sighted, catalog, slices.Concat(id.Checked, id.Inherited))
}

// sight lists the tables that would be captured now. It shares nothing with a capture that runs.
func (d *Daemon) sight(ctx context.Context, cfg *config.Source, id identity) ([]*change.Table, *selection, error) {
	tables := &selection{config: cfg}
	if cfg.NewTables == config.Ignore {
		tables.admitted = func() []config.TableName { return id.Tables }
	}
	source, err := d.sourceOf(cfg, id, tables)
	if err != nil {
		return nil, nil, err
	}
	plan, err := source.Check(ctx)
	return plan.Tables, tables, err
}
