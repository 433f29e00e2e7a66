// Package oracle judges whether a target equals its source. It reads both through
// their own drivers and shares no code with the product.
package oracle

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
)

// engine is how one kind of database is read.
type engine struct {
	connect func(url string) (*sql.DB, error)
	// catalog lists schema, table, column, type and key membership, table by table.
	catalog string
	// read returns the class of a column and the expression that fetches it exactly.
	read func(quoted, sqlType string) (class, string)
	// from names a table's own rows in a FROM clause.
	from  func(t *table, quoted string) string
	quote string
	// defaultSchema is empty where the engine has no schemas.
	defaultSchema string
	foldsCase     bool
}

// Database is an open source or target. A DuckDB file is locked against its writer until Close.
type Database struct {
	*sql.DB
	engine *engine
}

// Open takes the same URLs as Tailrace. It fails while another process writes to a DuckDB file.
func Open(url string) (*Database, error) {
	scheme, _, _ := strings.Cut(url, ":")
	e := map[string]*engine{"postgres": postgres, "mysql": mysql, "sqlite": sqlite, "duckdb": duckDB, "sqlserver": sqlServer}[scheme]
	if e == nil {
		return nil, fmt.Errorf("unknown scheme %q", scheme)
	}
	pool, err := e.connect(url)
	if err != nil {
		return nil, err
	}
	return &Database{DB: pool, engine: e}, nil
}

type tableName struct{ schema, name string }

type table struct {
	tableName
	columns []column
}

type column struct {
	name, sqlType string
	key           bool
}

func (e *engine) identifier(name string) string {
	return e.quote + strings.ReplaceAll(name, e.quote, e.quote+e.quote) + e.quote
}

func (e *engine) qualified(t tableName) string {
	if t.schema == "" {
		return e.identifier(t.name)
	}
	return e.identifier(t.schema) + "." + e.identifier(t.name)
}

func (t tableName) own() bool {
	return strings.HasPrefix(t.schema, "_tailrace") || strings.HasPrefix(t.name, "_tailrace")
}

// each runs a query, and calls visit after scanning each row into the destinations.
func (d *Database) each(ctx context.Context, query string, visit func(), destinations ...any) error {
	rows, err := d.QueryContext(ctx, query)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(destinations...); err != nil {
			return err
		}
		visit()
	}
	return rows.Err()
}

func (d *Database) tables(ctx context.Context) ([]*table, error) {
	var (
		tables []*table
		name   tableName
		c      column
	)
	err := d.each(ctx, d.engine.catalog, func() {
		if len(tables) == 0 || tables[len(tables)-1].tableName != name {
			tables = append(tables, &table{tableName: name})
		}
		last := tables[len(tables)-1]
		last.columns = append(last.columns, c)
	}, &name.schema, &name.name, &c.name, &c.sqlType, &c.key)
	return tables, err
}

// scan visits every row of a table. The row is reused.
func (d *Database) scan(ctx context.Context, t *table, visit func(row []cell)) error {
	n := len(t.columns)
	classes, expressions := make([]class, n), make([]string, n)
	values, destinations, row := make([]any, n), make([]any, n), make([]cell, n)
	for i, c := range t.columns {
		classes[i], expressions[i] = d.engine.read(d.engine.identifier(c.name), c.sqlType)
		destinations[i] = &values[i]
	}
	from := d.engine.qualified(t.tableName)
	if d.engine.from != nil {
		from = d.engine.from(t, from)
	}
	return d.each(ctx, "SELECT "+strings.Join(expressions, ", ")+" FROM "+from, func() {
		for i, value := range values {
			row[i] = newCell(classes[i], value)
		}
		visit(row)
	}, destinations...)
}

// targetName is where a source's table belongs in a target.
func targetName(source, target *engine, t tableName) tableName {
	switch {
	case target == sqlServer && t.schema == "public":
		return tableName{target.defaultSchema, t.name}
	case source.defaultSchema != "" && target.defaultSchema != "":
		return t
	case t.schema == source.defaultSchema:
		return tableName{target.defaultSchema, t.name}
	default:
		return tableName{"", t.schema + "_" + t.name}
	}
}

// namer gives later names a suffix where a target cannot tell them from earlier ones.
type namer map[string]int

func (n namer) distinct(target *engine, scope, name string) string {
	folded := scope + "\x00" + strings.ToLower(name)
	if n[folded]++; target.foldsCase && n[folded] > 1 {
		return fmt.Sprintf("%s_%d", name, n[folded])
	}
	return name
}
