package debezium

import (
	"encoding/base64"
	"encoding/json"
	"math/big"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"tailrace/apply/events"
	"tailrace/change"
)

func encoded(t rapid.TB, decimals string, columnType change.Type, cell change.Cell) (value string, described schema, headers []Header) {
	table := &change.Table{Name: "t", Columns: []change.Column{{Name: "c", Type: columnType}}}
	encoder := Encoder{Format: Format{Schemas: true, Decimals: decimals}}
	var message struct {
		Schema  schema
		Payload struct{ After struct{ C json.RawMessage } }
	}
	err := encoder.Encode(&events.Event{Op: events.Update, Table: table, After: append(change.BeginRow(nil, 1), cell...)}, func(m *Message) error {
		headers = m.Headers
		return json.Unmarshal(m.Value, &message)
	})
	if err != nil {
		t.Fatal(err)
	}
	return string(message.Payload.After.C), message.Schema.Fields[1].Fields[0], headers
}

func parsed(t rapid.TB, kind change.Kind, text string) change.Cell {
	if strings.HasPrefix(text, "0000-00-00") {
		return change.AppendCell(nil, text)
	}
	cell, err := change.AppendParsed(nil, kind, []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return cell
}

func TestValues(t *testing.T) {
	postgres := func(kind change.Kind, declared string) change.Type {
		return change.Type{Kind: kind, Engine: "postgres", Declared: declared}
	}
	mysql := func(kind change.Kind, declared string) change.Type {
		return change.Type{Kind: kind, Engine: "mysql", Declared: declared}
	}
	array := func(element change.Kind, declared string) change.Type {
		return change.Type{Kind: change.Native, Element: element, Engine: "postgres", Declared: declared}
	}
	sqlServer := func(kind change.Kind, declared string) change.Type {
		return change.Type{Kind: kind, Engine: "sqlserver", Declared: declared}
	}
	for _, c := range []struct {
		columnType                 change.Type
		decimals, text, want, name string
	}{
		{postgres(change.Date, "date"), "", "1969-12-31", "-1", "Date"},
		{postgres(change.Date, "date"), "", "infinity", "null", "Date"},
		{postgres(change.Time, "time(3) without time zone"), "", "00:00:01.5", "1500", ".Time"},
		{postgres(change.Time, "time without time zone"), "", "00:00:01.5", "1500000", "MicroTime"},
		{postgres(change.Timestamp, "timestamp without time zone"), "", "2018-06-20 15:13:16.945104", "1529507596945104", "MicroTimestamp"},
		{postgres(change.Timestamp, "timestamp(0) without time zone"), "", "-infinity", "-9223372036832400000", ".Timestamp"},
		{postgres(change.TimestampTZ, "timestamp with time zone"), "", "1999-01-02 03:04:05.5+01", `"1999-01-02T02:04:05.500000Z"`, "ZonedTimestamp"},
		{postgres(change.TimestampTZ, "timestamp(2) with time zone"), "", "2020-01-02 03:04:05+00", `"2020-01-02T03:04:05.00Z"`, "ZonedTimestamp"},
		{postgres(change.Interval, "interval"), "", "1 mon 00:00:01", "2629801000000", "MicroDuration"},
		{postgres(change.Decimal, "numeric"), "", "1.28", `{"scale":2,"value":"AIA="}`, "VariableScaleDecimal"},
		{postgres(change.Decimal, "numeric"), String, "-1.280", `"-1.280"`, ""},
		{postgres(change.Decimal, "numeric"), String, "NaN", `"NAN"`, ""},
		{postgres(change.Decimal, "numeric"), Double, "2", "2.0", ""},
		{postgres(change.Float32, "real"), "", "0.1", "0.1", ""},
		{postgres(change.Float64, "double precision"), "", "-Infinity", `"-Infinity"`, ""},
		{postgres(change.JSON, "jsonb"), "", `{"a": "\n"}`, `"{\"a\": \"\\n\"}"`, "Json"},
		{postgres(change.Bytes, "bytea"), "", `\x00ff`, `"AP8="`, ""},
		{postgres(change.Text, "text"), "", "\xff", "null", ""},
		{array(change.Bool, "boolean[]"), "", "{t,NULL,f}", "[true,null,false]", ""},
		{array(change.Bytes, "bytea[]"), "", `{"\\x00ff"}`, `["AP8="]`, ""},
		{array(change.Timestamp, "timestamp(3) without time zone[]"), "", `{"1970-01-01 00:00:01"}`, "[1000]", ""},
		{array(change.Native, "inet[]"), "", "{10.0.0.1,::1}", `["10.0.0.1","::1"]`, ""},
		{array(change.Date, "date[]"), "", "{2000-01-01,infinity}", "null", ""},
		{array(change.Int32, "integer[]"), "", "[0:0]={1}", "null", ""},
		{postgres(change.Native, "money"), String, "-$1,234.50", `"-1234.50"`, ""},
		{postgres(change.Native, "bit(1)"), "", "1", "true", ""},
		{postgres(change.Native, "bit(10)"), "", "1000000001", `"AQI="`, "Bits"},
		{postgres(change.Native, "time with time zone"), "", "01:00:00.5+05:30", `"19:30:00.5Z"`, "ZonedTime"},
		{postgres(change.Native, "hstore"), "", `"a\""=>"1", "b"=>NULL, "c"=>""`, `"{\"a\\\"\":\"1\",\"b\":null,\"c\":\"\"}"`, "Json"},
		{sqlServer(change.Timestamp, "datetime"), "", "1970-01-01 00:00:00.006667", "7", ".Timestamp"},
		{sqlServer(change.Native, "time(7)"), "", "00:00:01.0000001", "1000000100", "NanoTime"},
		{sqlServer(change.Native, "datetime2(7)"), "", "1970-01-01 00:00:01.0000001", "1000000100", "NanoTimestamp"},
		{sqlServer(change.Native, "datetime2(7)"), "", "9999-12-31 23:59:59.9999999", "null", "NanoTimestamp"},
		{sqlServer(change.Native, "datetimeoffset(7)"), "", "2024-01-02 03:04:05.1234567+01:00", `"2024-01-02T02:04:05.1234567Z"`, "ZonedTimestamp"},
		{mysql(change.Timestamp, "datetime"), "", "2018-06-20 06:37:03", "1529476623000", ".Timestamp"},
		{mysql(change.Timestamp, "datetime"), "", "0000-00-00 00:00:00", "null", ".Timestamp"},
		{mysql(change.TimestampTZ, "timestamp"), "", "2018-06-20 13:37:03+00", `"2018-06-20T13:37:03Z"`, "ZonedTimestamp"},
		{mysql(change.Interval, "time"), "", "-838:59:59", "-3020399000000", "MicroTime"},
		{mysql(change.Int16, "bit(1)"), "", "1", "true", ""},
		{mysql(change.Int16, "bit(10)"), "", "513", `"AQI="`, "Bits"},
		{mysql(change.Decimal, "bigint unsigned"), "", "9223372036854775807", "9223372036854775807", ""},
		{mysql(change.Decimal, "bigint unsigned"), "", "9223372036854775808", "null", ""},
		{mysql(change.Text, "enum('a','b') CHARACTER SET utf8mb4"), "", "b", `"b"`, "Enum"},
	} {
		got, described, headers := encoded(t, c.decimals, c.columnType, parsed(t, c.columnType.Kind, c.text))
		if got != c.want || !strings.HasSuffix(described.Name, c.name) || c.name == "" && described.Name != "" {
			t.Errorf("%s %q is %s of %s, want %s of %s", c.columnType.Declared, c.text, got, described.Name, c.want, c.name)
		}
		if kept := len(headers) == 1 && string(headers[0].Value) == c.text; kept != (got == "null") {
			t.Errorf("%s %q has the headers %q", c.columnType.Declared, c.text, headers)
		}
	}
}

func TestSQLServersTopicAndSourceBlock(t *testing.T) {
	at := change.Coordinates{CommitLSN: [10]byte{3: 0x27, 6: 7, 7: 0x58, 9: 5}, ChangeLSN: [10]byte{3: 0x27, 6: 7, 7: 0x58, 9: 3}, Row: 2}
	encoder := Encoder{Format: Format{Prefix: "shop", Engine: "sqlserver", Database: "sales", Locator: func(change.Position, []byte) (change.Coordinates, bool) { return at, true }}}
	table := &change.Table{Schema: "dbo", Name: "item", Columns: []change.Column{{Name: "c"}}}
	err := encoder.Encode(&events.Event{Op: events.Insert, Table: table, After: append(change.BeginRow(nil, 1), change.Null...)}, func(*Message) error { return nil })
	const want = `"schema":"dbo","table":"item","change_lsn":"00000027:00000758:0003","commit_lsn":"00000027:00000758:0005","event_serial_no":2,`
	if m := encoder.message; err != nil || m.Topic != "shop.sales.dbo.item" || !strings.Contains(string(m.Value), want) {
		t.Fatalf("%s has %s: %v", m.Topic, m.Value, err)
	}
}

func TestAbsentCellIsUnavailable(t *testing.T) {
	for kind, want := range map[change.Kind]string{change.Text: `"__debezium_unavailable_value"`, change.Decimal: "null"} {
		if got, _, headers := encoded(t, "", change.Type{Kind: kind}, change.Absent); got != want || headers[0].Key != "__tailrace.unavailable.c" {
			t.Errorf("an absent %s is %s with %q", kind, got, headers)
		}
	}
}

func TestDecimalsAreJavasShortestTwosComplement(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		raw := rapid.SliceOfN(rapid.SampledFrom([]byte{0, 1, 0x7f, 0x80, 0xff}), 1, 24).Draw(t, "bytes")
		for len(raw) > 1 && (raw[0] == 0 && raw[1] < 0x80 || raw[0] == 0xff && raw[1] >= 0x80) {
			raw = raw[1:]
		}
		n, scale := new(big.Int).SetBytes(raw), rapid.IntRange(0, 45).Draw(t, "scale")
		if raw[0] >= 0x80 {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(raw))))
		}
		text := new(big.Rat).SetFrac(n, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)).FloatString(scale)
		got, _, _ := encoded(t, Precise, change.Type{Kind: change.Decimal, Precision: 100, Scale: scale}, parsed(t, change.Decimal, text))
		if want := `"` + base64.StdEncoding.EncodeToString(raw) + `"`; got != want {
			t.Fatalf("%s is %s, want %s", text, got, want)
		}
	})
}
