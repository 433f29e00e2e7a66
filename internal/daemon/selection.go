package daemon

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"tailrace/config"
	"tailrace/internal/fault"
)

// selection decides which of a source's tables are captured, and remembers all that it was asked about.
type selection struct {
	config *config.Source
	// admitted is set if new tables are ignored. It returns nil until there are old ones.
	admitted func() []config.TableName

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
	id := &p.id
	if id.Tables == nil {
		for _, table := range p.capture.Log.Head().Catalog.Sorted() {
			id.Tables = append(id.Tables, config.TableName{Schema: table.Schema, Table: table.Name})
		}
		if id.Tables != nil {
			if err := id.store(p.Config, p.config.Name); err != nil {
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
func (p *pipeline) checkPatterns(ctx context.Context) error {
	subscribers := p.subscribersOf(p.config)
	checked := func(claim string) bool { return slices.Contains(p.id.Checked, claim) }
	claims := slices.DeleteFunc(claimsOf(p.config, subscribers), func(claim string) bool { return slices.Contains(p.id.Inherited, claim) })
	if len(slices.DeleteFunc(slices.Clone(claims), checked)) == 0 {
		return nil
	}
	plan, err := p.capture.Source.Check(ctx)
	if err != nil {
		return err
	}
	if err := p.selection.mistyped(slices.DeleteFunc(patternsOf(p.config, subscribers), checked)); err != nil {
		return err
	}
	if err := p.checkRules(p.config, plan.Tables, p.capture.Log.Head().Catalog, slices.Concat(p.id.Checked, p.id.Inherited)); err != nil {
		return err
	}
	p.id.Checked = claims
	return nil
}
