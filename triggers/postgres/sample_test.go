package postgres

import (
	"testing"

	"tailrace/capture/sourcetest"
)

func TestStoredLogsAreUnderstood(t *testing.T) {
	for _, head := range sourcetest.Samples(t, "postgres-trigger") {
		if at := sourcetest.Whole[mark](t, sourcetest.MarkOf(t, head.Position)); at.Snapshot == "" || at.Token == "" {
			t.Errorf("the mark is %+v", at)
		}
		if known := sourcetest.Whole[origin](t, head.Catalog.Sorted()[0].Origin); known.OID == 0 || len(known.Columns) != 2 {
			t.Errorf("the table is %+v", known)
		}
	}
}
