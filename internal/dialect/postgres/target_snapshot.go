package postgres

import (
	"context"
	"slices"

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
	if _, err := conn.Exec(ctx, BeginSnapshot+"; SET enable_seqscan = on; SELECT; SAVEPOINT start"); err != nil {
		Close(conn)
		return nil, Classify(err)
	}
	return targetSnapshot{t, conn}, nil
}

func (s targetSnapshot) Read(ctx context.Context, table *dialect.Table, emit func(change.Rows) error) error {
	// An error in one table must not end the transaction that the others are read in.
	if _, err := s.conn.Exec(ctx, "ROLLBACK TO start"); err != nil {
		return Classify(err)
	}
	types, err := s.conn.PgConn().Prepare(ctx, "", "SELECT "+dialect.Names(s.quoter, table.Columns)+" FROM "+table.Name.SQL(s.quoter), nil)
	if err != nil {
		return Classify(err)
	}
	// Someone may have changed a column's type. Such a column is read as text.
	retyped := make([]bool, len(table.Columns))
	cells := dialect.Join(table.Columns, ", ", func(at int, column dialect.Column) string {
		name := Quote(column.Name)
		switch kind := column.Type.Kind; kind {
		case change.Variant:
			return Literal(string(change.VariantText)) + " || " + name
		case change.Text:
			return CellSQL(name, change.Native) // A cast would trim a char(n).
		case change.JSON, change.Native:
			return CellSQL(name, kind)
		default:
			if retyped[at] = types.Fields[at].DataTypeOID != wireTypeOf(kind).element; retyped[at] {
				return CellSQL(name, change.Native)
			}
			return CellSQL(name, kind)
		}
	})
	if slices.Contains(retyped, true) {
		emit = parsingText(table.Columns, retyped, emit)
	}
	return CopyOut(ctx, s.conn, "SELECT "+cells+" FROM "+table.Name.SQL(s.quoter), emit)
}

func parsingText(columns []dialect.Column, isText []bool, emit func(change.Rows) error) func(change.Rows) error {
	var parsed []byte
	var cells []change.Cell
	return func(rows change.Rows) error {
		parsed = parsed[:0]
		for row := range rows.All() {
			cells, parsed = row.Cells(cells), change.BeginRow(parsed, len(columns))
			for at, cell := range cells {
				if isText[at] && cell.HasValue() {
					parsed = dialect.AppendStored(parsed, columns[at].Type.Kind, cell.Value())
				} else {
					parsed = append(parsed, cell...)
				}
			}
		}
		return emit(parsed)
	}
}

func (s targetSnapshot) Close() { Close(s.conn) }
