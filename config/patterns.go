package config

import (
	"errors"
	"path"
	"slices"
	"strings"

	"tailrace/change"
)

// Patterns selects tables by globs, which mind case. One with no dot matches in
// any schema. One that starts with "!" excludes, wherever it stands in the list,
// and also excludes the working copies of those tables that the list does not name.
// If there are no others, all tables that are not excluded are selected.
type Patterns []string

// TableName names a source table. Schema is empty for engines that have none.
type TableName struct{ Schema, Table string }

// Match reports whether the table is selected.
func (p Patterns) Match(schema, table string) bool {
	restricted, included := false, false
	for _, pattern := range p {
		glob, excludes := strings.CutPrefix(pattern, "!")
		matches := TableName{schema, table}.matches(glob)
		if excludes && (matches || TableName{schema, table}.copies(glob) && !slices.Contains(p, table) && !slices.Contains(p, schema+"."+table)) {
			return false
		}
		restricted = restricted || !excludes
		included = included || matches
	}
	return included || !restricted
}

// Unmatched returns the patterns that match none of names, which must hold the
// excluded tables too. An exclusion with a wildcard is never returned, since it
// may be meant for tables that come and go.
func (p Patterns) Unmatched(names []TableName) []string {
	var unmatched []string
	for _, pattern := range p {
		glob, excludes := strings.CutPrefix(pattern, "!")
		if excludes && strings.ContainsAny(glob, "*?[") {
			continue
		}
		if !slices.ContainsFunc(names, func(name TableName) bool { return name.matches(glob) }) {
			unmatched = append(unmatched, pattern)
		}
	}
	return unmatched
}

func (n TableName) matches(glob string) bool {
	return matchGlob(glob, n.Table) || strings.Contains(glob, ".") && matchGlob(glob, n.Schema+"."+n.Table)
}

// copies reports whether an online schema change may have made the table from one that the glob matches.
func (n TableName) copies(glob string) bool {
	stems := change.StemsOf(n.Table)
	return stems.Fit(strings.TrimPrefix(glob, n.Schema+".")) ||
		slices.ContainsFunc(stems.Names, func(name string) bool { return TableName{n.Schema, name}.matches(glob) })
}

func matchGlob(glob, name string) bool {
	// To path.Match a slash is special, and in a table's name it is not.
	matches, _ := path.Match(strings.ReplaceAll(glob, "/", "\x00"), strings.ReplaceAll(name, "/", "\x00"))
	return matches
}

func checkPattern(pattern string) error {
	glob := strings.TrimPrefix(pattern, "!")
	if glob == "" {
		return errors.New("a pattern is empty")
	}
	if _, err := path.Match(glob, ""); err != nil {
		return errors.New(pattern + ` is no valid glob: write \[ for a bracket and \\ for a backslash`)
	}
	return nil
}
