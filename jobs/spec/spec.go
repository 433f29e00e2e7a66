// Package spec is the syntax of job files.
package spec

import (
	"time"

	"go.yaml.in/yaml/v3"

	"tailrace/config/contexts"
	"tailrace/jobs/format"
)

// Line is where something starts in its file. Each type that embeds one has it filled in.
type Line struct {
	Number int `yaml:"-"`
}

// Text is a value as it was written. Unless its field says otherwise, each ${...} in it stands for an expression's value.
type Text struct {
	Line
	Source string
}

// Given reports whether the file has the value.
func (t Text) Given() bool { return t.Number > 0 }

// Named is a mapping that keeps its order.
type Named[T any] []Entry[T]

// Entry is one key and its value.
type Entry[T any] struct {
	Name  string
	Value T
}

// Job is one file.
type Job struct {
	// Path is absolute.
	Path        string          `yaml:"-"`
	Description string          `yaml:"description"`
	Context     Context         `yaml:"context" doc:"The variables, and where their values come from."`
	Databases   Named[Database] `yaml:"databases" doc:"The databases that steps name."`
	MaxParallel int             `yaml:"max_parallel" doc:"How many steps run at once. The default is the number of cores."`
	CacheMemory Text            `yaml:"cache_memory" doc:"What all caches together keep in memory before they spill to disk. The default is 256MiB."`
	Steps       []*Step         `yaml:"steps" required:"true" doc:"Each step follows the one before it, unless it has edges of its own."`
}

// Context is the variables of a job.
type Context struct {
	Line
	contexts.Spec `yaml:",inline"`
}

// Database is an address. Its URL can stand for it.
type Database struct {
	URL          Text `yaml:"url" required:"true" short:"true"`
	Password     Text `yaml:"password"`
	PasswordFile Text `yaml:"password_file"`
}

// Step does one of the things that its fields from Read on describe.
type Step struct {
	Line
	Name        string `yaml:"name" required:"true" doc:"Letters, digits and _. Expressions find the step's results under steps.NAME."`
	Description string `yaml:"description"`

	OnOK    []Text   `yaml:"on_ok" doc:"Run once all these earlier steps have succeeded."`
	OnError []Text   `yaml:"on_error" doc:"Run if any of these earlier steps has failed."`
	After   []Text   `yaml:"after" doc:"Run once these earlier steps have ended, in any way."`
	If      Text     `yaml:"if" doc:"An expression. Unless it holds, the step is skipped."`
	ForEach *ForEach `yaml:"for_each" doc:"Repeat the step for each item."`
	While   Text     `yaml:"while" doc:"An expression. The step is repeated while it holds."`
	Retry   *Retry   `yaml:"retry"`
	MayFail bool     `yaml:"may_fail" doc:"A failure of this step does not fail the job."`

	Read    *Read       `yaml:"read" doc:"Where rows come from."`
	Through []*Custom   `yaml:"through" doc:"Programs or Go steps that the rows pass through first."`
	Lookups []*Lookup   `yaml:"lookups"`
	Let     Named[Text] `yaml:"let" doc:"Expressions that are evaluated for each row, after the lookups."`
	Write   []*Write    `yaml:"write" doc:"Where rows go."`
	Rejects *Write      `yaml:"rejects" doc:"Where the rows go that cannot be processed, with the reason. Without it such a row fails the step."`

	Copy *Copy `yaml:"copy" doc:"Move tables between databases and files."`

	Batch       int `yaml:"batch" doc:"Rows written at a time. The default is 10000."`
	CommitEvery int `yaml:"commit_every" doc:"Commit after so many rows, and not only at the end. A rerun goes on from there."`
	Writers     int `yaml:"writers" doc:"Connections that fill a staging table. The default is 4 for a new table; an existing one is written directly."`

	SQL         *SQL             `yaml:"sql"`
	Migrate     *Migrate         `yaml:"migrate"`
	Set         Named[Text]      `yaml:"set" doc:"Give variables the values of expressions."`
	LoadContext *contexts.Source `yaml:"load_context" doc:"Take variables from one more file or database."`
	Run         []Text           `yaml:"run" doc:"A program and its arguments. No shell is involved."`
	Job         *Child           `yaml:"job" doc:"Run another job."`
	Release     []Text           `yaml:"release" doc:"Caches to empty."`
	Warn        *Message         `yaml:"warn"`
	Fail        *Message         `yaml:"fail"`

	Steps       []*Step `yaml:"steps" doc:"Steps that follow one another."`
	Parallel    []*Step `yaml:"parallel" doc:"Steps that run at once, unless they have edges."`
	Transaction Text    `yaml:"transaction" doc:"With steps: the database in which they share one transaction."`
}

