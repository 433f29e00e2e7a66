package conformance

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
)

// everyKind returns a table with a key and a column of each sample, and the values for those columns.
func (f *fixture) everyKind(r *rand.Rand) (*dialect.Table, [][]change.Cell) {
	table := f.define("every kind", "id int64 key")
	var values [][]change.Cell
	for _, s := range samples {
		table.Columns = append(table.Columns, f.column(s.String(), s.Type, false))
		values = append(values, append(f.values(r, s, 40), change.Null))
	}
	return table, values
}

func rotatedRows(values [][]change.Cell, count, shift int) (rows change.Rows) {
	for id := range count {
		cells := []change.Cell{number(id)}
		for _, column := range values {
			cells = append(cells, column[(id+shift)%len(column)])
		}
		rows = appendRow(rows, cells...)
	}
	return rows
}

func TestEveryKindComesBackAsItWentIn(t *testing.T) {
	eachTarget(t, func(f *fixture) {
		table, values := f.everyKind(rand.New(rand.NewPCG(1, 1)))
		const count = 2500
		f.load(table, rotatedRows(values, count, 0))
		f.reopen()
		f.expect(table, rotatedRows(values, count, 0))

		staged := dialect.StageColumns(table.Columns)
		var set []dialect.Assignment
		for i, column := range table.Columns[1:] {
			set = append(set, dialect.Assignment{Column: f.Quote(column.Name), Value: "s." + staged[i+1].Name})
		}
		update := func(relation string) string { return f.UpdateJoined(table.Name.SQL(f), relation, "t.id = s.c0", set) }
		f.transaction(func() { f.staged(staged, rotatedRows(values, count, 7), count, update) })
		f.reopen()
		f.expect(table, rotatedRows(values, count, 7))

		// Targets send a few rows in another way than many.
		const few = 70
		f.exec("DELETE FROM " + table.Name.SQL(f))
		for _, shift := range []int{0, 9} {
			f.transaction(func() {
				for row := range rotatedRows(values, few, shift).All() {
					if shift == 0 {
						f.must(f.session.Append(f.ctx, table, change.Rows(row).Reader()))
					} else {
						f.staged(staged, change.Rows(row), 1, update)
					}
				}
			})
			f.expect(table, rotatedRows(values, few, shift))
		}
	})
}

func TestKeysOfEveryKindStayApart(t *testing.T) {
	eachTarget(t, func(f *fixture) {
		r := rand.New(rand.NewPCG(2, 2))
		for _, s := range samples {
			// Zero and minus zero are one key, at every source too.
			s.edges = slices.DeleteFunc(slices.Clone(s.edges), func(edge string) bool { return edge == "-0" })
			if f.family == "sqlserver" {
				// Its keys end at 1,700 bytes, and only those of another engine may differ by trailing spaces.
				s.Engine, s.edges = "other", slices.DeleteFunc(s.edges, func(edge string) bool { return len(edge) > 850 })
			}
			table := &dialect.Table{Name: dialect.Name{Table: s.String()}, Columns: []dialect.Column{f.column("k", s.Type, true)}, Key: []int{0}}
			var rows, even, odd change.Rows
			keys := f.values(r, s, 30)
			for i, key := range keys {
				if rows = appendRow(rows, key); i%2 == 0 {
					even = appendRow(even, key)
				} else {
					odd = appendRow(odd, key)
				}
			}
			f.load(table, rows)
			remove := func(relation string) string {
				return f.DeleteJoined(table.Name.SQL(f), relation, f.Equal(table.Columns[0], "t.k", "s.k"))
			}
			f.staged(table.Columns, odd, len(keys)/2, remove)
			f.expect(table, even)
			f.transaction(func() {
				for row := range even.All() {
					f.staged(table.Columns, change.Rows(row), 1, remove)
				}
			})
		}
	})
}

