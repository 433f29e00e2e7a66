package change

import (
	"bytes"
	"slices"
	"testing"
)

func TestRowsSplitIntoTheirCells(t *testing.T) {
	full := AppendCell(AppendInt(append(BeginRow(nil, 3), Null...), Int16, -2), "")
	partial := append(AppendCell(BeginRow(nil, 2), "text"), Absent...)
	rows := slices.Collect(Rows(slices.Concat(full, BeginRow(nil, 0), partial)).All())
	if len(rows) != 3 || !bytes.Equal(rows[0], full) || rows[1].Count() != 0 || !bytes.Equal(rows[2], partial) {
		t.Fatalf("the rows are %x", rows)
	}
	cells := rows[0].Cells(nil)
	if rows[0].HasAbsent() || !cells[0].IsNull() || Int(cells[1].Value()) != -2 || !cells[2].HasValue() || len(cells[2].Value()) != 0 {
		t.Errorf("the first row's cells are %x", cells)
	}
	cells = rows[2].Cells(cells)
	if !rows[2].HasAbsent() || len(cells) != 2 || string(cells[0].Value()) != "text" || !cells[1].IsAbsent() || cells[1].HasValue() {
		t.Errorf("the last row's cells are %x", cells)
	}
}

func TestCatalogIsAValue(t *testing.T) {
	definition, err := SchemaRecord(&Table{ID: 7, Name: "orders"})
	if err != nil {
		t.Fatal(err)
	}
	defined := Catalog{}.Clone()
	if err := defined.Alter(&definition); err != nil {
		t.Fatal(err)
	}
	dropped := defined.Clone()
	err = dropped.Alter(&Record{Kind: Drop, Table: 7})
	if err != nil || defined.Tables[7].Name != "orders" || len(dropped.Tables) != 0 || dropped.LastID != 7 {
		t.Fatalf("defined %+v, dropped %+v, error %v", defined, dropped, err)
	}
}

// FuzzRecord demands that a record which decodes survives encoding, and that no part of it decodes.
func FuzzRecord(f *testing.F) {
	f.Add((&Record{Kind: Update, Table: 300, Old: []byte("old"), New: []byte("new")}).AppendTo(nil))
	f.Add([]byte{byte(Commit), 0, 0, 0})
	f.Add([]byte{byte(Insert), 1, 0xff, 0xff, 0xff, 0xff, 0x0f, 1})
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second Record
		if _, err := first.Decode(data); err != nil {
			return
		}
		encoded := first.AppendTo(nil)
		rest, err := second.Decode(encoded)
		if err != nil || len(rest) != 0 || first.Kind != second.Kind || first.Table != second.Table ||
			!bytes.Equal(first.Old, second.Old) || !bytes.Equal(first.New, second.New) {
			t.Fatalf("%+v came back as %+v (%v)", first, second, err)
		}
		if _, err := second.Decode(encoded[:len(encoded)-1]); err == nil {
			t.Fatalf("%x decodes without its last byte", encoded)
		}
	})
}
