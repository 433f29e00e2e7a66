package jobs

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tailrace/change"
	"tailrace/config"
	"tailrace/internal/dialect"
	"tailrace/jobs/spec"
)

// shortName leaves out a default schema.
func shortName(table *change.Table) dialect.Name {
	if table.InDefaultSchema {
		return dialect.Name{Table: table.Name}
	}
	return dialect.Name{Schema: table.Schema, Table: table.Name}
}

// listTables returns tables without their columns.
func (f *frame) listTables(ctx context.Context, db *database) (tables []*change.Table, err error) {
	err = db.use(ctx, f.transactionIn(db), func(s session) (err error) {
		tables, err = s.listTables(ctx)
		return err
	})
	return tables, err
}

func (s session) listTables(ctx context.Context) (tables []*change.Table, _ error) {
	rows, err := s.Query(ctx, s.syntax.Tables)
	for _, row := range rows {
		if !change.IsOwn(row[0]) && !change.IsOwn(row[1]) {
			tables = append(tables, &change.Table{Schema: row[0], Name: row[1], InDefaultSchema: row[2] == "1"})
		}
	}
	return tables, err
}

// choose keeps the tables that match, in the order of the patterns and then by name.
func choose(tables []*change.Table, patterns config.Patterns) ([]*change.Table, error) {
	var names []config.TableName
	for _, table := range tables {
		names = append(names, config.TableName{Schema: table.Schema, Table: table.Name})
	}
	if unmatched := patterns.Unmatched(names); len(unmatched) > 0 {
		return nil, fmt.Errorf("no table matches %s", strings.Join(unmatched, " or "))
	}
	rank := func(t *change.Table) int {
		return slices.IndexFunc(patterns, func(p string) bool { return !strings.HasPrefix(p, "!") && config.Patterns{p}.Match(t.Schema, t.Name) })
	}
	tables = slices.DeleteFunc(slices.Clone(tables), func(t *change.Table) bool { return !patterns.Match(t.Schema, t.Name) })
	slices.SortFunc(tables, func(a, b *change.Table) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a.String(), b.String())) })
	return tables, nil
}

var catalogColumns = map[string][]change.Column{
	"tables": {column("table", change.Text)},
	"counts": {column("table", change.Text), column("rows", change.Int64)},
	"columns": {
		column("table", change.Text), column("column", change.Text), column("position", change.Int64),
		column("type", change.Text), column("in_key", change.Bool),
	},
}

func (f *frame) readCatalog(ctx context.Context, db *database, r *spec.Read, use func(*stream) error) error {
	patterns, err := f.texts(r.Tables...)
	if err != nil {
		return err
	}
	tables, err := f.listTables(ctx, db)
	if err == nil {
		tables, err = choose(tables, patterns)
	}
	var rows change.Rows
	columns := catalogColumns[r.List]
	for i := 0; i < len(tables) && err == nil; i++ {
		name := shortName(tables[i])
		err = db.use(ctx, f.transactionIn(db), func(s session) error {
			entries, err := s.catalogEntries(ctx, r.List, name)
			for _, entry := range entries {
				rows = change.AppendCell(change.BeginRow(rows, len(columns)), name.String())
				for at, text := range entry {
					rows, _ = change.AppendParsed(rows, columns[at+1].Type.Kind, []byte(text))
				}
			}
			return err
		})
	}
	if err != nil {
		return err
	}
	return use(newStream(columns, rows.Reader()))
}

// catalogEntries returns a table's rows of a list, without their first column.
func (s session) catalogEntries(ctx context.Context, list string, name dialect.Name) (entries [][]string, _ error) {
	switch list {
	case "tables":
		return [][]string{nil}, nil
	case "counts":
		return s.Query(ctx, "SELECT count(*) FROM "+name.SQL(s))
	}
	table, err := s.Describe(ctx, name)
	for at := 0; table != nil && at < len(table.Columns); at++ {
		entries = append(entries, []string{table.Columns[at].Name, strconv.Itoa(at + 1), table.Columns[at].SQL, strconv.FormatBool(slices.Contains(table.Key, at))})
	}
	return entries, err
}
