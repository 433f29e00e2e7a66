package staged

import (
	"context"
	"slices"
	"strings"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
)

var (
	textType  = change.Type{Kind: change.Text}
	idType    = change.Type{Kind: change.Text, Length: 64}
	countType = change.Type{Kind: change.Int64}
	timeType  = change.Type{Kind: change.Timestamp}
)

// creationTries lets each step of creating a table lose a race.
const creationTries = 4

// ensureOwnTables creates the tables that hold Tailrace's state and the rejects.
func (s *Session) ensureOwnTables(ctx context.Context, first bool) error {
	if first {
		if err := s.planOwnTables(ctx); err != nil {
			return err
		}
	}
	for _, table := range [...]*dialect.Table{s.subscribers, s.tables, s.rejects} {
		err := s.Ensure(ctx, table)
		// Another pipeline may be creating the same schema, table and key.
		for tries := 1; err != nil && tries < creationTries; tries++ {
			err = s.Ensure(ctx, table)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Ensure makes a table with its key and indexes, unless it exists.
func (s *Session) Ensure(ctx context.Context, table *dialect.Table) error {
	if existing, err := s.Describe(ctx, table.Name); existing != nil || err != nil {
		return err
	}
	if err := s.Create(ctx, table); err != nil {
		return err
	}
	return s.Index(ctx, table)
}

func (s *Session) planOwnTables(ctx context.Context) (err error) {
	if s.Traits().Schemas {
		rows, err := s.Query(ctx, s.DefaultSchema())
		if err != nil {
			return err
		}
		if s.defaultSchema = rows[0][0]; s.defaultSchema == "" {
			return fault.Setting("the target's user has no default schema: create one that its search_path names")
		}
	}
	type columns = []change.Column
	if s.subscribers, err = s.planOwn(ctx, "subscribers", []int{0}, slices.Concat(columns{{Name: "id", Type: idType}},
		textColumns("name", "source", "owner", "log_id", "source_position"),
		columns{{Name: "log_offset", Type: countType}, {Name: "latest_time", Type: countType}, {Name: "version", Type: countType}})); err != nil {
		return err
	}
	if s.tables, err = s.planOwn(ctx, "tables", []int{0, 1}, slices.Concat(
		columns{{Name: "subscriber_id", Type: idType}, {Name: "slot", Type: idType}},
		textColumns("table_name", "source_table", "state", "reason", "held", "detail"))); err != nil {
		return err
	}
	s.rejects, err = s.planOwn(ctx, "rejects", nil, append(
		textColumns("subscriber", "table_name", "row_key", "column_name", "value", "reason"),
		change.Column{Name: "rejected_at", Type: timeType}))
	return err
}

func (s *Session) planOwn(ctx context.Context, purpose string, key []int, columns []change.Column) (*dialect.Table, error) {
	name := dialect.Name{Table: change.OwnPrefix + "_" + purpose}
	if s.Traits().Schemas {
		name.Schema = change.OwnPrefix
	}
	layout, err := s.Plan(ctx, &change.Table{Columns: columns, Key: key, Identity: key}, name)
	if err != nil {
		return nil, err
	}
	return &layout.Table, nil
}

func textColumns(names ...string) []change.Column {
	columns := make([]change.Column, len(names))
	for i, name := range names {
		columns[i] = change.Column{Name: name, Type: textType}
	}
	return columns
}

// textRow begins a row of count cells with texts, in a form that every target can hold.
func textRow(count int, texts ...string) []byte {
	row := change.BeginRow(nil, count)
	for _, text := range texts {
		row = change.AppendCell(row, strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", "\uFFFD"), "\uFFFD"))
	}
	return row
}
