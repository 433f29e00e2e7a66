package fold

import (
	"errors"
	"flag"
	"maps"
	"os"
	"testing"

	"pgregory.net/rapid"

	"tailrace/change"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "3000")
	os.Exit(m.Run())
}

// row is a key and two values, as encoded cells.
type row [3]string

func (r row) encode() []byte { return append(change.BeginRow(nil, len(r)), r[0]+r[1]+r[2]...) }

func cell(text string) string { return string(change.AppendCell(nil, text)) }

var absent, null = string(change.Absent), string(change.Null)

// over fills the row's absent cells.
func (r row) over(old row) row {
	for i := range r {
		if r[i] == absent {
			r[i] = old[i]
		}
	}
	return r
}

func decode(cells []change.Cell) row {
	return row{string(cells[0]), string(cells[1]), string(cells[2])}
}

var (
	keys   = rapid.SampledFrom([]string{cell(""), cell("a"), cell("b"), cell("same first eight 1"), cell("same first eight 2")})
	values = rapid.SampledFrom([]string{null, cell(""), cell("x"), cell("y"), cell("longer")})
	sent   = rapid.OneOf(values, rapid.Just(absent))
)

// mutate changes the table by one row, and returns the record of that.
func mutate(t *rapid.T, table map[string]row) *change.Record {
	key := keys.Draw(t, "key")
	old, exists := table[key]
	if !exists {
		table[key] = row{key, values.Draw(t, "a"), values.Draw(t, "b")}
		return &change.Record{Kind: change.Insert, New: table[key].encode()}
	}
	delete(table, key)
	record := &change.Record{Kind: change.Delete, Old: row{key, absent, absent}.encode()}
	next := row{keys.Draw(t, "new key"), sent.Draw(t, "a"), sent.Draw(t, "b")}
	if _, taken := table[next[0]]; taken {
		return record
	}
	table[next[0]] = next.over(old)
	if next[0] == key && rapid.Bool().Draw(t, "without old") {
		record.Old = nil
	} else if next[0] == key && rapid.Bool().Draw(t, "key not sent") {
		next[0] = absent
	}
	record.Kind, record.New = change.Update, next.encode()
	return record
}

// applyNet is as strict as a target with a primary key.
func applyNet(t *rapid.T, table map[string]row, net *Net) {
	existing := func(key change.Cell) row {
		found, exists := table[string(key)]
		if !exists {
			t.Fatalf("there is no row %q", key)
		}
		return found
	}
	var added []row
	for move := range net.Moves.Rows.All() {
		cells := move.Cells(nil)
		added = append(added, decode(cells[1:]).over(existing(cells[0])))
	}
	for key := range net.Deletes.Rows.All() {
		delete(table, existing(key.Body())[0])
	}
	for update := range append(net.Updates.Rows, net.Patches.Rows...).All() {
		cells := update.Cells(nil)
		table[string(cells[0])] = decode(cells).over(existing(cells[0]))
	}
	for insert := range net.Inserts.All() {
		added = append(added, decode(insert.Cells(nil)))
	}
	for _, next := range added {
		if _, taken := table[next[0]]; taken {
			t.Fatalf("the key %q is taken", next[0])
		}
		table[next[0]] = next
	}
}

func TestFoldedEqualsRowByRow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		source, target := map[string]row{}, map[string]row{}
		fold, style := New([]int{0}), Style(rapid.IntRange(0, 2).Draw(t, "style"))
		var net Net
		for range 4 {
			for range rapid.IntRange(0, 12).Draw(t, "changes") {
				if err := fold.Add(mutate(t, source)); err != nil {
					t.Fatal(err)
				}
			}
			fold.Net(&net, style)
			applyNet(t, target, &net)
			if !maps.Equal(source, target) {
				t.Fatalf("the target has %q, want %q", target, source)
			}
			fold.Reset()
		}
	})
}

func TestManyKeysFoldToOneUpdateEach(t *testing.T) {
	const count = 5000
	fold := New([]int{0})
	for i := range 3 * count {
		key := string(change.AppendInt(nil, change.Int64, int64(i*7919%count)))
		if err := fold.Add(&change.Record{Kind: change.Update, New: row{key, null, null}.encode()}); err != nil {
			t.Fatal(err)
		}
	}
	var net Net
	fold.Net(&net, InPlace)
	var want int64
	for update := range net.Updates.Rows.All() {
		if got := change.Int(update.Cells(nil)[0].Value()); got != want {
			t.Fatalf("update %d has the key %d", want, got)
		}
		want++
	}
	if want != count || net.Updates.Count != count {
		t.Fatalf("%d updates, counted as %d", want, net.Updates.Count)
	}
}

func TestImpossibleChangesAreRefused(t *testing.T) {
	one := row{cell("a"), null, null}.encode()
	insert, update, remove := change.Record{Kind: change.Insert, New: one}, change.Record{Kind: change.Update, New: one}, change.Record{Kind: change.Delete, Old: one}
	for name, records := range map[string][]change.Record{
		"deleted twice": {remove, remove}, "updated after delete": {remove, update},
		"inserted over a row": {update, insert}, "inserted twice": {insert, insert, remove},
	} {
		fold := New([]int{0})
		var err error
		for i := range records {
			err = fold.Add(&records[i])
		}
		if !errors.Is(err, ErrContradiction) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
