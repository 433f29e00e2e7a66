//go:build cgo

package duckdb

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"

	api "github.com/duckdb/duckdb-go-bindings"

	"tailrace/change"
	"tailrace/internal/dialect"
)

type jobDatabase struct{ *target }

// NewJobDatabase returns the DuckDB file at a duckdb: address, which is made if it is missing.
func NewJobDatabase(url func() (string, error), logger *slog.Logger) dialect.JobDatabase {
	return jobDatabase{&target{url: url, logger: logger}}
}

func (jobDatabase) JobSyntax() dialect.JobSyntax {
	return dialect.JobSyntax{
		Parameter: parameter, Keeps: keeps, Quotes: `''""`, DollarQuotes: true, HidesNewTables: true, Explain: "EXPLAIN ",
		Scans: true, LookupWindow: 4096, GuardsReads: true,
		Undefined: func(err error) bool { return undefined.MatchString(err.Error()) },
		Tables:    "SELECT schema_name, table_name, (schema_name = '" + defaultSchema + "')::INTEGER FROM duckdb_tables() WHERE database_name = '" + catalog + "'",
	}
}

var undefined = regexp.MustCompile(`Table with name .* does not exist|Referenced (update )?(column|table) .* not found|does not have a column`)

func parameter(n int, value dialect.Value) string {
	switch value.Kind {
	case change.Decimal:
		t := dialect.LeastQueryDecimal
		dialect.WidenDecimal(&t, value.Cell.Value())
		return fmt.Sprintf("($%d::DECIMAL(%d,%d))", n, t.Precision, t.Scale)
	case change.Date, change.Timestamp, change.TimestampTZ:
		return fmt.Sprintf("($%d::%s)", n, nativeTypes[value.Kind].sql)
	default:
		return fmt.Sprintf("$%d", n)
	}
}

func bind(statement api.PreparedStatement, at api.IdxT, value dialect.Value) api.State {
	switch content := value.Cell.Value(); value.Kind {
	case "":
		return api.BindNull(statement, at)
	case change.Bool:
		return api.BindBoolean(statement, at, content[0] != 0)
	case change.Int16, change.Int32, change.Int64:
		if n := change.Int(content); n == int64(int32(n)) {
			return api.BindInt32(statement, at, int32(n))
		}
		return api.BindInt64(statement, at, change.Int(content))
	case change.Float32, change.Float64:
		return api.BindDouble(statement, at, change.Float(content))
	case change.Bytes:
		return api.BindBlob(statement, at, content)
	default:
		text := value.Text()
		return api.BindVarcharLength(statement, at, string(text), api.IdxT(len(text)))
	}
}

type jobSession struct{ *session }

func (d jobDatabase) Acquire(ctx context.Context) (dialect.Session, error) {
	acquired, err := d.target.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	return jobSession{acquired.(*session)}, nil
}

func (s jobSession) BeginSnapshot(ctx context.Context) error { return s.Begin(ctx) }

// writable gives columns the types that an appender can fill.
func (s jobSession) writable(ctx context.Context, columns []dialect.Column) []dialect.Column {
	columns = slices.Clone(columns)
	for i := range columns {
		if columns[i].SQL != "VARCHAR" {
			columns[i].SQL, _ = s.Declare(ctx, columns[i].Type, false)
		}
	}
	return columns
}

func (s jobSession) ExecStaged(ctx context.Context, columns []dialect.Column, rows change.Rows, statement func(string) string) (int64, error) {
	return s.session.ExecStaged(ctx, s.writable(ctx, columns), rows, statement)
}

// Append goes through a cast if the table has a type that Declare would not have given.
func (s jobSession) Append(ctx context.Context, table *dialect.Table, rows change.RowReader) error {
	if slices.Equal(s.writable(ctx, table.Columns), table.Columns) {
		return s.session.Append(ctx, table, rows)
	}
	return rows(func(chunk change.Rows) error {
		_, err := s.ExecStaged(ctx, dialect.StageColumns(table.Columns), chunk, func(relation string) string {
			return "INSERT INTO " + table.Name.SQL(s) + " (" + dialect.Names(s, table.Columns) + ") FROM " + relation
		})
		return err
	})
}

// Describe finds the key that a user's table may have.
func (s jobSession) Describe(ctx context.Context, name dialect.Name) (*dialect.Table, error) {
	table, err := s.session.Describe(ctx, name)
	if table == nil {
		return nil, err
	}
	key, err := s.Query(ctx, "SELECT name FROM pragma_table_info("+quoteText(name.SQL(s))+") WHERE pk")
	if len(key) > 1 { // Only this tells their order, and it goes through every table.
		key, err = s.Query(ctx, "SELECT unnest(constraint_column_names) FROM duckdb_constraints() WHERE constraint_type = 'PRIMARY KEY' AND "+isTable(name))
	}
	for _, row := range key {
		table.Key = append(table.Key, dialect.Position(table.Columns, row[0]))
	}
	return table, err
}

func (s jobSession) Run(ctx context.Context, statement dialect.Statement, receive dialect.Receiver) (outcome dialect.Outcome, err error) {
	err = s.use(func() error {
		defer s.conn.watch(ctx)()
		outcome, err = s.conn.runPrepared(ctx, statement, receive)
		return err
	})
	return outcome, err
}

var writingStatements = []api.StatementType{api.StatementTypeInsert, api.StatementTypeUpdate, api.StatementTypeDelete, api.StatementTypeMergeInto}

