package mysql

import (
	"bytes"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/dialect/mysql/schema"
)

// NewJobDatabase returns the database at a mysql:// URL.
func NewJobDatabase(url func() (string, error), logger *slog.Logger) dialect.JobDatabase {
	return jobDatabase{&target{url: url, logger: logger}}
}

type jobDatabase struct{ *target }

type jobSession struct{ *targetSession }

func (d jobDatabase) Acquire(ctx context.Context) (dialect.Session, error) {
	session, err := d.target.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	return jobSession{session.(*targetSession)}, nil
}

// Begin keeps no snapshot, which could not read the tables that other sessions create for the transaction.
func (s jobSession) Begin(ctx context.Context) error {
	if _, err := s.Exec(ctx, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"); err != nil {
		return err
	}
	return s.targetSession.Begin(ctx)
}

func (s jobSession) BeginSnapshot(ctx context.Context) error {
	if err := s.targetSession.Begin(ctx); err != nil {
		return err
	}
	return dialect.ExecAll(ctx, s, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
}

// Describe names every collation, so that staged rows compare with the table's through its indexes.
func (s jobSession) Describe(ctx context.Context, name dialect.Name) (*dialect.Table, error) {
	if s.began {
		// The transaction would lock even a missing table's name, and keep other sessions from creating it.
		other, err := jobDatabase{s.target}.Acquire(ctx)
		if err != nil {
			return nil, err
		}
		defer other.Release()
		return other.Describe(ctx, name)
	}
	table, err := s.targetSession.Describe(ctx, name)
	if table == nil {
		return nil, err
	}
	rows, err := s.Query(ctx, "SHOW FULL COLUMNS FROM "+name.SQL(s))
	for i, row := range rows[:min(len(rows), len(table.Columns))] {
		if collation := row[2]; strings.Contains(collation, "_") && !strings.HasSuffix(collation, "_bin") {
			table.Columns[i].SQL += " COLLATE " + collation
		}
	}
	return table, err
}

func (jobDatabase) JobSyntax() dialect.JobSyntax {
	return dialect.JobSyntax{
		Parameter: parameter, Keeps: keeps, Quotes: "''\"\"``", BackslashEscapes: true, HashComments: true, InsertIDs: true, Explain: "EXPLAIN ",
		UnordersSubqueries: true, LookupWindow: 64, GuardsReads: true,
		Undefined: func(err error) bool {
			return ErrorNumber(err) == wire.ER_BAD_FIELD_ERROR || ErrorNumber(err) == wire.ER_NO_SUCH_TABLE
		},
		Tables: "SELECT '', table_name, 1 FROM information_schema.tables WHERE table_schema = database() AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')",
	}
}

func keeps(column dialect.Column) dialect.Keeper {
	kind, sizes := column.Type.Kind, dialect.Sizes(column.SQL)
	if (kind == change.Float32 || kind == change.Float64) && len(sizes) == 2 {
		return func(value []byte) bool {
			var buffer [32]byte
			_, decimals, _ := bytes.Cut(strconv.AppendFloat(buffer[:0], change.Float(value), 'f', -1, 8*kind.Width()), []byte("."))
			return len(decimals) <= sizes[1]
		}
	}
	switch parseSQLType(column.SQL).base {
	case "bit":
		return func(value []byte) bool {
			var buffer [24]byte
			_, err := strconv.ParseUint(string(change.AppendText(buffer[:0], kind, value)), 10, append(sizes, 1)[0])
			return err == nil
		}
	case "year": // The server adds a century to a small number.
		return func(value []byte) bool { return change.Int(value) == 0 || change.Int(value) > 1900 }
	}
	return dialect.KeepsSeconds(kind, append(sizes, 0)[0])
}

func parameter(_ int, value dialect.Value) string {
	if value.Kind == change.Decimal { // As a string it would be reckoned with as a float.
		return fmt.Sprintf("CAST(? AS decimal(65,%d))", min(change.SplitDecimal(value.Cell.Value()).Scale, 30))
	}
	return "?"
}

func arguments(values []dialect.Value) []driver.NamedValue {
	named := make([]driver.NamedValue, len(values))
	for i, value := range values {
		named[i].Ordinal = i + 1
		switch content := value.Cell.Value(); value.Kind {
		case "":
		case change.Bool, change.Int16, change.Int32, change.Int64:
			named[i].Value = change.Int(content)
		case change.Float32, change.Float64:
			named[i].Value = change.Float(content)
		case change.Bytes:
			named[i].Value = content
		default:
			named[i].Value = string(appendTargetText(nil, value.Kind, content))
		}
	}
	return named
}

func (s jobSession) Run(ctx context.Context, statement dialect.Statement, receive dialect.Receiver) (outcome dialect.Outcome, err error) {
	s.spoilt = s.spoilt || statement.Sets
	isQuery := strings.EqualFold(statement.SQL[:min(len(statement.SQL), len("SELECT"))], "SELECT")
	err = s.use(ctx, func() error {
		// A user's SQL means what it does in any other client.
		swapsMode := !isQuery || strings.Contains(statement.SQL, `\`)
		if swapsMode {
			if _, err := s.conn.exec(ctx, "SET @tailrace_mode = @@sql_mode, sql_mode = @@global.sql_mode"); err != nil {
				return err
			}
		}
		run := s.conn.run
		if statement.OnlyReads {
			run = s.conn.runReadOnly
		} else if statement.MayCommit {
			run = s.conn.runWatched
		}
		if outcome, err = run(ctx, statement, isQuery, receive); err == nil && swapsMode {
			_, err = s.conn.exec(ctx, "SET sql_mode = @tailrace_mode")
		}
		return err
	})
	return outcome, err
}

// runReadOnly sets the session's mode, since a procedure can begin transactions of its own. After an error the session is not lent again.
func (c *targetConn) runReadOnly(ctx context.Context, statement dialect.Statement, isQuery bool, receive dialect.Receiver) (dialect.Outcome, error) {
	const readOnlyTransaction = 1792
	if _, err := c.exec(ctx, "SET SESSION TRANSACTION READ ONLY"); err != nil {
		return dialect.Outcome{}, err
	}
	outcome, err := c.run(ctx, statement, isQuery, receive)
	if ErrorNumber(err) == readOnlyTransaction {
		return outcome, fmt.Errorf("%w (row locks, sequences and temporary tables count)", dialect.ErrWrites)
	} else if err == nil && !isQuery {
		_, err = c.exec(ctx, "ROLLBACK") // A procedure may have left one open.
	}
	if err == nil {
		_, err = c.exec(ctx, "SET SESSION TRANSACTION READ WRITE")
	}
	return outcome, err
}

// runWatched leaves a savepoint, which ends with its transaction.
func (c *targetConn) runWatched(ctx context.Context, statement dialect.Statement, isQuery bool, receive dialect.Receiver) (dialect.Outcome, error) {
	if _, err := c.exec(ctx, "SAVEPOINT _tailrace_call"); err != nil {
		return dialect.Outcome{}, err
	}
	outcome, err := c.run(ctx, statement, isQuery, receive)
	_, lost := c.exec(ctx, "RELEASE SAVEPOINT _tailrace_call")
	if outcome.SameTransaction = lost == nil; err == nil && ErrorNumber(lost) != wire.ER_SP_DOES_NOT_EXIST {
		err = lost
	}
	return outcome, err
}

// run prepares a query even if it has no values, since only then are floats sent exactly.
func (c *targetConn) run(ctx context.Context, statement dialect.Statement, isQuery bool, receive dialect.Receiver) (outcome dialect.Outcome, _ error) {
	exec := func() (driver.Result, error) { return c.link.ExecContext(ctx, statement.SQL, nil) }
	query := func() (driver.Rows, error) { return c.link.QueryContext(ctx, statement.SQL, nil) }
	if values := arguments(statement.Values); isQuery || len(values) > 0 {
		prepared, err := c.link.(driver.ConnPrepareContext).PrepareContext(ctx, statement.SQL)
		if err != nil {
			return outcome, c.classify(err)
		}
		defer prepared.Close()
		exec = func() (driver.Result, error) { return prepared.(driver.StmtExecContext).ExecContext(ctx, values) }
		query = func() (driver.Rows, error) { return prepared.(driver.StmtQueryContext).QueryContext(ctx, values) }
	}
	if receive == nil {
		result, err := exec()
		if err != nil {
			return outcome, c.classify(err)
		}
		outcome.LastInsertID, _ = result.LastInsertId()
		outcome.Changed, err = result.RowsAffected()
		return outcome, err
	}
	rows, err := query()
	if err != nil {
		return outcome, c.classify(err)
	}
	if columns := resultColumns(rows); len(columns) > 0 {
		if err := receive(columns, func(emit func(change.Rows) error) error { return readResult(rows, columns, emit) }); err != nil {
			c.close() // The rest of the result may be large.
			return outcome, err
		}
	}
	return outcome, c.classify(rows.Close())
}

func resultColumns(rows driver.Rows) (columns []change.Column) {
	for i, name := range rows.Columns() {
		base := strings.ToLower(rows.(driver.RowsColumnTypeDatabaseTypeName).ColumnTypeDatabaseTypeName(i))
		column := schema.Column{Size: 64}
		column.Base, column.Unsigned = strings.CutPrefix(base, "unsigned ")
		t := change.Type{Kind: column.Kind(), Engine: Engine}
		if t.Kind == change.Decimal {
			t.Precision = 20
		}
		if precision, scale, _ := rows.(driver.RowsColumnTypePrecisionScale).ColumnTypePrecisionScale(i); column.Base == "decimal" {
			// The driver takes one place for a sign, which an unsigned decimal lacks.
			t.Precision, t.Scale = min(int(precision)+1, 65), int(scale)
		} else if column.Base == "bit" {
			t.Declared = "bit(64)"
		}
		columns = append(columns, change.Column{Name: name, Type: t})
	}
	return columns
}

func readResult(rows driver.Rows, columns []change.Column, emit func(change.Rows) error) error {
	batcher := dialect.Batcher{Size: dialect.ReadChunk, Emit: emit}
	for fields := make([]driver.Value, len(columns)); ; {
		err := rows.Next(fields)
		if errors.Is(err, io.EOF) {
			return batcher.Flush()
		} else if err != nil {
			return Classify(err)
		}
		batcher.Rows = change.BeginRow(batcher.Rows, len(fields))
		for i, field := range fields {
			if batcher.Rows, err = appendResultField(batcher.Rows, &columns[i].Type, field); err != nil {
				return fmt.Errorf("column %s: %w", columns[i].Name, err)
			}
		}
		if err := batcher.FlushIfFull(); err != nil {
			return err
		}
	}
}

func appendResultField(dst []byte, t *change.Type, field driver.Value) ([]byte, error) {
	switch value := field.(type) {
	case nil:
		return append(dst, change.Null...), nil
	case float32:
		return change.AppendFloat(dst, t.Kind, float64(value)), nil
	case float64:
		return change.AppendFloat(dst, t.Kind, value), nil
	case int64:
		if t.Kind != change.Decimal {
			return change.AppendInt(dst, t.Kind, value), nil
		}
	case []byte:
		if t.Kind == change.Bytes {
			return change.AppendCell(dst, value), nil
		} else if t.Declared != "" {
			var bits uint64
			for _, b := range value {
				bits = bits<<8 | uint64(b)
			}
			value = strconv.AppendUint(nil, bits, 10)
		}
		return change.AppendParsed(dst, t.Kind, value)
	}
	return change.AppendParsed(dst, t.Kind, fmt.Append(nil, field))
}
