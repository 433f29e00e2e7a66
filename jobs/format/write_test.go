package format

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"tailrace/change"
)

var everyKind = []sample{
	{"text", []string{"\ufeffa", "", " ", "a,\"b\"\r\nc\r", "=1+1", "'=1", "'", `\N`, "null", "é😀\x00", "\x1a", "sep=;"}},
	{"bool", []string{"true", "false"}},
	{"int16", []string{"-32768", "32767"}},
	{"int32", []string{"-2147483648", "2147483647"}},
	{"int64", []string{"-9223372036854775808", "9223372036854775807"}},
	{"float32", []string{"0.1", "-0", "NaN", "-Infinity", "3.4028235e+38", "1.234"}},
	{"float64", []string{"0.1", "-0", "NaN", "Infinity", "5e-324", "1.7976931348623157e+308"}},
	{"decimal", []string{"1.50", "-0.000001", "NaN", "Infinity", strings.Repeat("9", 60), "1.234"}},
	{"decimal(9,2)", []string{"-9999999.99", "0.00", "NaN", "NaN", "1.00", "1.234"}},
	{"decimal(18,0)", []string{"-999999999999999999", "1"}},
	{"decimal(38,10)", []string{"-9999999999999999999999999999.9999999999", "0.0000000001"}},
	{"bytes", []string{`\x`, `\x00ff0a`}},
	{"date", []string{"2024-02-29", "infinity", "-infinity", "0000-00-00", "2024-02-30", "0044-03-15 BC", "5874897-12-31"}},
	{"time", []string{"00:00:00", "24:00:00", "12:34:56.789012", "838:59:59"}},
	{"timestamp", []string{"1969-12-31 23:59:59.999999", "infinity", "-infinity", "0000-00-00 00:00:00", "294276-12-31 23:59:59.999999"}},
	{"timestamptz", []string{"2024-01-02 03:04:05.000006+00", "-infinity", "0044-03-15 12:00:00+00 BC"}},
	{"interval", []string{"-1 years -2 mons +3 days -04:05:06.000007", "00:00:00"}},
	{"uuid", []string{"123e4567-e89b-12d3-a456-426614174000"}},
	{"json", []string{`{"a": [1.0, "x"]}`, "null", `"text"`, "{\n}", " 1", "-1", `{"a":1,"a":2}`, "not json", "true", ""}},
	{"native", []string{"{1,2}", "-x", ""}},
	{"variant", []string{"1", "'1'", "1.0", "-5", "'-5'", `\x01`, `'\x01'`, "", "Infinity", "=x", "''a''"}},
}

var dumps = map[string]string{
	"a.csv": "", "a.tsv.gz": "", "b.csv": `delimiter: ";", decimal_mark: ",", null_text: '\N', header: false`,
	"c.csv": `delimiter: "||", quote: "'", encoding: utf-16, escape_formulas: false`,
	"a.txt": "format: positional", "b.txt": "format: positional, header: true, null_text: 'null'",
	"a.jsonl": "", "a.parquet": "", "b.parquet": "compression: zstd",
}

func checkLoadsBack(t *testing.T, table *change.Table, rows change.Rows) {
	t.Helper()
	dir := t.TempDir()
	for name, options := range dumps {
		path := filepath.Join(dir, name)
		check(t, writeAll(path, table, rows, optionsOf(t, options)))
		gotTable, got, err := readAll(path, Options{})
		if err != nil {
			t.Error(err)
		} else if !bytes.Equal(got, rows) || !reflect.DeepEqual(gotTable, table) {
			t.Errorf("%s:\n got %.2000q\nwant %.2000q", name, show(gotTable, got), show(table, rows))
		}
	}
}

func TestDumpsLoadBack(t *testing.T) {
	table, rows := tableOf(t, 13, everyKind...)
	table.Columns[1].Name, table.Columns[2].Name, table.Columns[3].Name = `=a "b", é `, "A", "1.5"
	checkLoadsBack(t, table, rows)
	checkLoadsBack(t, table, nil)
	checkLoadsBack(t, table, bytes.Repeat(rows, 100))
}

