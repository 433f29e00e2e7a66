package capture

import (
	"testing"

	"tailrace/change"
)

type discarding struct{ Writer }

func (discarding) Append(*change.Record) error { return nil }

func TestRowsAreFedWithNoAllocation(t *testing.T) {
	feed, row := NewFeed(discarding{}), change.AppendCell(change.BeginRow(nil, 1), "v")
	if count := testing.AllocsPerRun(100, func() { _ = feed.Insert(1, row) }); count > 0 {
		t.Fatalf("a row takes %v allocations", count)
	}
}