// ForEach lists the items of a loop.
type ForEach struct {
	Line
	As    string `yaml:"as" required:"true" doc:"The name of the item. The columns of a row are NAME.COLUMN."`
	In    []Text `yaml:"in" doc:"The items."`
	Split string `yaml:"split" doc:"With in: a separator at which each item is split into several."`
	Files Text   `yaml:"files" doc:"A glob. The items are the paths."`
	Rows  *Read  `yaml:"rows" doc:"The items are these rows."`
}

// Retry repeats a step that has failed.
type Retry struct {
	Times int           `yaml:"times" required:"true" short:"true" doc:"How many further tries."`
	Wait  time.Duration `yaml:"wait" doc:"The pause before each, such as 30s. The default is 1s."`
}

// Read is a table, query, list, file, cache, subscriber or program.
type Read struct {
	Line
	Database Text         `yaml:"database" doc:"One of the job's databases."`
	Table    Text         `yaml:"table"`
	Select   []Text       `yaml:"select" doc:"The table's columns to read."`
	Where    Text         `yaml:"where" doc:"A condition on the table's rows, in SQL."`
	Query    Text         `yaml:"query" doc:"SQL. Each ${...} is a bound value, and each ${identifier(...)} a quoted name."`
	Inputs   Named[*Read] `yaml:"inputs" doc:"In place of a database: the tables of the query, which then runs in DuckDB."`
	List     string       `yaml:"list" enum:"tables,columns,counts" doc:"Read the database's catalog."`
	Tables   []Text       `yaml:"tables" doc:"With list: globs that choose the tables."`
	Cache    Text         `yaml:"cache"`
	Changes  *Changes     `yaml:"changes" doc:"What a subscriber has not yet consumed."`
	Command  []Text       `yaml:"command" doc:"A program that prints JSON lines, and its arguments."`
	File     Text         `yaml:"file"`

	format.Options `yaml:",inline"`
}

// Changes names a subscriber that jobs pull from.
type Changes struct {
	Config     Text     `yaml:"config" doc:"The daemon's config file. The default is tailrace.yaml beside the job."`
	Subscriber Text     `yaml:"subscriber" required:"true"`
	Table      Text     `yaml:"table" required:"true"`
	Operations []string `yaml:"operations" enum:"insert,update,delete" doc:"The default is all."`
	OnGap      string   `yaml:"on_gap" enum:"fail,warn" doc:"What to do when the table has changed in a way that no rows can tell. The default is fail."`
}

// The ways to write a table or cache.
const (
	Insert  = "insert"
	Upsert  = "upsert"
	Replace = "replace"
)

// Write is a table, file or cache, and the rows that it gets.
type Write struct {
	Line
	When      Text        `yaml:"when" doc:"An expression that chooses rows."`
	Otherwise bool        `yaml:"otherwise" doc:"Take the rows that no when has chosen."`
	Map       Named[Text] `yaml:"map" doc:"The columns and their expressions. The default is the columns that were read."`
	Add       Named[Text] `yaml:"add" doc:"In place of map: expressions for columns that replace or follow those that were read."`
	Types     Named[Text] `yaml:"types" doc:"Types of columns, such as decimal(12,2), where those of their expressions do not suit."`

	Database   Text   `yaml:"database"`
	Table      Text   `yaml:"table" doc:"It is created if it does not exist."`
	Mode       string `yaml:"mode" enum:"insert,upsert,replace" doc:"For a table or cache. The default is insert."`
	Key        []Text `yaml:"key" doc:"The columns that identify a row. The default is the table's primary key."`
	DeleteWhen Text   `yaml:"delete_when" doc:"With upsert: an expression that chooses the rows to delete."`
	Cache      Text   `yaml:"cache"`
	OnDisk     bool   `yaml:"on_disk" doc:"Keep none of these rows of the cache in memory."`
	File       Text   `yaml:"file"`

	format.Options `yaml:",inline"`
}

