// Package capture runs a source and publishes its changes to the log.
package capture

import (
	"context"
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

// Wait tells [Options.Waiting], if that is set.
func (o Options) Wait(reason string) {
	if o.Waiting != nil {
		o.Waiting(reason)
	}
}
