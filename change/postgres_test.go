package change_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"tailrace/change"
	"tailrace/internal/testdb"
)

// family is a PostgreSQL type with values to try.
type family struct {
	kind      change.Kind
	sqlType   string
	send      string
	edges     []string
	generator func(*rand.Rand) string
}

func digits(r *rand.Rand, most int) string {
	var text []byte
	for range 1 + r.IntN(most) {
		text = append(text, "000001234567899"[r.IntN(15)])
	}
	return string(text)
}

func randomDate(r *rand.Rand) string {
	return fmt.Sprintf("%04d-%02d-%02d", 1+r.IntN(4700), 1+r.IntN(12), 1+r.IntN(28))
}

func randomClock(r *rand.Rand) string {
	return fmt.Sprintf("%02d:%02d:%02d.%s", r.IntN(24), r.IntN(60), r.IntN(60), digits(r, 6))
}

func randomEra(r *rand.Rand) string { return []string{"", "", " BC"}[r.IntN(3)] }

func randomTimestamp(r *rand.Rand) string { return randomDate(r) + " " + randomClock(r) + randomEra(r) }

func randomFloat(r *rand.Rand) string {
	return strconv.FormatFloat(r.NormFloat64(), 'f', 17, 64) + "e" + strconv.Itoa(r.IntN(60)-30)
}

var (
	floatEdges = []string{
		"0", "-0", "1", "0.1", "0.0001", "0.00009", "999999", "1e6", "1234567", "1e14", "1e15", "NaN", "Infinity", "-Infinity",
	}
	timestampEdges = []string{
		"2000-01-01", "1999-12-31 23:59:59.999999", "1970-01-01", "1883-01-01 12:00", "2024-02-29 00:00:00.000001",
		"0001-01-01", "0001-12-31 BC", "0005-02-29 BC", "4714-11-25 BC", "294276-12-30 23:59:59.999999", "infinity", "-infinity",
	}
	families = []family{
		{change.Bool, "bool", "boolsend", []string{"true", "false"}, nil},
		{change.Int16, "int2", "int2send", []string{"0", "-1", "32767", "-32768"}, nil},
		{change.Int32, "int4", "int4send", []string{"0", "-1", "2147483647", "-2147483648"}, nil},
		{change.Int64, "int8", "int8send", []string{"0", "-1", "9223372036854775807", "-9223372036854775808"}, nil},
		{change.Float32, "float4", "float4send", append([]string{"3.4028235e38", "1e-45"}, floatEdges...), randomFloat},
		{change.Float64, "float8", "float8send", append([]string{"1.7976931348623157e308", "5e-324", "1e23"}, floatEdges...), randomFloat},
		{change.Decimal, "numeric", "numeric_send", []string{
			"0", "0.000", "-0.0", "1", "9999", "10000", "-0.00001", "1.10", "1e131071", "1e-16383", "NaN", "Infinity", "-Infinity",
			strings.Repeat("9", 131072) + "." + strings.Repeat("9", 16383),
		}, func(r *rand.Rand) string {
			return []string{"", "-"}[r.IntN(2)] + digits(r, 24) + "." + digits(r, 24)[1:]
		}},
		{change.Text, "text", "textsend", []string{"", "a\tb\n\\", "Zürich 京都 🙂"}, nil},
		{change.Bytes, "bytea", "byteasend", []string{`\x`, `\x00ff5c`}, nil},
		{change.Date, "date", "date_send", []string{
			"2000-01-01", "1999-12-31", "0001-01-01", "0001-12-31 BC", "4714-11-24 BC", "5874897-12-31", "infinity", "-infinity",
		}, func(r *rand.Rand) string { return randomDate(r) + randomEra(r) }},
		{change.Time, "time", "time_send", []string{"00:00", "24:00", "23:59:59.999999", "10:00:00.1"}, randomClock},
		{change.Timestamp, "timestamp", "timestamp_send", append([]string{"294276-12-31 23:59:59.999999"}, timestampEdges...), randomTimestamp},
		{change.TimestampTZ, "timestamptz", "timestamptz_send", timestampEdges, randomTimestamp},
		{change.Interval, "interval", "interval_send", []string{
			"0", "1 year", "-1 year", "1 mon -1 day", "-1 mon 1 day 1 sec", "-1 day -1 sec", "-0.5 sec", "100 hours", "13 mons",
			"2147483647 mons 2147483647 days", "-2147483648 mons -2147483648 days", "2147483647 hours",
		}, func(r *rand.Rand) string {
			return fmt.Sprintf("%d mons %d days %d milliseconds", r.IntN(51)-25, r.IntN(5)-2, int32(r.Uint32())>>r.IntN(33))
		}},
		{change.UUID, "uuid", "uuid_send", []string{"00112233-4455-6677-8899-aabbccddeeff"}, nil},
		{change.JSON, "json", "json_send", []string{`{"b": 1.10, "a": [null]}`}, nil},
	}
)

