// Package dialect holds what the engines' packages have in common as SQL
// targets. Each subpackage holds all that is known about one engine.
package dialect

import (
	"context"

	"tailrace/change"
)

// Name is a table's name at a target. An empty schema is the connection's default.
type Name struct {
	Schema string `json:"schema,omitempty"`
	Table  string `json:"table"`
}

func (n Name) String() string {
	if n.Schema == "" {
		return n.Table
	}
	return n.Schema + "." + n.Table
}

// Column is a column at a target.
type Column struct {
	Name string `json:"name"`
	// Type is that of the cells that go in.
	Type change.Type `json:"type"`
	// SQL is the column's type in the target's DDL.
	SQL string `json:"sql"`
}

// Table is a table at a target.
type Table struct {
	Name    Name     `json:"name"`
	Columns []Column `json:"columns"`
	// Key is the primary key, as positions in Columns.
	Key []int `json:"key,omitempty"`
	// Indexes are further columns that rows are looked up by. They are not unique.
	Indexes [][]int `json:"indexes,omitempty"`
}

// Database is a SQL target. Making one does not connect.
//
// Errors that lie with a password or setting are marked [fault.Setting], those
// that lie with a table or its rows [fault.Table]. None quotes a row's values.
type Database interface {
	Syntax
	// Acquire lends a session, for one transaction or one part of a load. It
	// waits while the engine allows no further writer.
	Acquire(ctx context.Context) (Session, error)
	// Snapshot holds the tables as they are when it returns, while sessions go on writing.
	Snapshot(ctx context.Context) (Snapshot, error)
	Close() error
}

// Snapshot is a target at one moment. One goroutine uses it at a time.
type Snapshot interface {
	// Read passes on the given columns of every row, in any order, as the very
	// cells that went in. A value that no cell of the column's type could have
	// made comes out as an absent cell.
	Read(ctx context.Context, table *Table, emit func(change.Rows) error) error
	Close()
}

// Session is one connection. It commits each statement unless Begin was called.
type Session interface {
	Querier
	Bulk
	Definer
	Begin(ctx context.Context) error
	// Commit returns once the transaction is durable.
	Commit(ctx context.Context) error
	// Release rolls back what is open and gives the session back.
	Release()
}

// Querier runs plain SQL.
type Querier interface {
	// Exec returns the number of rows that the statement matched.
	Exec(ctx context.Context, sql string) (int64, error)
	// Query returns a small result as text, with NULL as "".
	Query(ctx context.Context, sql string) ([][]string, error)
}

// Bulk moves rows. No cell that goes in is absent, and each passed [Syntax.Fits].
type Bulk interface {
	// Append adds rows by the engine's fastest path. The table may have more
	// columns than those given, and in another order.
	Append(ctx context.Context, table *Table, rows change.RowReader) error
	// ExecStaged makes rows into a relation with the given columns, and runs the
	// statement that is built around it. The relation can stand once in a FROM or
	// JOIN clause and has the alias s. It returns the number of rows matched.
	ExecStaged(ctx context.Context, columns []Column, rows change.Rows, statement func(relation string) string) (int64, error)
	// RemoveCopies deletes, for each of the distinct rows, as many exactly equal
	// rows as one more Int64 cell at its end says. It returns how many went.
	RemoveCopies(ctx context.Context, table *Table, rows change.Rows) (int64, error)
}

// Queuer is a further ability of sessions that can send a statement before the last is answered.
type Queuer interface {
	// QueueStaged is [Bulk.ExecStaged] within a transaction, but need not wait, and may run the
	// statement for a part of the rows at a time. The first error of an outcome comes from a later call
	// on the session, and the transaction cannot commit then.
	QueueStaged(ctx context.Context, columns []Column, rows change.Rows, statement func(relation string) string, outcome Verdict) error
	// QueueExec is to Exec what QueueStaged is to ExecStaged. The statement must not commit.
	QueueExec(ctx context.Context, sql string, outcome Verdict) error
	// QueueAppend is the same for Append, and a few rows. It may tell the outcome only of a failure.
	QueueAppend(ctx context.Context, table *Table, rows change.Rows, outcome Verdict) error
	// Drain waits for all outcomes, under the context that they were queued with.
	Drain() error
}

// Verdict takes the result of a statement, and returns what is to be made of it.
type Verdict func(matched int64, err error) error

// Definer creates and changes tables.
type Definer interface {
	// Declare returns the lossless column type for cells of type t. Indexed
	// columns must tell apart any two cells that differ.
	Declare(ctx context.Context, t change.Type, indexed bool) (string, error)
	// Describe returns the names and SQL types of a table's columns, and its key.
	// It returns nil if there is no such table.
	Describe(ctx context.Context, name Name) (*Table, error)
	// Create makes an empty table, and its schema if need be. It may leave the
	// key and indexes to Index.
	Create(ctx context.Context, table *Table) error
	// Index builds whatever the table lacks of its key and indexes.
	Index(ctx context.Context, table *Table) error
	// Rename keeps the schema.
	Rename(ctx context.Context, from Name, to string) error
	// Alter changes a table, and keeps users' views, grants and indexes on it.
	Alter(ctx context.Context, alteration *Alteration) error
}

// Swapper is a further ability of the sessions of an engine that commits DDL.
// With it a table changes shape and rows at once.
type Swapper interface {
	// CloneEmpty makes an empty table like another, users' indexes included.
	CloneEmpty(ctx context.Context, from, to Name) error
	// Swap gives two tables each other's names in one step.
	Swap(ctx context.Context, a, b Name) error
}

// Inspector is a further ability of the sessions of an engine in which users' triggers and foreign keys may act.
type Inspector interface {
	// Interference is an error if replacing a table's rows would change those or any others.
	Interference(ctx context.Context, name Name) error
}

// Alteration turns a table into another shape. Its steps apply in the order of the fields.
type Alteration struct {
	// To is the table as it will be. Columns may end up in another order.
	To *Table
	// Emptied says that the table holds no rows. Only then can the key differ
	// from To's, or a column get a type that is not just wider.
	Emptied bool
	// Rekey drops the key. The caller then calls Index.
	Rekey  bool
	Drop   []string
	Rename []Renaming
	// Retype gives columns, by their new names, their new SQL types.
	Retype []Column
	Add    []Addition
}

// Renaming is one column's change of name. To is free when its turn comes.
type Renaming struct{ From, To string }

// Addition is a new column.
type Addition struct {
	Column
	// Fill is the value of the existing rows.
	Fill change.Cell
}

// Filled reports whether the existing rows take a value, and not NULL.
func (a Addition) Filled() bool { return len(a.Fill) > 0 && a.Fill.HasValue() }
