package subscribe

import (
	"strings"
	"testing"

	"tailrace/change"
)

func everyTable(string, string) bool { return true }

func tableOf(names ...string) *change.Table {
	table := &change.Table{ID: 1, Name: "t", Key: []int{0}, Identity: []int{0}}
	for i, name := range names {
		table.Columns = append(table.Columns, change.Column{ID: change.ColumnID(i + 1), Name: name, Type: change.Type{Kind: change.Text}})
	}
	return table
}

// rowOf reads cells between commas, with ? for an absent one.
func rowOf(text string) (row change.Row) {
	if text == "" {
		return nil
	}
	row = change.BeginRow(nil, strings.Count(text, ",")+1)
	for value := range strings.SplitSeq(text, ",") {
		if value == "?" {
			row = append(row, change.Absent...)
		} else {
			row = change.AppendCell(row, value)
		}
	}
	return row
}

func TestFilterTurnsUpdatesIntoWhatTheyMean(t *testing.T) {
	rules := Rules{Tables: []Rule{{Matches: everyTable, Where: `$env["is on"] == "y"`}}}
	projection, _, err := rules.Project(tableOf("id", "is on", "body"))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		old, new string
		fate     Fate
		kind     change.RecordKind
		fails    bool
	}{
		{"1,y,a", "1,y,b", Certain, change.Update, false},
		{"1,y,a", "1,?,?", Certain, change.Update, false},
		{"1,n,a", "1,y,?", Certain, change.Insert, false},
		{"1,y,a", "1,n,a", Certain, change.Delete, false},
		{"1,n,a", "1,n,b", Skipped, change.Update, false},
		{"", "1,y,a", Doubtful, change.Update, false},
		{"2,?,?", "1,n,?", Doubtful, change.Delete, false},
		{"", "1,y,?", Skipped, change.Update, true},
		{"", "1,?,a", Skipped, change.Update, true},
	} {
		record := change.Record{Kind: change.Update, Old: rowOf(c.old), New: rowOf(c.new)}
		if fate, err := projection.Record(&record); fate != c.fate || record.Kind != c.kind || (err != nil) != c.fails {
			t.Errorf("%q to %q: fate %d, kind %d, error %v", c.old, c.new, fate, record.Kind, err)
		}
	}
}

func TestHashIsKeyedAndEqualForEqualValues(t *testing.T) {
	hash := func(key string, kind change.Kind, text string) string {
		cell, err := change.AppendParsed(nil, kind, []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		hashed, _ := newRecoder(kind, Treatment{Hashed: true}, key, false)(nil, cell)
		return string(change.Cell(hashed).Value())
	}
	// RFC 4231, test case 2.
	if got := hash("Jefe", change.Text, "what do ya want for nothing?"); got != "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843" {
		t.Errorf("got %s", got)
	}
	for kind, text := range map[change.Kind]string{change.Int16: "50", change.Int64: "50", change.Decimal: "50.00", change.Text: "50"} {
		if hash("key", kind, text) != hash("key", change.Int32, "50") {
			t.Errorf("%s hashes otherwise", kind)
		}
	}
}

func TestConvertedKeysStayApart(t *testing.T) {
	rules := Rules{Tables: []Rule{{Matches: everyTable, Columns: []ColumnRule{{Name: "id", Type: change.Type{Kind: change.Int64}}}}}}
	projection, _, err := rules.Project(tableOf("id"))
	if err != nil {
		t.Fatal(err)
	}
	for key, fails := range map[string]bool{"1": false, "01": true, "": true} {
		if _, err := projection.Rows(change.AppendCell(change.BeginRow(nil, 1), key)); (err != nil) != fails {
			t.Errorf("%q: %v", key, err)
		}
	}
}

func TestColumnsThatSwapNamesStayHidden(t *testing.T) {
	for _, rule := range []Rule{{Exclude: []string{"secret"}}, {Include: []string{"id", "open"}}} {
		rule.Matches = everyTable
		for _, evidence := range []change.Evidence{change.Guessed, change.Continuous} {
			before := tableOf("id", "open", "secret")
			after := tableOf("id", "secret", "open").After(before, evidence)
			for _, table := range []*change.Table{after, tableOf("id", "secret", "open").After(after, change.Guessed), before.After(after, change.Recorded)} {
				if rules := (Rules{Tables: []Rule{rule}}); !rules.treat(table, 2).Hidden || rules.treat(table, 0).Hidden {
					t.Errorf("%v %v with evidence %d hides %v", rule.Include, rule.Exclude, evidence, rules.Hidden(table))
				}
			}
		}
	}
}