func (c *conn) runPrepared(ctx context.Context, statement dialect.Statement, receive dialect.Receiver) (outcome dialect.Outcome, _ error) {
	var prepared api.PreparedStatement
	defer api.DestroyPrepare(&prepared)
	state := api.Prepare(c.handle, statement.SQL, &prepared)
	for i := 0; i < len(statement.Values) && state == api.StateSuccess; i++ {
		state = bind(prepared, api.IdxT(i+1), statement.Values[i])
	}
	if state != api.StateSuccess {
		return outcome, classify(api.ErrorTypeBinder, api.PrepareError(prepared))
	} else if statement.OnlyReads && slices.Contains(writingStatements, api.PreparedStatementType(prepared)) {
		return outcome, dialect.ErrWrites
	}
	isQuery, execute := api.PreparedStatementType(prepared) == api.StatementTypeSelect, api.ExecutePrepared
	if isQuery && receive != nil {
		execute = api.ExecutePreparedStreaming
	}
	var result api.Result
	defer api.DestroyResult(&result)
	if execute(prepared, &result) != api.StateSuccess {
		return outcome, jobError(ctx, &result)
	}
	if receive == nil || api.ResultReturnType(result) != api.ResultTypeQueryResult {
		return dialect.Outcome{Changed: int64(api.RowsChanged(&result))}, nil
	}
	columns, layouts, casts := resultColumns(&result)
	if casts == "" {
		return outcome, receive(columns, func(emit func(change.Rows) error) error { return readResult(ctx, &result, layouts, emit) })
	} else if !isQuery {
		return outcome, errors.New("the statement returns a type that cannot be read: cast it to BIGINT or VARCHAR")
	}
	statement.SQL = "SELECT " + casts + " FROM (" + statement.SQL + "\n)"
	return c.runPrepared(ctx, statement, receive)
}

// jobError leaves out the remedies that are meant for the tables of a subscriber.
func jobError(ctx context.Context, result *api.Result) error {
	message := api.ResultError(result)
	switch api.ResultErrorType(result) {
	case api.ErrorTypeConstraint, api.ErrorTypeConversion, api.ErrorTypeOutOfRange, api.ErrorTypeInvalidInput, api.ErrorTypeDecimal:
		if at := strings.IndexAny(message, "'\"(\n0123456789"); at >= 0 {
			message = message[:at] + "…" // A value may follow.
		}
		return errors.New(message)
	default:
		return resultError(ctx, result)
	}
}

// widerTypes hold the values of the types that no kind matches. All others are read as text.
var widerTypes = map[api.Type]string{
	api.TypeTinyInt: "SMALLINT", api.TypeUTinyInt: "SMALLINT", api.TypeUSmallInt: "INTEGER", api.TypeUInteger: "BIGINT",
	api.TypeUBigInt: "DECIMAL(20,0)", api.TypeTimestampS: "TIMESTAMP", api.TypeTimestampMS: "TIMESTAMP",
}

// resultColumns returns a select list as casts if the result cannot be read as it is.
func resultColumns(result *api.Result) (columns []change.Column, layouts []layout, casts string) {
	var selected []string
	readable := true
	for i := range api.ColumnCount(result) {
		logical := api.ColumnLogicalType(result, i)
		column := change.Column{Name: api.ColumnName(result, i), Type: typeOf(logical)}
		l, cast := layoutOf(column.Type, logical), ""
		if id := api.GetTypeId(logical); id == api.TypeHugeInt {
			l.form, l.width = formDecimal, 16
		} else if l.form == formForeign {
			if readable, cast = false, "::VARCHAR"; widerTypes[id] != "" {
				cast = "::" + widerTypes[id]
			}
		}
		api.DestroyLogicalType(&logical)
		columns, layouts = append(columns, column), append(layouts, l)
		selected = append(selected, fmt.Sprintf("#%d%s AS %s", i+1, cast, dialect.Standard{}.Quote(column.Name)))
	}
	if readable {
		return columns, layouts, ""
	}
	return nil, nil, strings.Join(selected, ", ")
}

func typeOf(logical api.LogicalType) change.Type {
	switch id := api.GetTypeId(logical); {
	case id == api.TypeDecimal:
		return change.Type{Kind: change.Decimal, Precision: int(api.DecimalWidth(logical)), Scale: int(api.DecimalScale(logical))}
	case id == api.TypeHugeInt:
		return change.Type{Kind: change.Decimal, Precision: maxPrecision}
	case id == api.TypeVarchar && api.LogicalTypeGetAlias(logical) == "JSON":
		return change.Type{Kind: change.JSON}
	case id != api.TypeVarchar:
		for kind, native := range nativeTypes {
			if native.id == id {
				return change.Type{Kind: kind}
			}
		}
	}
	return change.Type{Kind: change.Text}
}

func readResult(ctx context.Context, result *api.Result, layouts []layout, emit func(change.Rows) error) error {
	batcher := dialect.Batcher{Size: dialect.ReadChunk, Emit: emit}
	err := eachChunk(ctx, result, func(vectors []vector, rows int) error {
		for at := range rows {
			batcher.Rows = change.BeginRow(batcher.Rows, len(vectors))
			for i := range vectors {
				batcher.Rows = vectors[i].appendCell(batcher.Rows, &layouts[i], at)
			}
			if err := batcher.FlushIfFull(); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return batcher.Flush()
}
