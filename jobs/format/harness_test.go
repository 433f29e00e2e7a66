package format

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"tailrace/change"
	"tailrace/internal/spelling"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func optionsOf(t testing.TB, text string) (options Options) {
	t.Helper()
	decoder := yaml.NewDecoder(strings.NewReader("{" + text + "}"))
	decoder.KnownFields(true)
	check(t, decoder.Decode(&options))
	return options
}

func fileOf(t testing.TB, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func readAll(path string, options Options) (table *change.Table, rows change.Rows, err error) {
	reader, err := Open(path, options)
	if err != nil {
		return nil, nil, err
	}
	defer reader.Close()
	err = reader.Read(func(chunk change.Rows) error {
		rows = append(rows, chunk...)
		return nil
	})
	return reader.Table(), rows, err
}

func writeAll(path string, table *change.Table, rows change.Rows, options Options) error {
	file, err := Create(path, table, options)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := file.Write(rows); err != nil {
		return err
	}
	return file.Commit()
}

// show puts | between cells and / between rows, and ∅ for NULL.
func show(table *change.Table, rows change.Rows) string {
	var lines []string
	for row := range rows.All() {
		var texts []string
		for i, cell := range row.Cells(nil) {
			if texts = append(texts, "∅"); cell.HasValue() {
				texts[i] = string(spelling.AppendText(nil, table.Columns[i].Type.Kind, cell.Value()))
			}
		}
		lines = append(lines, strings.Join(texts, "|"))
	}
	return strings.Join(lines, " / ")
}

// sample is a column's type and the texts of its values.
type sample struct {
	typeName string
	texts    []string
}

// tableOf makes columns named a, b and so on. Short ones end in NULLs.
func tableOf(t testing.TB, count int, samples ...sample) (*change.Table, change.Rows) {
	table := &change.Table{Name: "things", Key: []int{0}}
	for i, s := range samples {
		cellType, err := spelling.ParseType(s.typeName)
		check(t, err)
		table.Columns = append(table.Columns, change.Column{ID: change.ColumnID(i + 1), Name: string(rune('a' + i)), Type: cellType})
	}
	var rows []byte
	for row := range count {
		rows = change.BeginRow(rows, len(samples))
		for i, s := range samples {
			parser := spelling.Parser{Type: table.Columns[i].Type, Exact: true}
			var err error
			if row >= len(s.texts) {
				rows = append(rows, change.Null...)
			} else if rows, err = parser.Append(rows, []byte(s.texts[row])); err != nil {
				t.Fatal(s.texts[row], err)
			}
		}
	}
	return table, rows
}

// reading is a file and its rows as show gives them, or ! and a part of the error.
type reading struct{ options, content, want string }

func checkReadings(t *testing.T, name string, readings []reading) {
	t.Helper()
	for _, r := range readings {
		table, rows, err := readAll(fileOf(t, name, r.content), optionsOf(t, r.options))
		if part, fails := strings.CutPrefix(r.want, "!"); fails && (err == nil || !strings.Contains(err.Error(), part)) || !fails && err != nil {
			t.Errorf("%.200q: the error is %v, want %s", r.content, err, r.want)
		} else if !fails && show(table, rows) != r.want {
			t.Errorf("%.200q: got %.200q, want %.200q", r.content, show(table, rows), r.want)
		}
	}
}