// Lookup joins each row to the rows of another input.
type Lookup struct {
	Line
	Name      string      `yaml:"name" required:"true" doc:"Expressions find the columns under NAME.COLUMN."`
	Read      *Read       `yaml:"read" required:"true"`
	On        Named[Text] `yaml:"on" doc:"Columns of the lookup, and the expressions that they must equal."`
	Join      string      `yaml:"join" enum:"left,inner" doc:"The default is left. With inner, a row with no match is rejected."`
	Match     string      `yaml:"match" enum:"one,first,last,all" doc:"What several matches mean. The default, one, makes them an error."`
	Load      string      `yaml:"load" enum:"once,per_row" doc:"The default is once, into memory. A query that runs per row can use the row's columns."`
	MaxMemory Text        `yaml:"max_memory" doc:"With once: the rows beyond this go to a temporary file. The default is 1GiB."`
	CacheSize int         `yaml:"cache_size" doc:"With per_row: how many of the latest answers to remember."`
}

// Custom is a step of the user's own.
type Custom struct {
	Line
	Command []Text          `yaml:"command" doc:"A program that reads and prints JSON lines, and its arguments."`
	Columns []format.Column `yaml:"columns" doc:"What the program prints. By default its keys, typed like the columns that it reads."`
	Go      string          `yaml:"go" doc:"A step that the embedding program has registered."`
	With    *yaml.Node      `yaml:"with" doc:"The Go step's settings."`
}

// Copy reads and writes each of several tables. In both, ${table} is its name.
type Copy struct {
	Line
	Tables []Text `yaml:"tables" doc:"Globs, where a leading ! excludes. The default is all."`
	From   *Read  `yaml:"from" required:"true" doc:"A database, perhaps with select and where, or a file such as dump/${table}.parquet."`
	To     *Write `yaml:"to" required:"true" doc:"A database, perhaps with a table such as old_${table}, or a file."`
}

// SQL is a script, which runs in one transaction.
type SQL struct {
	Line
	Database   Text     `yaml:"database" required:"true"`
	Script     Text     `yaml:"script" doc:"Statements. Each ${...} is a bound value, and each ${identifier(...)} a quoted name."`
	File       Text     `yaml:"file" doc:"A file with the script."`
	Into       []string `yaml:"into" doc:"Variables for the columns of the one row that the last statement returns."`
	Autocommit bool     `yaml:"autocommit" doc:"Commit each statement by itself, as VACUUM needs."`
}

// Migrate brings a database to a version.
type Migrate struct {
	Database Text   `yaml:"database" required:"true"`
	Dir      Text   `yaml:"dir" required:"true" doc:"Files such as 1_create.up.sql and 1_create.down.sql."`
	To       Text   `yaml:"to" doc:"The version, where 0 undoes all. The default is the latest."`
	Table    string `yaml:"table" doc:"The table that holds the version. The default is schema_migrations."`
}

// Child is another job.
type Child struct {
	File    Text        `yaml:"file" required:"true" short:"true" doc:"Its path, with no variables."`
	Context Named[Text] `yaml:"context" doc:"Values of its own, beside those that it inherits."`
}

// Message is a warning or failure.
type Message struct {
	Message Text `yaml:"message" required:"true" short:"true"`
	Code    int  `yaml:"code" doc:"From 1 to 255. That of a failure is the exit code."`
}
