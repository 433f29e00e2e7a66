// Package capture runs a source and publishes its changes to the log.
package capture

import (
	"context"
	"errors"
	"log/slog"

	"tailrace/change"
	"tailrace/internal/preflight"
)

// Source is one way of capturing one database. Making one does not connect.
type Source interface {
	// Stream connects, sets up what capture needs, and writes changes to feed
	// from feed.Position() on, until ctx ends or something fails. It is then
	// called again. It calls feed.Identify first, keeps the tables current with
	// feed.Define, and answers feed.CatchUps.
	Stream(ctx context.Context, feed *Feed) error
	// Snapshot is called while Stream runs, by any number of goroutines.
	Snapshot(ctx context.Context) (Snapshot, error)
	// Export serves a load with no stream, and leaves nothing at the source. It
	// returns the database's identity and its tables as the snapshot sees them.
	Export(ctx context.Context) (Snapshot, change.Catalog, error)
	// Check changes nothing. Its error says that the source could not be examined.
	Check(ctx context.Context) (Plan, error)
	// Installed describes, a line each, what this pipeline keeps at the source.
	Installed(ctx context.Context) ([]string, error)
	// Teardown removes all of that, with no help from local state. It can be repeated.
	Teardown(ctx context.Context) error
}

// Plan is what Stream would do if it were called now.
type Plan struct {
	// Tables would be captured. Their ids mean nothing.
	Tables []*change.Table
	// Setup holds the statements that would run, as a script for the engine's own
	// client. After an administrator has run it, Stream needs no right to do so.
	Setup []string
	preflight.Findings
}

// Snapshot is the source as it was between two transactions of its stream.
type Snapshot interface {
	// Contains reports whether the snapshot sees the transaction that was
	// committed to the feed with this position.
	Contains(position change.Position) bool
	// Split divides a table into parts that together hold each row once.
	Split(ctx context.Context, table *change.Table) ([]Part, error)
	Close()
}

// Resumer is a further ability of a [Snapshot]. With it, the load of a table
// that has an identity goes on where a load from an earlier snapshot ended.
type Resumer interface {
	// Resplit returns a part for each Range of the earlier Split, in order. A row
	// that no change has touched since is in the same range as it was then. If
	// that is not certain, the error is [ErrTableChanged].
	Resplit(ctx context.Context, table *change.Table, ranges []string) ([]Part, error)
	// Lookup passes on the rows that have exactly these distinct identities, as far as they exist.
	Lookup(ctx context.Context, table *change.Table, identities change.Rows, emit func(change.Rows) error) error
}

// Part is a range of a table in a snapshot. Up to Options.Connections are read at a time.
type Part struct {
	// Range names the part to a [Resumer]. It is stored at targets.
	Range string
	// EstimatedRows only drives the progress bar.
	EstimatedRows int64
	// Read passes on the rows in chunks that are valid only during the call.
	Read func(ctx context.Context, emit func(change.Rows) error) error
}

// ErrTableChanged is returned by Split or Read if the table's definition or
// storage changed after the snapshot, so that a new snapshot is needed.
var ErrTableChanged = errors.New("the table changed while it was being loaded")

// Options are what every source is made from.
type Options struct {
	// URL returns the address with its password, read anew for each connection.
	URL func() (string, error)
	// Pipeline is 12 hex digits that set this pipeline's objects at the source
	// apart from those of any other.
	Pipeline string
	// Wants reports whether a table is to be captured. The schema is empty for
	// engines that have none.
	Wants func(schema, table string) bool
	// WholeRows, if set, reports whether updates and deletes of a table should
	// carry all cells of the old and the new row. A source does what it safely can.
	WholeRows func(schema, table string) bool
	// AlterSource allows changes to the settings of users' tables.
	AlterSource bool
	// Connections bounds the readers of a snapshot.
	Connections int
	Logger      *slog.Logger
	// Waiting, if set, shows in status what holds the source up. "" clears that.
	Waiting func(reason string)
}

// WantsWholeRows asks [Options.WholeRows], if that is set.
func (o Options) WantsWholeRows(schema, table string) bool {
	return o.WholeRows != nil && o.WholeRows(schema, table)
}
