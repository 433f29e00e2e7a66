package format

import (
	"bytes"
	"strings"
	"testing"

	"tailrace/change"
)

func TestParquetHoldsLongValuesOnce(t *testing.T) {
	const count, length = 4, 300_000
	var file bytes.Buffer
	table := &change.Table{Columns: []change.Column{{Name: "body", Type: change.Type{Kind: change.Text}}}}
	writer, err := NewWriter(&file, table, Options{Format: Parquet, Compression: "none"})
	for i := 0; i < count && err == nil; i++ {
		err = writer.Write(change.AppendCell(change.BeginRow(nil, 1), strings.Repeat("x", length)))
	}
	if err == nil {
		err = writer.Close()
	}
	if err != nil || file.Len() > count*length+10_000 {
		t.Fatalf("%d bytes of values made a file of %d: %v", count*length, file.Len(), err)
	}
}
