//go:build cgo

package duckdb

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"tailrace/change"
	"tailrace/internal/dialect"
)

// isTable is the condition on a row of duckdb_indexes() or duckdb_constraints().
func isTable(name dialect.Name) string {
	return fmt.Sprintf("database_name = '%s' AND lower(schema_name) = lower(%s) AND lower(table_name) = lower(%s)",
		catalog, quoteText(cmp.Or(name.Schema, defaultSchema)), quoteText(name.Table))
}

// Describe returns no key, as DuckDB's tables get none: its index has to fit in memory.
func (s *session) Describe(ctx context.Context, name dialect.Name) (*dialect.Table, error) {
	var exists bool
	if err := s.use(func() (err error) {
		exists, err = s.conn.hasTable(cmp.Or(name.Schema, defaultSchema), name.Table)
		return err
	}); !exists {
		return nil, err
	}
	rows, err := s.Query(ctx, "SELECT column_name, column_type FROM (DESCRIBE "+name.SQL(s)+")")
	if err != nil {
		return nil, err
	}
	table := &dialect.Table{Name: name}
	for _, row := range rows {
		table.Columns = append(table.Columns, dialect.Column{Name: row[0], SQL: row[1]})
	}
	return table, nil
}

func (s *session) Create(ctx context.Context, table *dialect.Table) error {
	s.hold.creating.Lock()
	defer s.hold.creating.Unlock()
	if schema := table.Name.Schema; schema != "" {
		if _, err := s.Exec(ctx, "CREATE SCHEMA IF NOT EXISTS "+s.Quote(schema)); err != nil {
			return err
		}
	}
	return dialect.ExecAll(ctx, s, "CREATE TABLE "+table.Name.SQL(s)+" ("+dialect.Definitions(s, table.Columns)+")")
}

// Index builds nothing: joins scan, helped by the bounds that DuckDB keeps for each group of rows.
func (*session) Index(context.Context, *dialect.Table) error { return nil }

func (s *session) Rename(ctx context.Context, from dialect.Name, to string) error {
	return s.change(ctx, &dialect.Alteration{To: &dialect.Table{Name: from}}, to)
}

func (s *session) Alter(ctx context.Context, alteration *dialect.Alteration) error {
	if len(alteration.Drop)+len(alteration.Rename)+len(alteration.Retype)+len(alteration.Add) == 0 {
		return nil
	}
	return s.change(ctx, alteration, alteration.To.Name.Table)
}

// change alters a table and gives it a name. DuckDB does neither while the table has indexes.
func (s *session) change(ctx context.Context, alteration *dialect.Alteration, to string) error {
	name := alteration.To.Name
	return s.atomically(ctx, func() error {
		indexes, err := s.Query(ctx, "SELECT index_name, if(is_unique, 'UNIQUE ', ''), sql FROM duckdb_indexes() WHERE "+isTable(name))
		if err != nil {
			return err
		}
		for _, index := range indexes {
			if err := dialect.ExecAll(ctx, s, "DROP INDEX "+dialect.Name{Schema: name.Schema, Table: index[0]}.SQL(s)); err != nil {
				return err
			}
		}
		// DuckDB cannot commit an ALTER TABLE that follows an update or delete, and a dropped index binds its columns until then.
		if s.rewritten[foldedName(s.Quote(name.Table))] || len(indexes) > 0 && len(alteration.Drop)+len(alteration.Retype) > 0 {
			if err := s.replaceByCopy(ctx, name); err != nil {
				return err
			}
		}
		if err := s.alterColumns(ctx, alteration); err != nil {
			return err
		}
		if to != name.Table {
			if err := dialect.ExecAll(ctx, s, "ALTER TABLE "+name.SQL(s)+" RENAME TO "+s.Quote(to)); err != nil {
				return err
			}
		}
		return s.restoreIndexes(ctx, dialect.Name{Schema: name.Schema, Table: to}, indexes, alteration)
	})
}

