package dialect

import (
	"slices"
	"strings"

	"tailrace/change"
)

// Traits are the facts about an engine that shared code depends on.
type Traits struct {
	// AsGiven follows the columns of an INSERT, so that no identity column refuses its value.
	AsGiven string
	// Schemas says that tables live in schemas.
	Schemas bool
	// BarredSchema is a name that no schema can have. Its tables go to the default schema.
	BarredSchema string
	// FoldsCase says that names which differ only in case are the same name.
	FoldsCase bool
	// MaxName is the longest name in bytes, or 0.
	MaxName int
	// TableList, unless empty, selects the schema and name of each table that a [Name] can mean.
	TableList string
	// BirthList, unless empty, adds a mark that a later table of the same name does not have,
	// or '' for an old table, and the circumstances that must be the same for two marks to be compared.
	BirthList string
	// CommitsDDL says that DDL ends the open transaction.
	CommitsDDL bool
	// ReplacesRows says that deleting and inserting a row is cheaper than updating it.
	ReplacesRows bool
}

// Assignment sets a quoted column to an expression.
type Assignment struct{ Column, Value string }

// Syntax writes one engine's SQL. In its statements the table has the alias t.
type Syntax interface {
	Traits() Traits
	Quote(identifier string) string
	// Fits returns a test for the values of type t that the engine can hold, or
	// nil if it holds them all.
	Fits(t change.Type) func(value []byte) bool
	// UpdateJoined sets columns of the rows that match a row of the relation.
	UpdateJoined(table, relation, on string, set []Assignment) string
	// DeleteJoined deletes the rows that match a row of the relation.
	DeleteJoined(table, relation, on string) string
	// Equal is the condition that two values of a column are the same, and not NULL.
	Equal(column Column, a, b string) string
	// AnyRow selects one row, if what follows FROM yields any.
	AnyRow(from string) string
	// DefaultSchema selects the schema of a name that has none.
	DefaultSchema() string
	// Temporary is what statements call a temporary table.
	Temporary(table string) string
	// CreateTemporary keeps the result of a SELECT in a temporary table.
	CreateTemporary(table, values, from string) string
	// DropTemporary drops a temporary table, if it exists, within the transaction.
	DropTemporary(table string) string
}

// Standard is the SQL that most engines share. They embed it.
type Standard struct{}

// Quote makes a name safe in SQL.
func (Standard) Quote(identifier string) string {
	return `"` + strings.ReplaceAll(identifier, `"`, `""`) + `"`
}

// UpdateJoined implements [Syntax].
func (Standard) UpdateJoined(table, relation, on string, set []Assignment) string {
	assignments := Join(set, ", ", func(_ int, a Assignment) string { return a.Column + " = " + a.Value })
	return "UPDATE " + table + " AS t SET " + assignments + " FROM " + relation + " WHERE " + on
}

// DeleteJoined implements [Syntax].
func (Standard) DeleteJoined(table, relation, on string) string {
	return "DELETE FROM " + table + " AS t USING " + relation + " WHERE " + on
}

// Equal implements [Syntax].
func (Standard) Equal(_ Column, a, b string) string { return a + " = " + b }

// AnyRow implements [Syntax].
func (Standard) AnyRow(from string) string { return "SELECT 1 FROM " + from + " LIMIT 1" }

// DefaultSchema implements [Syntax].
func (Standard) DefaultSchema() string { return "SELECT current_schema()" }

// Temporary implements [Syntax].
func (Standard) Temporary(table string) string { return table }

// InsertSelect is the statement that adds a relation's rows to a table.
func InsertSelect(syntax Syntax, table *Table, values, relation string) string {
	return "INSERT INTO " + table.Name.SQL(syntax) + " (" + Names(syntax, table.Columns) + ") " + syntax.Traits().AsGiven + " SELECT " + values + " FROM " + relation
}

// CreateTemporary implements [Syntax].
func (Standard) CreateTemporary(table, values, from string) string {
	return "CREATE TEMPORARY TABLE " + table + " AS SELECT " + values + " FROM " + from
}

// DropTemporary implements [Syntax].
func (Standard) DropTemporary(table string) string { return "DROP TABLE IF EXISTS " + table }

// Quoter quotes identifiers.
type Quoter interface {
	Quote(identifier string) string
}

// SQL is the quoted name.
func (n Name) SQL(q Quoter) string {
	if n.Schema == "" {
		return q.Quote(n.Table)
	}
	return q.Quote(n.Schema) + "." + q.Quote(n.Table)
}

// Join formats items and puts a separator between them.
func Join[Item any](items []Item, separator string, format func(i int, item Item) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = format(i, item)
	}
	return strings.Join(parts, separator)
}

// Names lists the columns' quoted names.
func Names(q Quoter, columns []Column) string {
	return Join(columns, ", ", func(_ int, c Column) string { return q.Quote(c.Name) })
}

// Definitions lists the columns as CREATE TABLE takes them.
func Definitions(q Quoter, columns []Column) string {
	return Join(columns, ", ", func(_ int, c Column) string { return q.Quote(c.Name) + " " + c.SQL })
}

// Position returns the place of the column that has a name in any case, or -1.
func Position(columns []Column, name string) int {
	return slices.IndexFunc(columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
}

// Pick returns the columns at the given positions.
func (t *Table) Pick(positions []int) []Column {
	columns := make([]Column, len(positions))
	for i, position := range positions {
		columns[i] = t.Columns[position]
	}
	return columns
}
