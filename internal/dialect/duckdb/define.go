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

// isTable is the condition on a row of duckdb_columns() or duckdb_indexes().
func isTable(name dialect.Name) string {
	return fmt.Sprintf("database_name = '%s' AND lower(schema_name) = lower(%s) AND lower(table_name) = lower(%s)",
		catalog, quoteText(cmp.Or(name.Schema, defaultSchema)), quoteText(name.Table))
}

// Describe returns no key, as DuckDB's tables get none: its index has to fit in memory.
func (s *session) Describe(ctx context.Context, name dialect.Name) (*dialect.Table, error) {
	found, err := s.Query(ctx, "SELECT 1 FROM duckdb_tables() WHERE "+isTable(name))
	if len(found) == 0 {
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
	if schema := table.Name.Schema; schema != "" {
		// Sessions that make the same schema at once would conflict.
		s.schemas.Lock()
		_, err := s.Exec(ctx, "CREATE SCHEMA IF NOT EXISTS "+s.Quote(schema))
		s.schemas.Unlock()
		if err != nil {
			return err
		}
	}
	return s.execAll(ctx, "CREATE TABLE "+table.Name.SQL(s)+" ("+dialect.Definitions(s, table.Columns)+")")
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
			if err := s.execAll(ctx, "DROP INDEX "+dialect.Name{Schema: name.Schema, Table: index[0]}.SQL(s)); err != nil {
				return err
			}
		}
		if err := s.replaceIfRewritten(ctx, name); err != nil {
			return err
		}
		retype := func(c dialect.Column) string {
			if alteration.Emptied {
				return "ALTER COLUMN " + s.Quote(c.Name) + " TYPE " + c.SQL + " USING NULL"
			}
			return "ALTER COLUMN " + s.Quote(c.Name) + " TYPE " + c.SQL
		}
		if err := (dialect.Alterer{Session: s, Quoter: s, Retype: retype, Literal: literal}).Alter(ctx, alteration); err != nil {
			return err
		}
		if to != name.Table {
			if err := s.execAll(ctx, "ALTER TABLE "+name.SQL(s)+" RENAME TO "+s.Quote(to)); err != nil {
				return err
			}
		}
		return s.restoreIndexes(ctx, dialect.Name{Schema: name.Schema, Table: to}, indexes, alteration)
	})
}

// replaceIfRewritten swaps a table for a copy if this transaction has updated or
// deleted rows of it. DuckDB cannot commit that together with an ALTER TABLE.
func (s *session) replaceIfRewritten(ctx context.Context, name dialect.Name) error {
	table, rewritten := name.SQL(s), false
	for sql := range s.rewrites {
		if strings.Contains(sql, table) {
			rewritten = true
			delete(s.rewrites, sql)
		}
	}
	if !rewritten {
		return nil
	}
	copied := dialect.Name{Schema: name.Schema, Table: dialect.OwnName("copy", name.Table)}.SQL(s)
	return s.execAll(ctx, "CREATE TABLE "+copied+" AS FROM "+table, "DROP TABLE "+table, "ALTER TABLE "+copied+" RENAME TO "+s.Quote(name.Table))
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
		if err := s.execAll(ctx, "CREATE "+index[1]+"INDEX "+s.Quote(index[0])+" ON "+table.SQL(s)+" ("+expressions); err != nil {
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
		return fmt.Sprintf("unhex('%x')", value)
	case kind == change.Interval:
		months, days, micros := change.SplitInterval(value)
		return fmt.Sprintf("(to_months('%d') + to_days('%d'::INTEGER) + to_microseconds('%d'::BIGINT))", months, days, micros)
	case (kind == change.Date || kind == change.Timestamp || kind == change.TimestampTZ) && strings.HasSuffix(text, " BC"):
		date, clock, _ := strings.Cut(strings.TrimSuffix(text, " BC"), " ")
		text = strings.TrimSpace(date + " (BC) " + clock)
	}
	return quoteText(text)
}
