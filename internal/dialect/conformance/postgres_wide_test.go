package conformance

import (
	"fmt"
	"strings"
	"testing"

	"tailrace/change"
	"tailrace/internal/dialect"
)

func TestPostgresTakesManyWideRowsWhole(t *testing.T) {
	samples := [][2]string{
		{"bool", "true"}, {"int16", "-7"}, {"int64", "9000000000"}, {"float32", "1.5"}, {"float64", "NaN"}, {"decimal", "1.500"},
		{"text", `("a", b)\`}, {"bytes", `\x00ff`}, {"json", `{"k": 1}`}, {"date", "2026-02-28"}, {"time", "23:59:59.5"},
		{"timestamp", "2026-02-28 01:02:03"}, {"uuid", "00000000-0000-4000-8000-000000000001"},
	}
	eachOfFamily(t, "postgres", func(f *fixture) {
		const width, count = 100, 2000
		columns := []string{"n int32 key"}
		for i := range width {
			columns = append(columns, fmt.Sprintf("v%d %s", i, samples[i%len(samples)][0]))
		}
		table := f.define("wide", columns...)
		f.load(table, nil)
		var rows change.Rows
		for n := range count {
			cells := []string{fmt.Sprint(n)}
			for i := range width {
				if cells = append(cells, samples[i%len(samples)][1]); i == n%width {
					cells[i+1] = "NULL"
				}
			}
			rows = append(rows, f.parse(table.Columns, strings.Join(cells, "|"))...)
		}
		// The rollback takes the type in which the rows travel with it.
		for _, commits := range []bool{false, true} {
			f.must(f.session.Begin(f.ctx))
			f.must(f.session.(dialect.Queuer).QueueStaged(f.ctx, dialect.StageColumns(table.Columns), rows, func(relation string) string {
				return "INSERT INTO wide SELECT * FROM " + relation
			}, func(_ int64, err error) error { return err }))
			if types := f.query("SELECT count(*) FROM pg_class WHERE relnamespace = pg_my_temp_schema() AND relkind = 'c'"); types != "[[1]]" {
				f.Fatalf("%s types for whole rows, want 1", types)
			}
			if commits {
				f.must(f.session.Commit(f.ctx))
			}
			f.session.Release()
			f.session = f.acquire()
		}
		f.expect(table, rows)
	})
}