func (s *session) alterColumns(ctx context.Context, alteration *dialect.Alteration) error {
	retype := func(c dialect.Column) string {
		switch clause := "ALTER COLUMN " + s.Quote(c.Name) + " TYPE " + c.SQL; {
		case alteration.Emptied:
			return clause + " USING NULL"
		case c.Type.Kind == change.Decimal && c.SQL == "VARCHAR": // DuckDB may print 0.5 as .5.
			return clause + " USING regexp_replace(" + s.Quote(c.Name) + `::VARCHAR, '^(-?)\.', '\10.')`
		default:
			return clause
		}
	}
	// A default has to be a plain literal, which cannot hold NUL.
	steps, updates := *alteration, []string{}
	steps.Add = slices.Clone(steps.Add)
	for i, addition := range steps.Add {
		if !addition.Filled() {
			continue
		}
		if value := literal(addition.Column, addition.Fill.Value()); value[0] != '\'' {
			steps.Add[i].Fill = nil
			updates = append(updates, "UPDATE "+steps.To.Name.SQL(s)+" SET "+s.Quote(addition.Name)+" = "+value)
		}
	}
	if err := (dialect.Alterer{Session: s, Quoter: s, Retype: retype, Literal: literal}).Alter(ctx, &steps); err != nil {
		return err
	}
	return dialect.ExecAll(ctx, s, updates...)
}

func (s *session) replaceByCopy(ctx context.Context, name dialect.Name) error {
	table := name.SQL(s)
	copied := dialect.Name{Schema: name.Schema, Table: dialect.OwnName("copy", name.Table)}.SQL(s)
	return dialect.ExecAll(ctx, s, "CREATE TABLE "+copied+" AS FROM "+table, "DROP TABLE "+table, "ALTER TABLE "+copied+" RENAME TO "+s.Quote(name.Table))
}

var (
	indexHead = regexp.MustCompile(`^(?:[^"(]|"[^"]*")*\(`)
	sqlWord   = regexp.MustCompile(`'(?:[^']|'')*'|"(?:[^"]|"")*"|[\pL_][\pL\d_$]*\(?`)
)

// restoreIndexes follows renamed columns, and leaves out the indexes of dropped ones.
func (s *session) restoreIndexes(ctx context.Context, table dialect.Name, indexes [][]string, alteration *dialect.Alteration) error {
	for _, index := range indexes {
		orphaned := false
		expressions := sqlWord.ReplaceAllStringFunc(indexHead.ReplaceAllString(index[2], ""), func(word string) string {
			names := func(column string) bool {
				return strings.EqualFold(word, column) || strings.EqualFold(word, s.Quote(column))
			}
			orphaned = orphaned || slices.ContainsFunc(alteration.Drop, names)
			for _, renaming := range alteration.Rename {
				if names(renaming.From) {
					word = s.Quote(renaming.To)
				}
			}
			return word
		})
		if orphaned {
			continue
		}
		if err := dialect.ExecAll(ctx, s, "CREATE "+index[1]+"INDEX "+s.Quote(index[0])+" ON "+table.SQL(s)+" ("+expressions); err != nil {
			return err
		}
	}
	return nil
}

func literal(column dialect.Column, value []byte) string {
	kind := column.Type.Kind
	text := string(change.AppendText(nil, kind, value))
	switch {
	case column.SQL == "VARCHAR":
	case kind == change.Bytes:
		text = dialect.Join(value, "", func(_ int, b byte) string { return fmt.Sprintf(`\x%02x`, b) })
	case kind == change.Interval:
		months, days, micros := change.SplitInterval(value)
		text = fmt.Sprintf("%d months %d days %d microseconds", months, days, micros)
	case (kind == change.Date || kind == change.Timestamp || kind == change.TimestampTZ) && strings.HasSuffix(text, " BC"):
		date, clock, _ := strings.Cut(strings.TrimSuffix(text, " BC"), " ")
		text = strings.TrimSpace(date + " (BC) " + clock)
	}
	return quoteText(text)
}
