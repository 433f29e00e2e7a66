package sqlserver

import (
	"testing"
	"time"

	"tailrace/change"
	"tailrace/internal/fault"
	"tailrace/internal/tdstest"
)

// Each value goes over the wire and through the driver, as the type that Select gives it.
func TestCells(t *testing.T) {
	moment := time.Date(1753, 1, 2, 3, 4, 5, 123456700, time.FixedZone("", -(9*60+30)*60))
	samples := []struct {
		column Column
		wire   string
		value  tdstest.Value
		kind   change.Kind
		want   string
	}{
		{Column{Base: "bit"}, "bit", true, change.Bool, "true"},
		{Column{Base: "tinyint"}, "tinyint", 255, change.Int16, "255"},
		{Column{Base: "bigint"}, "bigint", -1 << 63, change.Int64, "-9223372036854775808"},
		{Column{Base: "real"}, "real", 0.1, change.Float32, "0.1"},
		{Column{Base: "decimal"}, "decimal(38,10)", "-9999999999999999999999999999.9999999990", change.Decimal, "-9999999999999999999999999999.9999999990"},
		{Column{Base: "money"}, "money", "-0.0001", change.Decimal, "-0.0001"},
		{Column{Base: "uniqueidentifier"}, "uniqueidentifier", "00112233-4455-6677-8899-aabbccddeeff", change.UUID, "00112233-4455-6677-8899-aabbccddeeff"},
		{Column{Base: "varchar", MaxLength: 8000}, "varbinary(max)", []byte("\xe9\x00\x3d\xd8\x00\xde \x00"), change.Text, "é😀 "},
		{Column{Base: "nvarchar", MaxLength: 4}, "varbinary(4)", []byte("a\x00\x3d\xd8"), change.Text, "a\xed\xa0\xbd"},
		{Column{Base: "nvarchar", MaxLength: Unbounded}, "varbinary(max)", []byte{}, change.Text, ""},
		{Column{Base: "image"}, "varbinary(max)", []byte{0, 255}, change.Bytes, `\x00ff`},
		{Column{Base: "date"}, "date", moment, change.Date, "1753-01-02"},
		{Column{Base: "time", Scale: 6}, "time(6)", moment, change.Time, "03:04:05.123456"},
		{Column{Base: "time", Scale: 7}, "time(7)", moment, change.Native, "03:04:05.1234567"},
		{Column{Base: "datetime"}, "datetime", moment, change.Timestamp, "1753-01-02 03:04:05.123"},
		{Column{Base: "datetime2", Scale: 7}, "datetime2(7)", moment, change.Native, "1753-01-02 03:04:05.1234567"},
		{Column{Base: "datetimeoffset"}, "datetimeoffset(0)", moment, change.Native, "1753-01-02 03:04:05-09:30"},
		{Column{Base: "geography"}, "nvarchar(max)", "SRID=4326;POINT (1 2)", change.Native, "SRID=4326;POINT (1 2)"},
		{Column{Base: "sql_variant"}, "nvarchar(max)", "0x01", change.Native, "0x01"},
		{Column{Base: "hierarchyid"}, "nvarchar(4000)", "/1/", change.Native, "/1/"},
	}
	var (
		columns []Column
		wire    []tdstest.Column
		values  []tdstest.Value
	)
	for _, s := range samples {
		s.column.Name = s.column.Base
		columns, wire, values = append(columns, s.column), append(wire, tdstest.Column{Type: s.wire}), append(values, s.value)
	}
	server := tdstest.Start(t, func(request *tdstest.Request, reply *tdstest.Reply) error {
		if request.Kind != tdstest.Statement {
			return nil
		}
		return reply.Table(wire, values, make([]tdstest.Value, len(values)))
	})
	pool := Open(func() (string, error) { return server.URL(), nil })
	defer pool.Close()
	var rows change.Rows
	collect := func(chunk change.Rows) error { rows = append(rows, chunk...); return nil }
	if err := ReadRows(t.Context(), pool, "SELECT "+SelectList("t", columns)+" FROM sample AS t", columns, collect); err != nil {
		t.Fatal(err)
	}
	var read [][]change.Cell
	for row := range rows.All() {
		read = append(read, row.Cells(nil))
	}
	for i, s := range samples {
		got := string(change.AppendText(nil, s.kind, read[0][i].Value()))
		if s.column.Kind() != s.kind || got != s.want || read[0][i].IsNull() || !read[1][i].IsNull() {
			t.Errorf("%s is the %s %q, want the %s %q", s.wire, s.column.Kind(), got, s.kind, s.want)
		}
	}
	server.CheckSyntax(t)
}

// A change table's column is retyped later than its table's.
func TestCellsAreNeverCut(t *testing.T) {
	for column, value := range map[Column]tdstest.Value{
		{Base: "smallint"}: int64(70000), {Base: "real"}: 0.1, {Base: "int"}: "7",
		{Base: "date"}: time.Unix(60, 0), {Base: "datetime2", Scale: 6}: time.Unix(0, 100),
	} {
		if _, err := column.AppendCell(nil, value); !fault.IsTable(err) {
			t.Errorf("%v as %s gave %v", value, column.SQL(), err)
		}
	}
}
