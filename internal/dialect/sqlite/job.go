package sqlite

import (
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"regexp"
	"strconv"

	"golang.org/x/sync/semaphore"
	"modernc.org/libc"
	codes "modernc.org/sqlite/lib"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/spelling"
	"tailrace/internal/spool"
)

// resultMemory is how much of a result is kept in memory.
const resultMemory = 16 << 20

// NewJobDatabase returns the SQLite file at a sqlite: address, which is made if it is missing.
func NewJobDatabase(url func() (string, error), logger *slog.Logger) dialect.JobDatabase {
	return &target{url: url, logger: logger, turn: semaphore.NewWeighted(1)}
}

func (*target) JobSyntax() dialect.JobSyntax {
	return dialect.JobSyntax{
		Parameter: func(int, dialect.Value) string { return "?" }, Keeps: keeps, Quotes: "''\"\"``[]", Untyped: true, OneSession: true, InsertIDs: true, Explain: "EXPLAIN ",
		InKeyOrder: inKeyOrder, GuardsReads: true,
		Undefined: func(err error) bool { return undefined.MatchString(err.Error()) },
		Tables:    `SELECT '', name, 1 FROM pragma_table_list WHERE schema = 'main' AND type = 'table' AND name NOT LIKE 'sqlite\_%' ESCAPE '\'`,
	}
}

// inKeyOrder sorts, which the + makes sure of: by way of the source's index, the rows would be read at random.
func inKeyOrder(key []dialect.Column) string {
	if len(key) == 0 || len(key) == 1 && affinity(key[0].SQL) == "INTEGER" {
		return ""
	}
	return " ORDER BY " + dialect.Join(key, ", ", func(_ int, c dialect.Column) string { return "+" + Quote(c.Name) })
}

var undefined = regexp.MustCompile(`no such (table|column)|has no column named`)

// keeps refuses the numbers that a column's affinity would round to a float.
func keeps(column dialect.Column) dialect.Keeper {
	converts := affinity(declare(column.SQL).Declared)
	if converts == "TEXT" || converts == "BLOB" || column.Type.Kind.Width() > 0 && (converts != "REAL" || column.Type.Kind != change.Int64) {
		return nil
	}
	return func(value []byte) bool {
		var buffer [40]byte
		kind := column.Type.Kind
		if kind == change.Variant {
			kind, value = change.Unwrap(value)
		}
		text := bytes.TrimSpace(change.AppendText(buffer[:0], kind, value))
		if !spelling.Rounds(text, 64) {
			return true
		}
		_, notInteger := strconv.ParseInt(string(text), 10, 64)
		return notInteger == nil && converts != "REAL"
	}
}

// BeginSnapshot takes no lock for writing.
func (s *targetSession) BeginSnapshot(ctx context.Context) error {
	if err := s.takeTurn(ctx); err != nil {
		return err
	}
	s.began = true
	_, err := s.Exec(ctx, "BEGIN DEFERRED")
	return err
}

// Run reads the whole result before it passes any on, since only the values tell a column's type.
func (s *targetSession) Run(ctx context.Context, statement dialect.Statement, receive dialect.Receiver) (outcome dialect.Outcome, err error) {
	result := spooledResult{rows: spool.New(spool.NewBudget(resultMemory))}
	defer result.rows.Close()
	err = s.use(ctx, func() error {
		c := s.writer
		// Users expect views and triggers to follow a renamed table.
		if !isQuery(statement.SQL) {
			if err := c.execAll(ctx, "PRAGMA legacy_alter_table = OFF"); err != nil {
				return err
			}
			defer c.execAll(context.Background(), "PRAGMA legacy_alter_table = ON") //nolint:errcheck // It only sets a flag.
		}
		before := codes.Xsqlite3_total_changes64(c.tls, c.db)
		err := result.read(ctx, c, statement)
		if codes.Xsqlite3_total_changes64(c.tls, c.db) != before {
			outcome = dialect.Outcome{Changed: codes.Xsqlite3_changes64(c.tls, c.db), LastInsertID: codes.Xsqlite3_last_insert_rowid(c.tls, c.db)}
		}
		return err
	})
	if err != nil || receive == nil || len(result.columns) == 0 {
		return outcome, err
	}
	return outcome, receive(result.columns, result.narrowed)
}

