package daemon

import (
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
func (p *pipeline) firstTables(id *identity) []config.TableName {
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

func hasPatterns(source *config.Source, subscribers []*config.Subscriber) bool {
	return len(source.Tables) > 0 || slices.ContainsFunc(subscribers, func(s *config.Subscriber) bool { return len(s.Tables) > 0 })
}

// mistyped reports the patterns that match no table of the source.
func (s *selection) mistyped(subscribers []*config.Subscriber) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	names := slices.Collect(maps.Keys(s.seen))
	var problems []error
	for _, pattern := range s.config.Tables.Unmatched(names) {
		problems = append(problems, fault.Usage("no table matches %q: correct or remove that pattern", pattern))
	}
	for _, subscriber := range subscribers {
		for _, pattern := range subscriber.Tables.Unmatched(names) {
			problems = append(problems, fault.Usage("no table matches %q of subscriber %s: correct or remove that pattern", pattern, subscriber.Name))
		}
	}
	return errors.Join(problems...)
}
