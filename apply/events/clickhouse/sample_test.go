package clickhouse

import (
	"testing"

	"tailrace/capture/sourcetest"
)

func TestStoredReceiptsAreUnderstood(t *testing.T) {
	for _, r := range sourcetest.Receipts[receipt](t, "clickhouse") {
		if held := r.Versions[1]; held == nil || held.Floor == 0 || held.Newest <= held.Floor {
			t.Errorf("the receipt is %+v", r)
		}
	}
}
