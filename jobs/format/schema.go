package format

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"tailrace/change"
	"tailrace/internal/spelling"
)

// SchemaSuffix ends the name of the file that describes a written text file.
// Parquet holds the same in its footer.
const SchemaSuffix = ".schema"

const schemaVersion = 1

// schema is what a writer knew, so that a reader need be told nothing.
type schema struct {
	Version int           `json:"version"`
	Table   *change.Table `json:"table"`
	// Options has one column for each of the table's.
	Options Options `json:"options"`
	// Quoted says that a positional field which starts with a quote is a JSON string.
	Quoted bool `json:"quoted,omitempty"`
}

func parseSchema(content []byte) (*schema, error) {
	s := new(schema)
	if err := json.Unmarshal(content, s); err != nil {
		return nil, err
	}
	if s.Version != schemaVersion {
		return nil, fmt.Errorf("it has version %d, and this program reads version %d", s.Version, schemaVersion)
	}
	if s.Table == nil || len(s.Table.Columns) == 0 || len(s.Table.Columns) != len(s.Options.Columns) ||
		slices.ContainsFunc(s.Table.Columns, func(c change.Column) bool { return !spelling.Known(c.Type.Kind) }) ||
		slices.ContainsFunc(s.Table.Key, func(at int) bool { return at < 0 || at >= len(s.Table.Columns) }) {
		return nil, errors.New("it does not describe a table")
	}
	return s, nil
}

// readSchema returns nil if the file has none.
func readSchema(path string) (*schema, error) {
	content, err := os.ReadFile(path + SchemaSuffix)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	s, err := parseSchema(content)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path+SchemaSuffix, err)
	}
	return s, nil
}

// over returns the user's options, with the layout that the file was written in.
func (s *schema) over(user Options) Options {
	options := s.Options
	options.Columns, options.Skip, options.KeepEmptyRows = user.Columns, user.Skip, true
	return options
}

func (s *schema) names() []string {
	return namesOf(s.Options.Columns, func(c Column) string { return c.Name })
}

func namesOf(columns []Column, name func(Column) string) []string {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = name(column)
	}
	return names
}

// pickKey returns a key's positions among the picked columns, or nil if it is not whole there.
func pickKey(key, picked []int) []int {
	var positions []int
	for _, at := range key {
		positions = append(positions, slices.Index(picked, at))
	}
	if slices.Contains(positions, -1) {
		return nil
	}
	return positions
}
