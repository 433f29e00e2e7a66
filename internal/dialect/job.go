package dialect

import (
	"context"
	"errors"

	"tailrace/change"
	"tailrace/internal/int128"
)

// JobDatabase is a database as batch jobs use it. Its sessions are [JobSession]s.
type JobDatabase interface {
	Database
	JobSyntax() JobSyntax
}

// JobSession is a session that also runs users' own SQL.
type JobSession interface {
	Session
	// BeginSnapshot begins a transaction that only reads, and sees all tables at one moment.
	BeginSnapshot(ctx context.Context) error
	// Run executes one statement. If receive is given and the statement has a
	// result, receive is called once, and need not read the rows.
	Run(ctx context.Context, statement Statement, receive Receiver) (Outcome, error)
}

// IndexSeeker is a further ability of a [JobSession] whose planner would scan a large table for each batch.
type IndexSeeker interface {
	// ExecSeeking is ExecStaged for a statement that joins the rows to a table by its primary key.
	ExecSeeking(ctx context.Context, columns []Column, rows change.Rows, statement func(relation string) string) (int64, error)
}

// Receiver takes a result. It does not use the session.
type Receiver func(columns []change.Column, rows change.RowReader) error

// Statement is SQL and the values of its parameters, in the order of their places in it.
type Statement struct {
	SQL    string
	Values []Value
	// Sets says that it may change the settings of a server's session, which is then not lent again.
	Sets bool
	// OnlyColumns says that no row is wanted, so that an engine that can tell the columns need not run it.
	OnlyColumns bool
	// OnlyReads, outside a transaction, has it fail with [ErrWrites] and leave nothing if it changes a table. It needs [JobSyntax.GuardsReads].
	OnlyReads bool
	// MayCommit, within a transaction of an engine whose DDL commits, asks for [Outcome.SameTransaction].
	MayCommit bool
}

// ErrWrites refuses a statement that was only to read.
var ErrWrites = errors.New("the query changes data")

// Value is one parameter. Its kind is never Variant, and is empty for NULL.
type Value struct {
	Kind change.Kind
	Cell change.Cell
}

// Text is the value's text form.
func (v Value) Text() []byte { return change.AppendText([]byte{}, v.Kind, v.Cell.Value()) }

// Outcome is what a statement did.
type Outcome struct {
	// Changed counts the rows that were inserted, updated or deleted.
	Changed int64
	// LastInsertID is set if [JobSyntax.InsertIDs] is.
	LastInsertID int64
	// SameTransaction says that the statement, even if it failed, has neither committed nor rolled back the transaction.
	SameTransaction bool
}

// JobSyntax is what jobs need to know of an engine's SQL.
type JobSyntax struct {
	// Parameter stands in a statement for its nth value, counted from 1.
	Parameter func(n int, value Value) string
	// Keeps returns the test for a column of a user's table.
	Keeps func(column Column) Keeper
	// InKeyOrder, if set, ends a query whose rows go into a table, where that is much faster in the order of its key.
	InKeyOrder func(key []Column) string
	// Undefined reports whether an error says that a table or column does not exist.
	Undefined func(error) bool
	// Explain, put before a statement, has it planned and not run. It is empty if nothing does that.
	Explain string
	// Tables selects, for each user table, its schema or "", its name, and 1 if the schema is the default one.
	Tables string
	// TransactionID, in an engine that remembers its transactions, selects the id of the open one, or NULL if it
	// has written nothing. TransactionStatus selects, for such an id as its parameter, committed or aborted.
	TransactionID, TransactionStatus string
	// Quotes has the opening and the closing character of each kind of string and quoted name.
	Quotes string
	// BackslashEscapes, DollarQuotes and HashComments say what else can hide a semicolon.
	BackslashEscapes, DollarQuotes, HashComments bool
	// Batches says that a line with GO, and no semicolon, ends a statement.
	Batches bool
	// GuardsReads says that the engine heeds [Statement.OnlyReads].
	GuardsReads bool
	// InsertIDs says that an [Outcome] has its LastInsertID.
	InsertIDs bool
	// HidesNewTables says that a transaction does not see the tables that others create meanwhile.
	HidesNewTables bool
	// UnordersSubqueries says that the ORDER BY of a query has no effect once it stands within another.
	UnordersSubqueries bool
	// Scans says that any statement reads its whole table, however few rows it asks for.
	Scans bool
	// LookupWindow is how many rows a lookup asks for in one statement, or 0 if each asks for itself.
	LookupWindow int
	// OneSession says that there is only one, at which all take turns.
	OneSession bool
	// Untyped says that any column takes any value.
	Untyped bool
}

// LeastQueryDecimal is the narrowest type in which DuckDB is given a decimal. With fewer digits, its products overflow.
var LeastQueryDecimal = change.Type{Kind: change.Decimal, Precision: 19}

// WidenDecimal makes room for a value, and little more: where two types together need too many digits, DuckDB drops places.
func WidenDecimal(t *change.Type, value []byte) {
	const digitsPerGroup = 4
	parts := change.SplitDecimal(value)
	whole := max(t.Precision-t.Scale, digitsPerGroup*(parts.Weight+1))
	t.Scale = max(t.Scale, parts.Scale)
	t.Precision = min(whole+t.Scale, int128.MaxDigits)
}
