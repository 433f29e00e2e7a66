// Package triggers captures a database through triggers that write to a change
// table. The reader here is the same for every engine; each subpackage holds one
// engine's SQL.
package triggers

import (
	"context"
	"encoding/json"
	"errors"

	"tailrace/capture"
	"tailrace/change"
)

// Engine is one database, seen through its change table.
type Engine interface {
	// Connect changes nothing at the source.
	Connect(ctx context.Context) (Session, error)

	// These are as in [capture.Source].

	Check(ctx context.Context) (capture.Plan, error)
	Export(ctx context.Context) (capture.Snapshot, change.Catalog, error)
	Installed(ctx context.Context) ([]string, error)
	Teardown(ctx context.Context) error
}

// Mark tells an engine which change rows the log holds. It is stored in the log.
type Mark []byte

// DecodeMark reads a mark that is JSON. That of a new log is the zero value.
func DecodeMark[Decoded any](encoded Mark) (mark Decoded, err error) {
	if len(encoded) > 0 {
		err = json.Unmarshal(encoded, &mark)
	}
	return mark, err
}

// Session polls one database from one goroutine.
type Session interface {
	// Identify is [capture.Feed.Identify] for this database.
	Identify(ctx context.Context, feed *capture.Feed) error
	// Poll installs whatever is missing and then looks at one consistent state.
	Poll(ctx context.Context, request Request) (*Poll, error)
	// Purge forgets the change rows up to a mark that the log has synced. It can
	// be repeated. It is called again later unless it reports that it is done.
	// With whole, only a lock makes it stop early.
	Purge(ctx context.Context, mark Mark, whole bool) (done bool, err error)
	Close()
}

// Request says where the log stands and what a poll is for.
type Request struct {
	Catalog change.Catalog
	// Mark is empty in a new log.
	Mark Mark
	// Thorough forbids the short cuts that could overlook a recent commit.
	Thorough bool
	// Keep asks for [Poll.Tables].
	Keep bool
}

// Poll is the way from the state in the log to a later one.
type Poll struct {
	// Lost, if set, says why the change table cannot tell that way. Drain then
	// writes nothing and only returns the new mark.
	Lost string
	// Definitions lists all tables if Redefine is set.
	Definitions []capture.Definition
	Redefine    bool
	// Departed selects the rows of the partitions that those definitions no longer have.
	Departed []Departure
	// Drain writes the changes, by those definitions, and returns the mark after
	// them. It is nil, or returns the request's mark, if there are none.
	Drain func(ctx context.Context, feed *capture.Feed) (Mark, error)
	// Release, if set, frees what Drain needs.
	Release func()
	// Tables reads the later state. It outlives the poll and the session.
	Tables TableReader
}

// Departure is the rows of one partition.
type Departure struct {
	Table change.TableID
	Rows  change.Pruning
}

// TableReader is a [capture.Snapshot] without its place in the log.
type TableReader interface {
	capture.Resumer
	Split(ctx context.Context, table *change.Table) ([]capture.Part, error)
	Close()
}

// ErrBusy says that a lock or a change of schema was in a poll's way. It is tried again.
var ErrBusy = errors.New("the source is busy")

// The reasons for a reload that all engines share.
const (
	ReasonLost        = "the change table was removed, emptied or restored from a backup"
	ReasonAltered     = "the table was altered in a way that may have changed its rows"
	ReasonInterrupted = "the table was replaced, or its triggers were missing or disabled for a time"
)
