package postgres

import (
	"bytes"
	"testing"

	"tailrace/capture/sourcetest"
)

func TestStoredLogsAreUnderstood(t *testing.T) {
	for _, head := range sourcetest.Samples(t, "postgres-log") {
		at, err := decodePosition(head.Position)
		if err != nil || at.epoch != 1 || at.witness.lsn == 0 || at.witness.lsn >= at.lsn || !bytes.Equal(at.appendTo(nil), head.Position) {
			t.Errorf("the position is %+v: %v", at, err)
		}
		table := head.Catalog.Sorted()[0]
		sourcetest.Whole[origin](t, table.Origin)
		if known, err := decodeCaptured(table); err != nil || known.origin.column(2).Name != "stock" || known.origin.leaf(known.origin.OID) == nil {
			t.Errorf("the table is %+v: %v", known, err)
		}
	}
}
