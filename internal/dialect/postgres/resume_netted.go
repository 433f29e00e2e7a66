package postgres

import (
	"context"
	"fmt"

	"tailrace/capture"
	"tailrace/change"
)

// Netted is a snapshot for a log that leaves out a row which ends as it began.
// Such a row keeps its leaf, but may have moved to another page.
type Netted struct{ *Snapshot }

// Resplit serves [capture.Resumer], for whole leaves alone.
func (n Netted) Resplit(ctx context.Context, table *change.Table, ranges []string) ([]capture.Part, error) {
	for _, text := range ranges {
		var first, end int64
		if _, err := fmt.Sscanf(text, rangeFormat, new(uint32), new(uint32), &first, &end); err != nil || first != 0 || end != 0 {
			return nil, capture.ErrTableChanged
		}
	}
	return n.Snapshot.Resplit(ctx, table, ranges)
}
