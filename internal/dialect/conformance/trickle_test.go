package conformance

import (
	"cmp"
	"fmt"
	"testing"

	"tailrace/apply/fold"
	"tailrace/apply/staged"
	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/subscribe"
)

// BenchmarkTrickle times one transaction of ten scattered updates. Its cost should not depend on the table's size.
func BenchmarkTrickle(b *testing.B) {
	for _, e := range engines() {
		for _, shape := range []struct {
			name string
			key  []int
			mode subscribe.Mode
		}{
			{"rising-key", []int{0}, ""}, {"random-key", []int{1}, ""}, {"keyless", nil, ""},
			{"soft-delete", []int{0}, subscribe.SoftDelete}, {"history", []int{0}, subscribe.History}, {"changelog", []int{0}, subscribe.Changelog},
		} {
			for _, size := range []int{200_000, 2_000_000} {
				b.Run(fmt.Sprint(e.name, "/", shape.name, "/", size), func(b *testing.B) {
					batch := newFixture(b, e).trickle(shape.key, cmp.Or(shape.mode, subscribe.Mirror), size)
					batch() // It may build an index.
					for b.Loop() {
						batch()
					}
				})
			}
		}
	}
}

func trickleRow(dst change.Rows, id, version int) change.Rows {
	return appendRow(dst, number(id), change.AppendCell(nil, fmt.Sprintf("%016x", uint64(id)*0x9e3779b97f4a7c15)), number(version))
}

// trickle loads a table, and returns a function that updates rows which it has not updated before.
func (f *fixture) trickle(key []int, mode subscribe.Mode, size int) (batch func()) {
	target := staged.New(f.Database, "warehouse")
	_, _, err := target.Claim(f.ctx, "shop")
	f.must(err)
	session, integer := &staged.Session{Session: f.session, Target: target}, change.Type{Kind: change.Int64}
	source := &change.Table{ID: 1, Name: "item", Key: key, Identity: key, Columns: []change.Column{
		{ID: 1, Name: "id", Type: integer}, {ID: 2, Name: "token", Type: change.Type{Kind: change.Text, Length: 16}}, {ID: 3, Name: "n", Type: integer},
	}}
	layout, err := session.PlanShaped(f.ctx, source, &subscribe.Shape{Mode: mode}, dialect.Name{Table: "_tailrace_load_1"})
	f.must(err)
	var rows change.Rows
	for id := range size {
		rows = trickleRow(rows, id, 0)
	}
	if f.load(&layout.Table, rows); mode != subscribe.Mirror {
		layout, err = session.PublishJournal(f.ctx, &staged.Reload{Shadow: layout, Name: dialect.Name{Table: "item"}})
		f.must(err)
	}
	writer, id, stamp := target.Writer(source, layout), 0, staged.Stamp{At: 1e15}
	return func() {
		stamp.At++
		for range 10 {
			id = (id + 1_234_567) % size
			record := &change.Record{Kind: change.Update, Table: source.ID, Old: change.Row(trickleRow(nil, id, 0)), New: change.Row(trickleRow(nil, id, 1))}
			if mode == subscribe.Mirror {
				f.must(writer.Add(record))
			} else {
				f.must(writer.Note(record, stamp, false))
			}
		}
		f.transaction(func() { f.must(writer.Flush(f.ctx, session, new(fold.Net))) })
	}
}
