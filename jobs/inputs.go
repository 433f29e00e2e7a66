package jobs

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"tailrace/change"
	"tailrace/config"
	"tailrace/internal/dialect"
	"tailrace/internal/spool"
	"tailrace/jobs/spec"
)

// withScratch lends a DuckDB file that lasts as long as the call.
func (f *frame) withScratch(work func(*database) error) error {
	dir, err := os.MkdirTemp("", "tailrace-query-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	db, err := f.open(config.Endpoint{URL: config.DuckDB + ":" + filepath.Join(dir, "inputs.duckdb")})
	if err != nil {
		return err
	}
	defer db.Close()
	return work(db)
}

// queryInputs runs a query in a database of its own, which holds the inputs as tables.
func (f *frame) queryInputs(ctx context.Context, r *spec.Read, use func(*stream) error) error {
	return f.withScratch(func(db *database) error {
		for _, input := range r.Inputs {
			if err := f.read(ctx, input.Value, func(in *stream) error {
				return db.use(ctx, nil, func(s session) error { return f.loadInput(ctx, s, input.Name, in) })
			}); err != nil {
				return fmt.Errorf("input %s: %w", input.Name, err)
			}
		}
		return f.readQuery(ctx, db, r.Query, use)
	})
}

func (f *frame) loadInput(ctx context.Context, s session, name string, in *stream) error {
	columns, rows := slices.Clone(in.table.Columns), in.reader(ctx)
	if slices.ContainsFunc(columns, isWideDecimal) {
		kept := spool.New(f.caches.budget)
		defer kept.Close()
		if err := boundDecimals(columns, rows, kept.Append); err != nil {
			return err
		}
		rows = kept.Read
	}
	table, err := s.plan(ctx, &change.Table{Columns: columns}, dialect.Name{Table: name})
	if err == nil {
		err = s.Create(ctx, table)
	}
	if err != nil {
		return err
	}
	return s.Append(ctx, table, rows)
}

// queryPrecision is the most digits that DuckDB reckons with.
const queryPrecision = 38

func isWideDecimal(c change.Column) bool {
	return c.Type.Kind == change.Decimal && (c.Type.Precision == 0 || c.Type.Precision > queryPrecision)
}

// boundDecimals gives wide decimals the digits that their values need. As text they would sort wrongly.
func boundDecimals(columns []change.Column, rows change.RowReader, keep func(change.Rows) error) error {
	var wide []int
	for at, c := range columns {
		if isWideDecimal(c) {
			wide, columns[at].Type = append(wide, at), dialect.LeastQueryDecimal
		}
	}
	var cells []change.Cell
	return rows(func(chunk change.Rows) error {
		for row := range chunk.All() {
			cells = row.Cells(cells)
			for _, at := range wide {
				if t := &columns[at].Type; cells[at].HasValue() {
					if dialect.WidenDecimal(t, cells[at].Value()); t.Scale > queryPrecision {
						return fmt.Errorf("the column %s has more than %d digits: round it first", columns[at].Name, queryPrecision)
					}
				}
			}
		}
		return keep(chunk)
	})
}
