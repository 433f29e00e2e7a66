package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"tailrace/change"
	"tailrace/internal/dialect"
)

type targetSnapshot struct {
	quoter dialect.Quoter
	conn   *pgx.Conn
}

// Snapshot implements [dialect.Database].
func (t *Target) Snapshot(ctx context.Context) (dialect.Snapshot, error) {
	conn, err := t.connect(ctx)
	if err != nil {
		return nil, err
	}
	// The first query, not BEGIN, fixes what the transaction sees.
	if _, err := conn.Exec(ctx, BeginSnapshot+"; SET enable_seqscan = on; SELECT"); err != nil {
		Close(conn)
		return nil, Classify(err)
	}
	return targetSnapshot{t, conn}, nil
}

func (s targetSnapshot) Read(ctx context.Context, table *dialect.Table, emit func(change.Rows) error) error {
	cells := dialect.Join(table.Columns, ", ", func(_ int, column dialect.Column) string {
		name := Quote(column.Name)
		switch kind := column.Type.Kind; kind {
		case change.Variant:
			return Literal(string(change.VariantText)) + " || " + name
		case change.Text:
			return CellSQL(name, change.Native) // A cast would trim a char(n).
		case change.JSON, change.Native:
			return CellSQL(name, kind)
		default:
			// Someone may have changed the column's type.
			return CellSQL(name+"::"+wireTypeOf(kind).sql, kind)
		}
	})
	return CopyOut(ctx, s.conn, "SELECT "+cells+" FROM "+table.Name.SQL(s.quoter), emit)
}

func (s targetSnapshot) Close() { Close(s.conn) }
