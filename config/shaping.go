package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tailrace/change"
	"tailrace/internal/spelling"
	"tailrace/subscribe"
)

// shortestHashKey keeps a key from being guessed from hashes of known values.
const shortestHashKey = 16

// sourceTableEntry is an entry of a source's tables.
type sourceTableEntry struct {
	Name    string      `mapstructure:"name" required:"true" short:"true"`
	Include []string    `mapstructure:"include" doc:"The only columns that reach the log."`
	Exclude []string    `mapstructure:"exclude" doc:"Columns that never reach the log."`
	Unknown unknownKeys `mapstructure:",remain"`
}

// tableEntry is an entry of a subscriber's tables.
type tableEntry struct {
	Name    string        `mapstructure:"name" required:"true" short:"true"`
	Mode    string        `mapstructure:"mode" enum:"mirror,soft_delete,history,changelog"`
	Events  []string      `mapstructure:"events" doc:"Those of insert, update and delete that a changelog takes."`
	Where   *string       `mapstructure:"where" doc:"Takes only the rows for which this expression is true."`
	Include []string      `mapstructure:"include" doc:"The only columns to take."`
	Exclude []string      `mapstructure:"exclude" doc:"Columns to leave out."`
	Hash    []string      `mapstructure:"hash" doc:"Columns to replace by a keyed hash."`
	Rename  string        `mapstructure:"rename" doc:"The name at the target."`
	Schema  string        `mapstructure:"schema" doc:"The schema at the target."`
	Columns []columnEntry `mapstructure:"columns"`
	Unknown unknownKeys   `mapstructure:",remain"`
}

type columnEntry struct {
	Name    string      `mapstructure:"name" required:"true"`
	Rename  string      `mapstructure:"rename" doc:"The name at the target."`
	Type    string      `mapstructure:"type" doc:"Such as text, int or decimal(10,2)."`
	Unknown unknownKeys `mapstructure:",remain"`
}

func (b *builder) sourceTables(key string, written []sourceTableEntry) (Patterns, subscribe.Rules) {
	entries := make([]tableEntry, len(written))
	for i, entry := range written {
		reportUnknown[sourceTableEntry](b, fmt.Sprintf("%s[%d].", key, i), entry.Unknown)
		entries[i] = tableEntry{Name: entry.Name, Include: entry.Include, Exclude: entry.Exclude}
	}
	patterns, rules := b.tables(key, entries)
	return patterns, subscribe.Rules{Tables: rules}
}

func (b *builder) shaping(at string, written subscriberEntry) (Patterns, subscribe.Rules) {
	rules := subscribe.Rules{Schema: b.targetName(at+"schema", written.Schema), HashKey: b.text(at+"hash_key", written.HashKey)}
	var patterns Patterns
	rules.Mode, rules.Events = b.mode(at, written.Mode, written.Events)
	patterns, rules.Tables = b.tables(at+"tables", written.Tables)
	logs := func(rule subscribe.Rule) bool { return cmp.Or(rule.Mode, rules.Mode) == subscribe.Changelog }
	if len(rules.Events) > 0 && rules.Mode != subscribe.Changelog && !slices.ContainsFunc(rules.Tables, logs) ||
		slices.ContainsFunc(rules.Tables, func(rule subscribe.Rule) bool { return len(rule.Events) > 0 && !logs(rule) }) {
		b.report(at+"events", "go only with mode: changelog")
	}
	if len(rules.HashKey) < shortestHashKey && slices.ContainsFunc(rules.Tables, func(r subscribe.Rule) bool { return len(r.Hash) > 0 }) {
		b.report(at+"hash_key", "hash needs a secret of at least %d characters, such as one from `openssl rand -hex 16`", shortestHashKey)
	}
	return patterns, rules
}

