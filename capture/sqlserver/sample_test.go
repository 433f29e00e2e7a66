package sqlserver

import (
	"bytes"
	"testing"

	"tailrace/capture/sourcetest"
	"tailrace/change"
)

func TestStoredLogsAreUnderstood(t *testing.T) {
	for _, head := range sourcetest.Samples(t, "sqlserver-log") {
		at, err := decodePosition(head.Position)
		if err != nil || at.lsn == (lsn{}) || at.mark == 0 || !bytes.Equal(at.appendTo(nil), head.Position) {
			t.Errorf("the position is %+v: %v", at, err)
		}
		if known := sourcetest.Whole[origin](t, head.Catalog.Sorted()[0].Origin); known.Object == 0 {
			t.Errorf("the table is %+v", known)
		}
	}
	for _, head := range sourcetest.Samples(t, "sqlserver-trigger") {
		if mark := sourcetest.MarkOf(t, head.Position); len(mark) < versionSize || change.Int(mark[:versionSize]) == 0 {
			t.Errorf("the mark is %q", mark)
		}
		sourcetest.Whole[origin](t, head.Catalog.Sorted()[0].Origin)
	}
}
