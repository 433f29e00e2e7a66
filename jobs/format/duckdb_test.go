//go:build cgo

package format

import (
	"database/sql"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	_ "github.com/duckdb/duckdb-go/v2"
)

func openDuckDB(t *testing.T) *sql.DB {
	db, err := sql.Open("duckdb", "?autoinstall_known_extensions=false")
	check(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

func TestDuckDBReadsOurParquet(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.parquet")
	table, rows := tableOf(t, 13, everyKind...)
	check(t, writeAll(path, table, rows, Options{}))
	db := openDuckDB(t)
	for column, want := range map[string]string{
		"a": "VARCHAR \ufeffa|| |a,\"b\"\r\nc\r", "b": "BOOLEAN true|false|∅", "c": "SMALLINT -32768|32767", "d": "INTEGER -2147483648",
		"e": "BIGINT -9223372036854775808", "f": "FLOAT 0.1|-0.0|nan|-inf", "g": "DOUBLE 0.1", "h": "VARCHAR 1.50|-0.000001|NaN",
		"i": "DECIMAL(9,2) -9999999.99|0.00|∅|∅|1.00|∅", "j": "DECIMAL(18,0) -999999999999999999|1",
		"k": "DECIMAL(38,10) -9999999999999999999999999999.9999999999|0.0000000001", "l": `BLOB |\x00\xFF\x0A`,
		"m": "DATE 2024-02-29|infinity|-infinity|∅|∅|0044-03-15 (BC)", "n": "TIME 00:00:00|24:00:00|12:34:56.789012|∅",
		"o": "TIMESTAMP 1969-12-31 23:59:59.999999|infinity|-infinity|∅|∅", "p": "TIMESTAMP WITH TIME ZONE 2024-01-0",
		"q": "VARCHAR -1 years", "r": "UUID 123e4567-e89b-12d3-a456-426614174000", "s": `JSON {"a": [1.0, "x"]}|null`,
		"t": "VARCHAR {1,2}", "u": "VARCHAR 1|'1'|1.0",
	} {
		var got string
		query := strings.ReplaceAll("SELECT any_value(typeof(@)) || ' ' || string_agg(coalesce(@::VARCHAR, '∅'), '|') FROM read_parquet(?)", "@", column)
		if err := db.QueryRow(query, path).Scan(&got); err != nil || !strings.HasPrefix(got, want) {
			t.Errorf("%s: %q, %v", column, got, err)
		}
	}
}

func TestWeReadDuckDBsParquet(t *testing.T) {
	db := openDuckDB(t)
	path := filepath.Join(t.TempDir(), "a.parquet")
	write := func(query, options string) {
		_, err := db.Exec("COPY (" + query + ") TO '" + path + "' (FORMAT parquet" + options + ")")
		check(t, err)
	}
	var expressions, want []string
	for _, pair := range [][2]string{
		{"true", "true"}, {"(-128)::TINYINT", "-128"}, {"255::UTINYINT", "255"}, {"65535::USMALLINT", "65535"},
		{"4294967295::UINTEGER", "4294967295"}, {"18446744073709551615::UBIGINT", "18446744073709551615"},
		{"0.1::FLOAT", "0.1"}, {"'-inf'::DOUBLE", "-Infinity"}, {"-1.5::DECIMAL(4,2)", "-1.50"}, {"-1.5::DECIMAL(18,3)", "-1.500"},
		{"-1.5::DECIMAL(38,20)", "-1.50000000000000000000"}, {"'é'", "é"}, {"''", ""}, {"NULL", "∅"}, {`'\xFF'::BLOB`, `\xff`},
		{"DATE '1969-12-31'", "1969-12-31"}, {"DATE '-infinity'", "-infinity"}, {"TIME '01:02:03.000004'", "01:02:03.000004"},
		{"TIMESTAMP 'infinity'", "infinity"}, {"TIMESTAMP_MS '1960-01-02 03:04:05.678'", "1960-01-02 03:04:05.678"},
		{"TIMESTAMP_NS '2024-01-02 03:04:05.000006'", "2024-01-02 03:04:05.000006"},
		{"TIMESTAMPTZ '2024-01-02 03:04:05+01'", "2024-01-02 02:04:05+00"}, {"INTERVAL '14 months 3 days 4.5 seconds'", "1 year 2 mons 3 days 00:00:04.5"},
		{"UUID '123e4567-e89b-12d3-a456-426614174000'", "123e4567-e89b-12d3-a456-426614174000"}, {"'[1]'::JSON", "[1]"}, {"'x'::ENUM('x')", "x"},
	} {
		expressions, want = append(expressions, pair[0]), append(want, pair[1])
	}
	const count = 5000
	for _, options := range []string{"", ", COMPRESSION zstd, PARQUET_VERSION v2, ROW_GROUP_SIZE 2048"} {
		write("SELECT "+strings.Join(expressions, ",")+" FROM range(5000)", options)
		table, rows, err := readAll(path, Options{})
		check(t, err)
		if got := show(table, rows); got != strings.Join(slices.Repeat([]string{strings.Join(want, "|")}, count), " / ") {
			t.Errorf("%s: %.600s", options, got)
		}
	}

	write("SELECT [1] AS list, '7' AS n, TIMESTAMP_NS '2024-01-02 03:04:05.000000001' AS fine", "")
	content, err := os.ReadFile(path)
	check(t, err)
	checkReadings(t, "a.parquet", []reading{
		{"columns: [{name: n, type: 'decimal(3,1)'}]", string(content), "7.0"},
		{"", string(content), `!column "list" is nested`},
		{"columns: [{name: fine}]", string(content), "!line 1, column fine: the value has nanoseconds"},
		{"", string(content[:len(content)-1]), "!not a whole Parquet file"},
	})
}