func isQuery(sql string) bool { return mentions(sql[:min(len(sql), len("SELECT"))], "SELECT") }

// parameters binds a decimal as a number where that is exact, so that it compares as one.
func parameters(values []dialect.Value) *storedValues {
	stored := new(storedValues)
	for _, value := range values {
		if value.Kind == change.Decimal {
			const exactDigits = 15
			if f, err := strconv.ParseFloat(string(value.Text()), 64); err == nil && len(value.Text()) <= exactDigits {
				value = dialect.Value{Kind: change.Float64, Cell: change.AppendFloat(nil, change.Float64, f)}
			}
		}
		stored.add(value.Kind, value.Cell)
	}
	return stored
}

// spooledResult holds every value as a Variant.
type spooledResult struct {
	columns []change.Column
	rows    *spool.Spool
}

func (r *spooledResult) read(ctx context.Context, c *rawConn, statement dialect.Statement) error {
	if statement.OnlyReads {
		if err := c.refuseWrites(ctx, statement.SQL); err != nil {
			return err
		}
	}
	var found []classes
	batcher := dialect.Batcher{Size: dialect.ReadChunk, Emit: r.rows.Append}
	err := c.run(ctx, statement.SQL, parameters(statement.Values), func(row uintptr) error {
		if found == nil {
			found = make([]classes, codes.Xsqlite3_column_count(c.tls, row))
		}
		batcher.Rows = change.BeginRow(batcher.Rows, len(found))
		for i := range found {
			start := len(batcher.Rows)
			batcher.Rows = c.appendColumn(batcher.Rows, change.Variant, row, int32(i))
			found[i] |= classOfCell(batcher.Rows[start:])
		}
		return batcher.FlushIfFull()
	})
	if err != nil {
		return err
	}
	prepared := c.statements[statement.SQL]
	for i := range codes.Xsqlite3_column_count(c.tls, prepared) {
		found = append(found, 0) // The result may have had no rows.
		t := declare(libc.GoString(codes.Xsqlite3_column_decltype(c.tls, prepared, i)))
		if t.Declared == "" && found[i] == reals|smallIntegers {
			t.Declared = "NUMERIC"
		}
		t.Kind = chooseKind(t, found[i])
		r.columns = append(r.columns, change.Column{Name: libc.GoString(codes.Xsqlite3_column_name(c.tls, prepared, i)), Type: t})
	}
	return batcher.Flush()
}

// refuseWrites lets a pragma pass, as SQLite counts some that only report among the writes.
func (c *rawConn) refuseWrites(ctx context.Context, sql string) error {
	prepared, err := c.prepare(sql)
	for ; IsBusy(err) && ctx.Err() == nil; prepared, err = c.prepare(sql) {
		c.onBusy()
	}
	if err == nil && codes.Xsqlite3_stmt_readonly(c.tls, prepared) == 0 && !mentions(sql[:min(len(sql), len("PRAGMA"))], "PRAGMA") {
		return dialect.ErrWrites
	}
	return cmp.Or(ctx.Err(), err)
}

func classOfCell(cell change.Cell) classes {
	if !cell.HasValue() {
		return 0
	}
	switch kind, value := change.Unwrap(cell.Value()); kind {
	case change.Int64:
		if n := change.Int(value); n < -largestExactFloat || n > largestExactFloat {
			return largeIntegers
		}
		return smallIntegers
	case change.Float64:
		return reals
	case change.Text:
		return texts
	default:
		return blobs
	}
}

// narrowed passes on the rows with the cells of their columns' kinds.
func (r *spooledResult) narrowed(emit func(change.Rows) error) error {
	var cells []change.Cell
	var out []byte
	return r.rows.Read(func(rows change.Rows) error {
		out = out[:0]
		for row := range rows.All() {
			cells, out = row.Cells(cells), change.BeginRow(out, len(r.columns))
			for i, cell := range cells {
				wanted := r.columns[i].Type.Kind
				if !cell.HasValue() || wanted == change.Variant {
					out = append(out, cell...)
				} else if kind, value := change.Unwrap(cell.Value()); kind == wanted {
					out = change.AppendCell(out, value)
				} else {
					out = change.AppendFloat(out, wanted, float64(change.Int(value)))
				}
			}
		}
		return emit(out)
	})
}
