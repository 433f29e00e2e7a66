package kafka

import (
	"testing"

	"tailrace/capture/sourcetest"
)

func TestStoredReceiptsAreUnderstood(t *testing.T) {
	for _, r := range sourcetest.Receipts[receipt](t, "kafka") {
		if trails := r.Trails["source.source.item"]; len(trails) == 0 || trails[0].End == 0 || trails[0].Newest == 0 {
			t.Errorf("the receipt is %+v", r)
		}
	}
}