// forms are one value as PostgreSQL prints and sends it.
type forms struct{ text, binary []byte }

func askPostgres(t *testing.T, database *testdb.Database, zone string, f family, values []string) []forms {
	db := database.Open(t)
	db.SetMaxOpenConns(1)
	if _, err := db.Exec("SELECT set_config('TimeZone', $1, false)", zone); err != nil {
		t.Fatal(err)
	}
	rows, err := db.Query(fmt.Sprintf("SELECT v::%s::text, %s(v::%[1]s) FROM unnest($1::text[]) v", f.sqlType, f.send), values)
	if err != nil {
		t.Fatal(err)
	}
	defer rows.Close()
	var all []forms
	for rows.Next() {
		var one forms
		if err := rows.Scan(&one.text, &one.binary); err != nil {
			t.Fatal(err)
		}
		all = append(all, one)
	}
	if rows.Err() != nil || len(all) != len(values) {
		t.Fatalf("got %d of %d values: %v", len(all), len(values), rows.Err())
	}
	return all
}

func wantParsed(t *testing.T, kind change.Kind, value forms) {
	t.Helper()
	cell, err := change.AppendParsed(nil, kind, value.text)
	if err != nil || !bytes.Equal(change.Cell(cell).Value(), value.binary) {
		t.Errorf("%.60s is read as %.60x (%v), want %.60x", value.text, cell, err, value.binary)
	}
}

// samePrint allows for floats so large that two shortest forms round to them, such as 1e23.
func samePrint(kind change.Kind, value forms, printed []byte) bool {
	isFloat := kind == change.Float32 || kind == change.Float64
	if isFloat && math.Abs(change.Float(value.binary)) > map[change.Kind]float64{change.Float32: 1 << 24, change.Float64: 1 << 53}[kind] {
		return len(printed) <= len(value.text)
	}
	return bytes.Equal(printed, value.text)
}

func TestCellsAndTextArePostgreSQLs(t *testing.T) {
	for _, flavor := range testdb.PostgresFlavors() {
		database := flavor.Database(t)
		for _, f := range families {
			t.Run(string(flavor)+"/"+f.sqlType, func(t *testing.T) {
				values, random := f.edges, rand.New(rand.NewPCG(1, 2))
				for i := 0; f.generator != nil && i < 2000; i++ {
					values = append(values, f.generator(random))
				}
				if f.kind == change.Interval && flavor == testdb.Postgres18 {
					values = append(values, "infinity", "-infinity", "9223372036854775807 microseconds", "-9223372036854775808 microseconds")
				}
				var printed []string
				utc := askPostgres(t, database, "UTC", f, values)
				for _, value := range utc {
					wantParsed(t, f.kind, value)
					text := change.AppendText(nil, f.kind, value.binary)
					if !samePrint(f.kind, value, text) {
						t.Errorf("%.60s is printed as %.60s", value.text, text)
					}
					wantParsed(t, f.kind, forms{text, value.binary})
					printed = append(printed, string(text))
				}
				if f.kind == change.TimestampTZ {
					for _, value := range askPostgres(t, database, "America/St_Johns", f, printed) {
						wantParsed(t, f.kind, value)
					}
				}
			})
		}
	}
}