func TestAnyTextLoadsBack(t *testing.T) {
	texts := rapid.SliceOfN(rapid.StringMatching(`(["',;|\\N=\- \t\r\n]|null|é|\x{feff}){0,4}`), 2000, 2000).Example(1)
	texts = append(texts, strings.Repeat("long\"\n", 50))
	table, rows := tableOf(t, len(texts)+2, sample{"text", texts})
	checkLoadsBack(t, table, rows)
	table, rows = tableOf(t, 2, sample{"text", []string{strings.Repeat("x", 3*readBuffer)}}, sample{"text", texts})
	checkLoadsBack(t, table, rows)
}

func TestWhatOthersSee(t *testing.T) {
	table, rows := tableOf(t, 3, sample{"text", []string{"=1+1", ""}}, sample{"decimal", []string{"-1.5"}}, sample{"date", []string{"2024-01-02"}})
	for options, want := range map[string]string{
		"format: csv":   "a,b,c\n'=1+1,-1.5,2024-01-02\n\"\",,\n,,\n",
		"format: jsonl": `{"a":"=1+1","b":-1.5,"c":"2024-01-02"}` + "\n" + `{"a":"","b":null,"c":null}` + "\n" + `{"a":null,"b":null,"c":null}` + "\n",
		`format: csv, delimiter: ";", decimal_mark: ",", columns: [{name: "@day", from: c, pattern: dd.MM.yyyy}, {name: b}]`: "'@day;b\n02.01.2024;\"-1,5\"\n;\n;\n",
		"format: positional, columns: [{name: a, width: 5}, {name: b, start: 7, width: 5}]":                                  "=1+1   -1.5\n           \n           \n",
	} {
		var output strings.Builder
		writer, err := NewWriter(&output, table, optionsOf(t, options))
		check(t, err)
		check(t, writer.Write(rows))
		check(t, writer.Close())
		if output.String() != want {
			t.Errorf("%s: %q", options, output.String())
		}
	}
}

func TestFailedWriteLeavesTheOldFile(t *testing.T) {
	table, rows := tableOf(t, 2, sample{"text", []string{"ok", "é,€😀"}})
	for options, want := range map[string]string{
		"format: positional, columns: [{name: a, width: 3}]": "row 2, column a: the value has 4 characters",
		"quote: none":            "row 2, column a: the value needs quotes",
		"encoding: windows-1252": "a character that windows-1252 lacks",
	} {
		path := fileOf(t, "a.csv", "old")
		err := writeAll(path, table, rows, optionsOf(t, options))
		content, _ := os.ReadFile(path)
		entries, _ := os.ReadDir(filepath.Dir(path))
		if err == nil || !strings.Contains(err.Error(), want) || string(content) != "old" || len(entries) != 1 {
			t.Errorf("%s: %v; %q; %v", options, err, content, entries)
		}
	}
}

func TestSchemaOfAnotherFileIsRefused(t *testing.T) {
	table, rows := tableOf(t, 1, sample{"int", []string{"1"}})
	for name, content := range map[string]string{"a.csv": "z\n1\n", "a.jsonl": `{"z":1}`} {
		path := filepath.Join(t.TempDir(), name)
		check(t, writeAll(path, table, rows, Options{}))
		check(t, os.WriteFile(path, []byte(content), 0o600))
		if _, _, err := readAll(path, Options{}); err == nil {
			t.Errorf("%s was read", name)
		}
		_, _, err := readAll(path, Options{SchemaFile: new(false)})
		check(t, err)
	}
}

func TestNoAllocationPerRow(t *testing.T) {
	table, rows := tableOf(t, 2, everyKind...)
	const count = 4000
	rows = bytes.Repeat(rows, count/2)
	for _, format := range []string{CSV, Positional, JSONLines, Parquet} {
		path := filepath.Join(t.TempDir(), "a."+format)
		options := Options{Format: format}
		check(t, writeAll(path, table, rows, options))
		writes := testing.AllocsPerRun(1, func() {
			writer, err := NewWriter(io.Discard, table, options)
			check(t, err)
			check(t, writer.Write(rows))
			check(t, writer.Close())
		})
		reads := testing.AllocsPerRun(1, func() {
			_, _, err := readAll(path, options)
			check(t, err)
		})
		if writes >= count || reads >= count {
			t.Errorf("%s: %v allocations to write %d rows, and %v to read them", format, writes, count, reads)
		}
	}
}
