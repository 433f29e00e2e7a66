package postgres

import (
	"testing"

	"tailrace/change"
)

var (
	sampleUpdate = []byte("U\x00\x00\x40\x00K\x00\x02b\x00\x00\x00\x04\x00\x00\x00\x01nN\x00\x02t\x00\x00\x00\x012u")
	sampleTable  = &binding{
		table: &change.Table{Identity: []int{0}}, fields: 2,
		cells: []cellPlan{{kind: change.Int32, width: 4, verbatim: true, inOld: true}, {field: 1, kind: change.JSON, jsonb: true}},
	}
)

func TestRowsAreConvertedWithoutAllocating(t *testing.T) {
	var m message
	var record change.Record
	allocations := testing.AllocsPerRun(10, func() {
		succeed(t, m.decode(sampleUpdate))
		succeed(t, sampleTable.convert(&record, &m))
	})
	const row = "\x00\x02\x00\x00\x00\x04\x00\x00\x00"
	if absent := string(change.Absent); allocations > 0 || string(record.Old) != row+"\x01"+absent || string(record.New) != row+"\x02"+absent {
		t.Errorf("%v allocations for %x, %x", allocations, record.Old, record.New)
	}
}

func FuzzDecode(f *testing.F) {
	for size := range len(sampleUpdate) + 1 {
		f.Add(sampleUpdate[:size])
	}
	f.Add([]byte("R\x00\x00\x40\x00public\x00t\x00d\x00\x01\x01id\x00\x00\x00\x00\x17\xff\xff\xff\xff"))
	f.Add([]byte("T\xff\xff\xff\xff\x00\x00\x00\x40\x00"))
	f.Add([]byte("M\x01\x00\x00\x00\x00\x00\x00\x00\x01p\x00\x80\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var m message
		var record change.Record
		if m.decode(data) != nil || m.kind != insertMessage && m.kind != updateMessage && m.kind != deleteMessage || sampleTable.convert(&record, &m) != nil {
			return
		}
		for _, row := range []change.Row{record.Old, record.New} {
			if len(row) > 0 && len(row.Cells(nil)) != len(sampleTable.cells) {
				t.Errorf("%x is no row of the table", row)
			}
		}
	})
}
