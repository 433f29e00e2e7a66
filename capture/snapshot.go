package capture

import (
	"context"
	"errors"

	"tailrace/change"
)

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

// Exactly serves [Resumer.Lookup]: it drops the rows that a server took to have one of the
// identities only by its own idea of equality, such as a collation's, or 1.0 for 1.00.
func Exactly(table *change.Table, identities change.Rows, emit func(change.Rows) error) func(change.Rows) error {
	wanted := map[string]bool{}
	for identity := range identities.All() {
		wanted[string(identity)] = true
	}
	var cells []change.Cell
	var identity, kept []byte
	return func(rows change.Rows) error {
		kept = kept[:0]
		for row := range rows.All() {
			cells = row.Cells(cells)
			if identity = change.AppendPicked(identity[:0], cells, table.Identity); wanted[string(identity)] {
				kept = append(kept, row...)
			}
		}
		if len(kept) == 0 {
			return nil
		}
		return emit(kept)
	}
}