func (b *builder) tables(key string, written []tableEntry) (patterns Patterns, rules []subscribe.Rule) {
	for i, entry := range written {
		at := fmt.Sprintf("%s[%d].", key, i)
		reportUnknown[tableEntry](b, at, entry.Unknown)
		pattern := b.text(at+"name", entry.Name)
		b.check(at+"name", checkPattern(pattern))
		patterns = append(patterns, pattern)
		rule := b.rule(at, pattern, entry)
		if rule.Where+rule.Rename+rule.Schema+string(rule.Mode) == "" && len(rule.Events)+len(rule.Include)+len(rule.Exclude)+len(rule.Hash)+len(rule.Columns) == 0 {
			continue
		}
		if rules = append(rules, rule); strings.HasPrefix(pattern, "!") {
			b.report(at+"name", "an entry that excludes tables takes no other keys")
		}
	}
	return patterns, rules
}

func (b *builder) rule(at, pattern string, written tableEntry) subscribe.Rule {
	rule := subscribe.Rule{
		Pattern: pattern, Matches: Patterns{pattern}.Match,
		Include: b.columnNames(at+"include", written.Include), Exclude: b.columnNames(at+"exclude", written.Exclude),
		Hash:   b.columnNames(at+"hash", written.Hash),
		Rename: b.targetName(at+"rename", written.Rename), Schema: b.targetName(at+"schema", written.Schema),
	}
	rule.Mode, rule.Events = b.mode(at, written.Mode, written.Events)
	if written.Where != nil {
		// An empty variable must not let every row pass.
		if rule.Where = strings.TrimSpace(b.text(at+"where", *written.Where)); rule.Where == "" {
			b.report(at+"where", "is empty")
		}
		b.check(at+"where", subscribe.CheckWhere(rule.Where))
	}
	if written.Include != nil && len(written.Include) == 0 {
		b.report(at+"include", "is empty")
	}
	if rule.Rename != "" && strings.ContainsAny(pattern, "*?") {
		b.report(at+"rename", "needs a name that matches one table")
	}
	for i, entry := range written.Columns {
		at := fmt.Sprintf("%scolumns[%d].", at, i)
		reportUnknown[columnEntry](b, at, entry.Unknown)
		column := subscribe.ColumnRule{Name: b.columnNames(at+"name", []string{entry.Name})[0], Rename: b.targetName(at+"rename", entry.Rename)}
		if entry.Type != "" {
			var err error
			column.Type, err = spelling.ParseType(b.text(at+"type", entry.Type))
			if b.check(at+"type", err); slices.Contains(rule.Hash, column.Name) {
				b.report(at+"type", "a hashed column is always text")
			}
		}
		rule.Columns = append(rule.Columns, column)
	}
	return rule
}

func (b *builder) mode(at, writtenMode string, writtenEvents []string) (mode subscribe.Mode, events []string) {
	if writtenMode != "" {
		mode = subscribe.Mode(b.choice(at+"mode", writtenMode, string(subscribe.Mirror), string(subscribe.SoftDelete), string(subscribe.History), string(subscribe.Changelog)))
	}
	if writtenEvents != nil && len(writtenEvents) == 0 {
		b.report(at+"events", "is empty")
	}
	for _, event := range writtenEvents {
		events = append(events, b.choice(at+"events", event, subscribe.InsertEvent, subscribe.UpdateEvent, subscribe.DeleteEvent))
	}
	return mode, events
}

// checkModes refuses a mode for a subscriber that has no SQL tables.
func (b *builder) checkModes(at string, subscriber *Subscriber) {
	rules := &subscriber.Rules
	if subscriber.TakesEvents() && (rules.Mode != "" || slices.ContainsFunc(rules.Tables, func(r subscribe.Rule) bool { return r.Mode != "" })) {
		b.report(at+"mode", "%s has no table modes", subscriber.Engine())
	}
}

func (b *builder) columnNames(key string, written []string) (names []string) {
	for _, name := range written {
		if name = b.text(key, name); name == "" {
			b.report(key, "a column's name is empty")
		}
		names = append(names, name)
	}
	return names
}

func (b *builder) targetName(key, written string) string {
	name := b.text(key, written)
	if change.IsOwn(name) {
		b.report(key, "names that start with %s are Tailrace's own", change.OwnPrefix)
	}
	return name
}
