package mysql

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/dialect/mysql/client"
	"tailrace/internal/dialect/mysql/schema"
	"tailrace/triggers"
)

// origin is what the log remembers of a table.
type origin struct {
	Triggers    string          `json:"triggers"`
	Storage     string          `json:"storage"`
	Alteration  string          `json:"alteration"`
	Expressions string          `json:"expressions,omitempty"`
	LastColumn  change.ColumnID `json:"last_column"`
	// Labels holds those of each enum and set.
	Labels map[change.ColumnID][]string `json:"labels,omitempty"`
}

func originOf(table *change.Table) (o origin) {
	_ = json.Unmarshal(table.Origin, &o) // Without its triggers the table is reloaded.
	return o
}

// followed is a table that has its triggers.
type followed struct {
	*tracked
	definition *change.Table
}

func (s *session) define(ctx context.Context, conn *client.Conn, catalog change.Catalog) ([]capture.Definition, error) {
	sighted := make([]capture.Sighting, len(s.found.tables))
	for i, table := range s.found.tables {
		sighted[i] = capture.Sighting{Name: table.Name.Table, Object: table.storage}
		if slices.ContainsFunc(s.found.tables, func(other *tracked) bool { return other != table && other.storage == table.storage }) {
			sighted[i].Object = ""
		}
	}
	s.followed = map[int64]*followed{}
	var definitions []capture.Definition
	for i, id := range capture.AssignIDs(catalog, sighted, func(t *change.Table) string { return originOf(t).Storage }) {
		table := &followed{s.found.tables[i], s.found.tables[i].Canonical()}
		table.definition.ID, table.definition.Unstreamed = id, s.whyUnstreamed(table.tracked)
		stale, err := s.revise(ctx, conn, table, catalog.Tables[id])
		if err != nil {
			return nil, fmt.Errorf("examine table %s: %w", table.Name, err)
		}
		if table.definition.Unstreamed == "" {
			s.followed[table.tag] = table
		}
		definitions = append(definitions, capture.Definition{Table: table.definition, Stale: stale})
	}
	return definitions, nil
}

func (s *session) whyUnstreamed(table *tracked) string {
	switch {
	case table.unfit != "":
		return table.unfit
	case len(s.found.missing(table.triggers)) > 0:
		return cmp.Or(s.obstacles[table.Name.Table], table.Name.String()+" is waiting for its triggers")
	case table.storage == "":
		return table.Name.String() + " is not in InnoDB's list of tables, so a TRUNCATE would go unnoticed"
	default:
		return ""
	}
}

// revise completes a table's definition, and returns why it is stale, if it is.
func (s *session) revise(ctx context.Context, conn *client.Conn, table *followed, known *change.Table) (stale string, err error) {
	definition := table.definition
	was := originOf(cmp.Or(known, &change.Table{}))
	now := origin{
		Storage: table.storage, Alteration: table.alteration, Expressions: table.expressions,
		LastColumn: was.LastColumn, Labels: map[change.ColumnID][]string{},
	}
	for _, t := range table.triggers {
		now.Triggers += strings.TrimPrefix(t.name, s.prefix) + "@" + s.found.triggers[t.name].created + " "
	}
	changes := triggers.MatchColumns(cmp.Or(known, &change.Table{}), definition, &now.LastColumn)
	for i, column := range table.Columns {
		if column.Labels != nil {
			now.Labels[definition.Columns[i].ID] = column.Labels
		}
	}
	if definition.Origin, err = json.Marshal(now); err != nil || known == nil {
		return "", err
	}
	switch {
	case definition.Unstreamed != "" && known.Unstreamed != "" && known.SameShape(definition):
		return "", nil
	case definition.Unstreamed != "":
		stale = definition.Unstreamed
	case was.Storage != now.Storage:
		stale = "the table was truncated, rebuilt or replaced"
	case was.Triggers != now.Triggers || known.Unstreamed != "":
		stale = triggers.ReasonInterrupted
	case changes.Rekeyed || changes.Reordered || was.Expressions != now.Expressions || !valuesKept(known, table, was):
		stale = triggers.ReasonAltered
	case was.Alteration != now.Alteration || len(changes.Added) > 0:
		var exact bool
		if exact, err = s.explain(ctx, conn, table, changes.Added, was.Alteration != now.Alteration); !exact {
			stale = triggers.ReasonAltered
		}
	}
	if stale != "" {
		for i := range definition.Columns {
			definition.Columns[i].Fill = nil
		}
	}
	return stale, err
}

// valuesKept reports whether the stored values, which no rebuild has touched, still read the same.
func valuesKept(known *change.Table, table *followed, was origin) bool {
	for i, column := range table.definition.Columns {
		at := known.Position(column.ID)
		if at < 0 {
			continue
		}
		before, after, labels := known.Columns[at].Type, column.Type, was.Labels[column.ID]
		textual := before.Kind == change.Text || before.Kind == change.Bytes
		switch {
		case len(labels) > len(table.Columns[i].Labels) || !slices.Equal(labels, table.Columns[i].Labels[:len(labels)]):
			return false
		case before == after:
		case !textual || before.Kind != after.Kind || after.Length < before.Length:
			return false
		case table.Columns[i].Labels == nil && table.Columns[i].Base != "varchar" && table.Columns[i].Base != "varbinary":
			return false
		}
	}
	return true
}

// explain gives the added columns their fills, and reports whether the others are
// surely the ones they were. The server keeps no history, but a column that was dropped
// and added again holds one value in all rows that have not been written since.
func (s *session) explain(ctx context.Context, conn *client.Conn, table *followed, added []int, mayHaveDropped bool) (exact bool, err error) {
	if !table.byKey {
		return false, nil
	}
	untouched := fmt.Sprintf("SHA2(%s, 256) NOT IN (SELECT SHA2(image, 256) FROM %s WHERE tag = %d AND image IS NOT NULL)",
		table.image("t"), s.changes(), table.tag)
	from := " FROM " + client.Qualified(table.Name) + " t WHERE "
	fields := make([]string, len(table.Columns))
	for i, column := range table.Columns {
		fields[i] = "SHA2(" + field(column, "t") + ", 256)"
		if slices.Contains(added, i) {
			fields[i] = field(column, "t")
		}
	}
	sample, err := conn.Query(ctx, "SELECT "+strings.Join(fields, ", ")+from+untouched+" LIMIT 1")
	if err != nil || len(sample) == 0 {
		return err == nil, err
	}
	for i, column := range table.Columns {
		switch {
		case slices.Contains(added, i):
			defined := table.definition.Columns[i : i+1]
			fill, valid := appendImage(nil, defined, []byte(sample[0][i]))
			if !valid || column.Generated {
				return false, nil
			}
			if sample[0][i] != "-" {
				defined[0].Fill = fill
			}
		case mayHaveDropped && !column.Generated && !slices.ContainsFunc(table.logged, func(c schema.Column) bool { return c.Name == column.Name }):
			other, err := conn.Query(ctx, fmt.Sprintf("SELECT 1%s%s <> '%s' AND %s LIMIT 1", from, fields[i], sample[0][i], untouched))
			if len(other) == 0 {
				return false, err
			}
		}
	}
	return true, nil
}
