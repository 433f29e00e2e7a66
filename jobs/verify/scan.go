package verify

import (
	"context"
	"slices"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/errgroup"

	"tailrace/change"
)

// bucketCount lets a few wrong rows among a billion be found in memory.
const bucketCount = 1 << 14

// scanned is one row as the comparison sees it. It is valid only during a visit.
type scanned struct {
	// raw is the row as its side has it, and row the form that both sides share.
	raw, row change.Row
	// key is the identity in that form, or the whole row if there is no identity.
	key    change.Row
	bucket int
}

// scanner brings the rows of one goroutine into the shared form.
type scanner struct {
	table    *change.Table
	variants bool
	cells    []change.Cell
	row, key []byte
}

func newScanner(table *change.Table) *scanner {
	return &scanner{table: table, variants: slices.ContainsFunc(table.Columns, func(c change.Column) bool { return c.Type.Kind == change.Variant })}
}

// scan visits each of the rows that the target should hold. raw has the same rows before any value was rejected.
func (s *scanner) scan(rows, raw change.Rows, visit func(*scanned)) {
	var next scanned
	screened := len(rows) > 0 && &rows[0] != &raw[0]
	for row := range rows.All() {
		next.raw, next.row = row, row
		if screened {
			next.raw, raw = firstRow(raw)
		}
		if s.variants {
			next.row = s.variantsAsText(row)
		}
		if next.key = next.row; len(s.table.Identity) > 0 {
			s.cells = next.row.Cells(s.cells)
			s.key = change.AppendPicked(s.key[:0], s.cells, s.table.Identity)
			next.key = s.key
		}
		next.bucket = int(xxhash.Sum64(next.key) % bucketCount)
		visit(&next)
	}
}

func firstRow(rows change.Rows) (first change.Row, rest change.Rows) {
	for first = range rows.All() {
		break
	}
	return first, rows[len(first):]
}

// variantsAsText follows the targets that have only text for a value of any type.
func (s *scanner) variantsAsText(row change.Row) change.Row {
	s.cells = row.Cells(s.cells)
	s.row = change.BeginRow(s.row[:0], len(s.cells))
	for at, cell := range s.cells {
		if s.table.Columns[at].Type.Kind != change.Variant || !cell.HasValue() {
			s.row = append(s.row, cell...)
			continue
		}
		extended, start := change.BeginCell(s.row)
		s.row = change.EndCell(change.AppendText(append(extended, change.VariantText), change.Variant, cell.Value()), start)
	}
	return s.row
}

// scanSource reads the parts in parallel. It calls begin for each, and what that returns last once the part has been read.
func (c *comparison) scanSource(ctx context.Context, begin func() (visit func(*scanned), end func(rejects int64))) error {
	parts, err := c.cut.Split(ctx, c.source)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(c.Limits.Connections)
	for _, part := range parts {
		group.Go(func() error {
			projection, screen, err := c.Applier.Target.Projection(c.layout, c.source, false)
			if err != nil {
				return err
			}
			scanner := newScanner(projection.Table)
			visit, end := begin()
			defer func() { end(screen.Rejected) }()
			return c.Limits.WithConnection(ctx, func() error {
				return part.Read(ctx, func(raw change.Rows) error {
					raw, err := projection.Rows(raw)
					if err != nil {
						return err
					}
					rows, err := screen.Pass(raw, 0, false)
					if err != nil {
						return err
					}
					count := 0
					scanner.scan(rows, raw, func(row *scanned) { count++; visit(row) })
					return c.Limits.Pace(ctx, count)
				})
			})
		})
	}
	return group.Wait()
}

func (c *comparison) scanTarget(ctx context.Context, visit func(*scanned)) error {
	scanner := newScanner(c.table)
	return c.layout.ReadCurrent(ctx, c.target, func(rows change.Rows) error {
		scanner.scan(rows, rows, visit)
		return nil
	})
}
