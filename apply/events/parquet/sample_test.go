package parquet

import (
	"testing"

	"tailrace/capture/sourcetest"
)

func TestStoredReceiptsAreUnderstood(t *testing.T) {
	for _, r := range sourcetest.Receipts[receipt](t, "parquet") {
		if w := r.Witness; w.Former == 0 || w.Latest != r.Sequence || len(r.Files) != 2 || r.Files[1].Name != w.Name {
			t.Errorf("the receipt is %+v", r)
		}
	}
}
