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

// listFirstTables stores the source's tables before the log has any, since capture may learn of some before the others.
func (p *pipeline) listFirstTables(ctx context.Context) error {
	if p.config.NewTables != config.Ignore || p.frozenIn != "" || p.log.Head().Catalog.LastID > 0 {
		return nil
	} else if id := p.identity(); id.Tables != nil && id.ListedFor != p.log.ID() {
		return nil // The list outlives its log.
	}
	_, tables, err := p.sight(ctx, p.config, p.identity())
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.id.Tables, p.id.ListedFor = nil, p.log.ID()
	for name := range tables.seen {
		if p.config.Tables.Match(name.Schema, name.Table) {
			p.id.Tables = append(p.id.Tables, name)
		}
	}
	return p.storeIdentity()
}

// firstTables returns the stored list. Failing that, it stores the tables of the log, once that has any.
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

func takenBy(subscriber *config.Subscriber, tables []*change.Table) []*change.Table {
	return slices.DeleteFunc(slices.Clone(tables), func(t *change.Table) bool { return !subscriber.Tables.Match(t.Schema, t.Name) })
}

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
