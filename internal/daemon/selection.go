package daemon

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"tailrace/change"
	"tailrace/config"
	"tailrace/internal/fault"
)

// selection decides which of a source's tables are captured, and remembers all that it was asked about.
type selection struct {
	config *config.Source
	// admitted is set if new tables are ignored. It returns nil until there are old ones.
	admitted func() []config.TableName
	// wholeRows is left out to go by the config.
	wholeRows func(schema, table string) bool

	mu   sync.Mutex
	seen map[config.TableName]bool
}

func (s *selection) wants(schema, table string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.seen == nil {
		s.seen = make(map[config.TableName]bool)
	}
	name := config.TableName{Schema: schema, Table: table}
	s.seen[name] = true
	if !s.config.Tables.Match(schema, table) {
		return false
	} else if s.admitted == nil {
		return true
	}
	old := s.admitted()
	return old == nil || slices.Contains(old, name) || slices.Contains(s.config.Tables, table) || slices.Contains(s.config.Tables, schema+"."+table)
}

// firstTables returns the tables that the log had when it was first asked with any in it, and stores them.
func (p *pipeline) firstTables() []config.TableName {
	p.mu.Lock()
	defer p.mu.Unlock()
	id := &p.id
	if id.Tables == nil {
		for _, table := range p.log.Head().Catalog.Sorted() {
			id.Tables = append(id.Tables, config.TableName{Schema: table.Schema, Table: table.Name})
		}
		if id.Tables != nil {
			if err := p.storeIdentity(); err != nil {
				p.logger.Warn("the list of tables could not be stored; the next start takes it from the log", "error", err)
			}
		}
	}
	return id.Tables
}

func patternsOf(source *config.Source, subscribers []*config.Subscriber) config.Patterns {
	patterns := slices.Clone(source.Tables)
	for _, subscriber := range subscribers {
		patterns = append(patterns, subscriber.Tables...)
	}
	return patterns
}

// mistyped reports the patterns that match no table of the source.
func (s *selection) mistyped(patterns config.Patterns) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var problems []error
	for _, pattern := range patterns.Unmatched(slices.Collect(maps.Keys(s.seen))) {
		problems = append(problems, fault.Usage("no table matches %q: correct or remove that pattern", pattern))
	}
	return errors.Join(problems...)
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

// wholeRowAnswers are what capture was told of each table. A yes stays, since capture may rely on it.
type wholeRowAnswers struct {
	mu    sync.Mutex
	given map[config.TableName]bool
}

func (a *wholeRowAnswers) answer(needs func(schema, table string) bool, schema, table string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.given == nil {
		a.given = make(map[config.TableName]bool)
	}
	name := config.TableName{Schema: schema, Table: table}
	a.given[name] = a.given[name] || needs(schema, table)
	return a.given[name]
}

// fallShortOf reports whether capture has to start again to meet the needs.
func (a *wholeRowAnswers) fallShortOf(needs func(schema, table string) bool) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	for name, whole := range a.given {
		if !whole && needs(name.Schema, name.Table) {
			return true
		}
	}
	return false
}
