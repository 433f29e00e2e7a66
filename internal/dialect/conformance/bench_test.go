package conformance

import (
	"fmt"
	"testing"

	"tailrace/change"
	"tailrace/internal/dialect"
)

func (f *fixture) wideTable() *dialect.Table {
	table := f.define("wide", "id int64 key", "n int32", "at timestamptz")
	body := change.Type{Kind: change.Text, Length: 120, Engine: "mysql", Declared: "char(120) CHARACTER SET latin1"}
	table.Columns = append(table.Columns, f.column("body", body, false))
	return table
}

func wideRows(count, step, version int) (rows change.Rows) {
	for i := range count {
		rows = appendRow(rows, number(i*step), change.AppendInt(nil, change.Int32, int64(version)),
			change.AppendInt(nil, change.TimestampTZ, int64(i)*1000), change.AppendCell(nil, fmt.Sprintf("%0100d", i+version)))
	}
	return rows
}

func BenchmarkTargets(b *testing.B) {
	const size = 200_000
	rows := wideRows(size, 1, 0)
	for _, e := range engines() {
		b.Run(e.name+"/load", func(b *testing.B) {
			f := newFixture(b, e)
			for b.Loop() {
				f.load(f.wideTable(), rows)
				f.exec("DROP TABLE wide")
			}
		})
		b.Run(e.name+"/read", func(b *testing.B) {
			f := newFixture(b, e)
			table := f.wideTable()
			f.load(table, rows)
			snapshot := f.snapshot()
			defer snapshot.Close()
			for b.Loop() {
				f.must(snapshot.Read(f.ctx, table, func(change.Rows) error { return nil }))
			}
		})
		for _, count := range []int{3, size / 4} {
			b.Run(fmt.Sprint(e.name, "/update", count), func(b *testing.B) {
				f := newFixture(b, e)
				table := f.wideTable()
				f.load(table, rows)
				set := []dialect.Assignment{{Column: "n", Value: "s.n"}, {Column: "body", Value: "s.body"}}
				versions := []change.Rows{wideRows(count, 4, 1), wideRows(count, 4, 2)}
				for i := 0; b.Loop(); i++ {
					f.transaction(func() {
						f.staged(table.Columns, versions[i%2], count, func(relation string) string { return f.UpdateJoined("wide", relation, "t.id = s.id", set) })
					})
				}
			})
		}
		b.Run(e.name+"/removeCopies", func(b *testing.B) {
			f := newFixture(b, e)
			table := f.wideTable()
			table.Key = nil
			f.load(table, rows)
			var doomed change.Rows
			for row := range wideRows(1000, 1, 0).All() {
				doomed = appendRow(doomed, append(row.Cells(nil), number(1))...)
			}
			for b.Loop() {
				_, err := f.session.RemoveCopies(f.ctx, table, doomed)
				f.must(err)
			}
		})
	}
}
