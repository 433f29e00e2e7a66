package jobs

import (
	"context"
	"crypto/rand"
	"slices"

	"tailrace/change"
	"tailrace/internal/dialect"
)

// gatherer keeps a table's batches in a temporary table, where each would otherwise cost as much as the table is large.
type gatherer struct {
	*target
	// columns are those of the batches. The temporary table adds each row's number.
	columns []dialect.Column
	// only, if set, writes the batch if there is no other, and all writes the temporary table.
	only func(context.Context, session, change.Rows) error
	all  func(ctx context.Context, s session, table string) error

	first, numbered change.Rows
	name            string
	rows            int64
}

func (g *gatherer) write(ctx context.Context, s session, batch change.Rows) error {
	if g.only != nil && g.first == nil {
		g.first = slices.Clone(batch)
		return nil
	} else if g.only != nil && g.name == "" {
		if err := g.add(ctx, s, g.first); err != nil {
			return err
		}
	}
	return g.add(ctx, s, batch)
}

func (g *gatherer) add(ctx context.Context, s session, batch change.Rows) error {
	statement := func(relation string) string {
		return "INSERT INTO " + s.Temporary(g.name) + " SELECT * FROM " + relation
	}
	if g.name == "" {
		g.name = dialect.OwnName("gathered", rand.Text())
		statement = func(relation string) string { return s.CreateTemporary(g.name, "*", relation) }
	}
	columns := append(slices.Clip(g.columns), dialect.Column{Name: "number", Type: change.Type{Kind: change.Int64}, SQL: "BIGINT"})
	g.numbered = g.numbered[:0]
	for row := range batch.All() {
		g.numbered, g.rows = change.AppendInt(append(change.BeginRow(g.numbered, len(columns)), row.Body()...), change.Int64, g.rows), g.rows+1
	}
	_, err := s.ExecStaged(ctx, columns, g.numbered, statement)
	return err
}

func (g *gatherer) finish(ctx context.Context) error {
	return g.within(ctx, g.db, func(s session) error {
		if g.name == "" && g.first == nil {
			return nil
		} else if g.name == "" {
			return g.only(ctx, s, g.first)
		} else if err := g.all(ctx, s, s.Temporary(g.name)); err != nil {
			return err
		}
		return dialect.ExecAll(ctx, s, s.DropTemporary(g.name))
	})
}
