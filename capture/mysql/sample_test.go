package mysql

import (
	"bytes"
	"testing"

	"tailrace/capture/sourcetest"
)

func TestStoredLogsAreUnderstood(t *testing.T) {
	for _, head := range sourcetest.Samples(t, "mysql-log") {
		sourcetest.Whole[position](t, head.Position[fixedSize:])
		at, err := parsePosition(head.Position)
		if err != nil || at.File != "binlog.000001" || at.GTIDs == nil || !bytes.Equal(at.appendTo(nil), head.Position) {
			t.Errorf("the position is %+v: %v", at, err)
		}
		if known := sourcetest.Whole[origin](t, head.Catalog.Sorted()[0].Origin); known.Version != originVersion || len(known.Table.Columns) != 2 {
			t.Errorf("the table is %+v", known)
		}
	}
}
