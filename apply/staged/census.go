package staged

import (
	"context"

	"tailrace/internal/dialect"
)

// Census is the tables that a target had at one moment. It spares a question for each.
type Census map[dialect.Name]bool

// Census is empty if the engine has no list of tables.
func (s *Session) Census(ctx context.Context) (Census, error) {
	list := s.Traits().TableList
	if list == "" {
		return nil, nil
	}
	rows, err := s.Query(ctx, list)
	census := make(Census, len(rows))
	for _, row := range rows {
		census[dialect.Name{Schema: row[0], Table: row[1]}] = true
	}
	return census, err
}

// Exists asks the target only about a table that the census does not have under that very name.
func (s *Session) Exists(ctx context.Context, census Census, name dialect.Name) (bool, error) {
	if census[name] {
		return true, nil
	}
	table, err := s.Describe(ctx, name)
	return table != nil, err
}