func TestRemoveCopiesTakesOnlyExactCopies(t *testing.T) {
	eachTarget(t, func(f *fixture) {
		r := rand.New(rand.NewPCG(3, 3))
		for _, s := range samples {
			name := "v"
			switch s.Kind {
			case change.Interval:
				s.edges = []string{"1 mon", "30 days", "720:00:00"}
			case change.Decimal:
				if s.Precision == 0 {
					s.edges = []string{"1", "1.0", "1.00"}
				}
			case change.Float64:
				name = "rowid"
			}
			table := &dialect.Table{Name: dialect.Name{Table: s.String()}, Columns: []dialect.Column{f.column(name, s.Type, false)}}
			var rows, doomed, kept change.Rows
			want := 0
			for i, value := range append(f.values(r, s, 8), change.Null) {
				row, going := appendRow(nil, value), i%3
				rows, kept = append(rows, slices.Repeat(row, 3)...), append(kept, slices.Repeat(row, 3-going)...)
				if want += going; going > 0 {
					doomed = appendRow(doomed, value, number(going))
				}
			}
			f.load(table, rows)
			remove := func() {
				removed, err := f.session.RemoveCopies(f.ctx, table, doomed)
				if f.must(err); removed != int64(want) {
					f.Fatalf("%s: removed %d rows, want %d", s, removed, want)
				}
			}
			f.transaction(remove)
			if f.expect(table, kept); f.family != "mysql" {
				continue
			}
			// A large table gets such an index.
			if strings.HasPrefix(table.Columns[0].SQL, "long") {
				name += "(700)"
			}
			f.exec("DELETE FROM " + table.Name.SQL(f))
			f.must(f.session.Append(f.ctx, table, rows.Reader()))
			f.exec("ALTER TABLE " + table.Name.SQL(f) + " ADD KEY _tailrace_rows (" + name + ")")
			f.transaction(remove)
			f.expect(table, kept)
		}
	})
}

func TestZerosKeepTheirSignInStorage(t *testing.T) {
	eachTarget(t, func(f *fixture) {
		table := f.define("zeros", "a float64", "b float32", "c float64")
		if fits := f.Fits(table.Columns[0].Type); fits != nil && !fits(change.Cell(change.AppendFloat(nil, change.Float64, math.Copysign(0, -1))).Value()) {
			if f.family == "sqlserver" {
				f.must(f.session.Create(f.ctx, table))
				if err := f.session.Append(f.ctx, table, f.parse(table.Columns, "-0|-0|-0").Reader()); !fault.IsTable(err) {
					f.Fatalf("Append gave %v", err)
				}
				return
			}
			f.load(table, f.parse(table.Columns, "0|0|0", "-0|-0|-0"))
			f.reopen()
			f.expect(table, f.parse(table.Columns, "0|0|0", "0|0|0")) // Which is why it is refused.
			return
		}
		rows := slices.Concat(slices.Repeat(f.parse(table.Columns, "0|-0|-0"), 3000), slices.Repeat(f.parse(table.Columns, "-0|0|-0"), 3000),
			f.parse(table.Columns, "1|1|-0"))
		f.load(table, rows)
		f.reopen()
		f.expect(table, rows)

		table = f.define("only_zeros", "a float64")
		rows = f.parse(table.Columns, "0", "-0")
		f.load(table, rows)
		f.reopen()
		f.expect(table, rows)
	})
}

func TestLargeValues(t *testing.T) {
	eachTarget(t, func(f *fixture) {
		table := f.define("large", "id int64 key", "body text")
		body := strings.Repeat("é'\\\n", 1<<17)
		rows := f.parse(table.Columns, "1|"+body, "2|small", "3|"+body+body)
		f.load(table, rows)
		f.expect(table, rows)
		rows = f.parse(table.Columns, "1|", "2|"+body, "3|"+body)
		f.staged(table.Columns, rows, 3, func(relation string) string {
			return f.UpdateJoined("large", relation, "t.id = s.id", []dialect.Assignment{{Column: "body", Value: "s.body"}})
		})
		f.expect(table, rows)
	})
}

func TestForeignValueIsReadAsAbsent(t *testing.T) {
	eachTarget(t, func(f *fixture) {
		table := f.define("tampered", "v text")
		f.load(table, f.parse(table.Columns, "not a number"))
		table.Columns[0].Type.Kind = change.Decimal
		f.expect(table, appendRow(nil, change.Absent))
	})
}
