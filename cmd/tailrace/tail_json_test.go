package main

import (
	"encoding/json"
	"math"
	"testing"
	"time"

	"tailrace/change"
)

func TestCellsAsJSON(t *testing.T) {
	parsed := func(kind change.Kind, text string) []byte {
		cell, err := change.AppendParsed(nil, kind, []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		return cell
	}
	for _, c := range []struct {
		kind change.Kind
		cell []byte
		want string
	}{
		{change.Text, change.Absent, `{}`},
		{change.Text, change.Null, `{"c":null}`},
		{change.Bool, parsed(change.Bool, "t"), `{"c":true}`},
		{change.Int64, change.AppendInt(nil, change.Int64, math.MinInt64), `{"c":-9223372036854775808}`},
		{change.Decimal, parsed(change.Decimal, "0.10"), `{"c":0.10}`},
		{change.Decimal, parsed(change.Decimal, "NaN"), `{"c":"NaN"}`},
		{change.Float64, parsed(change.Float64, "-Infinity"), `{"c":"-Infinity"}`},
		{change.Float64, parsed(change.Float64, "1e300"), `{"c":1e+300}`},
		{change.Text, change.AppendCell(nil, "é\"\\\n\x00<"), `{"c":"é\"\\\n\u0000<"}`},
		{change.Bytes, change.AppendCell(nil, "a"), `{"c":"\\x61"}`},
		{change.JSON, change.AppendCell(nil, "null"), `{"c":"null"}`},
		{change.Date, parsed(change.Date, "0000-00-00"), `{"c":"0000-00-00"}`},
		{change.Variant, change.AppendCell(nil, "t12"), `{"c":"12"}`},
		{change.Variant, change.AppendCell(nil, "t\xff"), `{"c":"\\xff"}`},
		{change.Variant, change.AppendCell(nil, "i\x00\x00\x00\x00\x00\x00\x00\x0c"), `{"c":12}`},
	} {
		table := &change.Table{Columns: []change.Column{{Name: "c", Type: change.Type{Kind: c.kind}}}}
		got := new(changeLines).appendRow(nil, table, append(change.BeginRow(nil, 1), c.cell...))
		if string(got) != c.want || !json.Valid(got) {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestCommitIsPrintedOnlyAfterAChange(t *testing.T) {
	lines := changeLines{source: "shop"}
	commit := change.CommitRecord(nil, time.Unix(0, 0), new([8]byte))
	var got []byte
	for _, table := range []*change.Table{nil, {Name: "orders"}, nil} {
		for _, record := range []change.Record{{Kind: change.Stale, New: []byte("why")}, commit} {
			var err error
			if got, err = lines.appendRecord(got, 1, &record, table); err != nil {
				t.Fatal(err)
			}
		}
	}
	const want = `{"source":"shop","offset":1,"op":"stale","table":"orders","reason":"why"}
{"source":"shop","offset":1,"op":"commit","time":"1970-01-01T00:00:00Z"}
`
	if string(got) != want {
		t.Errorf("got\n%s", got)
	}
}

func TestPruneNamesItsRows(t *testing.T) {
	table := &change.Table{Name: "t", Columns: []change.Column{{ID: 5, Name: "day", Type: change.Type{Kind: change.Int32}}}}
	one := change.AppendInt(nil, change.Int32, 1)
	for want, pruning := range map[string]change.Pruning{
		`"from":null,"below":1`: {Column: 5, From: change.Null, Below: one},
		`"values":[1,null]`:     {Column: 5, Values: []change.Cell{one, change.Null}},
	} {
		record := pruning.Record(1)
		got, err := new(changeLines).appendRecord(nil, 1, &record, table)
		if err != nil || string(got) != `{"source":"","offset":1,"op":"prune","table":"t","column":"day",`+want+"}\n" {
			t.Errorf("got %s (%v)", got, err)
		}
	}
}

func TestEachKindOfRecordHasAName(t *testing.T) {
	for kind := change.Insert; kind <= change.LastKind; kind++ {
		if operations[kind] == "" && kind != change.Identify {
			t.Errorf("kind %d has none", kind)
		}
	}
}
