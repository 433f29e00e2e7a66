package sqlserver

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
)

// NewJobDatabase returns the database at a sqlserver:// URL.
func NewJobDatabase(url func() (string, error), _ *slog.Logger) dialect.JobDatabase {
	return newTarget(url)
}

// unboundName is the error for a column whose qualifier names no table.
const unboundName = 4104

// jobTablesQuery takes no locks, or it would wait for a table that the job's own transaction has made.
const jobTablesQuery = `SELECT s.name, t.name, CASE WHEN s.name = SCHEMA_NAME() THEN 1 ELSE 0 END
FROM sys.tables AS t WITH (NOLOCK) JOIN sys.schemas AS s WITH (NOLOCK) ON s.schema_id = t.schema_id WHERE ` + UserTables

func (*target) JobSyntax() dialect.JobSyntax {
	return dialect.JobSyntax{
		Parameter: jobParameter, Tables: jobTablesQuery, Quotes: `''""[]`, Batches: true,
		Keeps: func(column dialect.Column) func([]byte) bool { return parseStored(column).holds },
		Undefined: func(err error) bool {
			return slices.Contains([]int32{UnknownColumn, UnknownObject, unboundName}, ErrorNumber(err))
		},
	}
}

// jobParameter names the types that go as text. The driver's NULL is text too, which no varbinary takes.
func jobParameter(n int, value dialect.Value) string {
	name := "@p" + strconv.Itoa(n)
	switch value.Kind {
	case "":
		return "NULL"
	case change.Decimal:
		whole, fraction, _ := strings.Cut(strings.TrimLeft(string(value.Text()), "-0"), ".")
		return fmt.Sprintf("CAST(%s AS decimal(%d,%d))", name, max(len(whole)+len(fraction), 1), len(fraction))
	case change.Date, change.Time, change.Timestamp, change.TimestampTZ, change.UUID:
		return "CAST(" + name + " AS " + targetTypes[value.Kind] + ")"
	default:
		return name
	}
}

func jobArguments(values []dialect.Value) ([]any, error) {
	args := make([]any, len(values))
	for i, value := range values {
		switch value.Kind {
		case "":
		case change.Bool:
			args[i] = change.Int(value.Cell.Value()) != 0
		case change.Int16, change.Int32, change.Int64:
			args[i] = change.Int(value.Cell.Value())
		case change.Float32, change.Float64:
			args[i] = change.Float(value.Cell.Value())
		case change.Bytes:
			args[i] = value.Cell.Value()
		case change.TimestampTZ:
			args[i] = string(value.Text()) + ":00"
		default:
			if !utf8.Valid(value.Text()) {
				return nil, fault.Table("value %d of the statement is not valid UTF-8: pass it as bytes", i+1)
			}
			args[i] = string(value.Text())
		}
	}
	return args, nil
}

// Run implements [dialect.JobSession].
func (s *targetSession) Run(ctx context.Context, statement dialect.Statement, receive dialect.Receiver) (outcome dialect.Outcome, err error) {
	s.spoilt, s.scripted = s.spoilt || statement.Sets, true
	args, err := jobArguments(statement.Values)
	if err != nil {
		return outcome, err
	} else if receive != nil {
		return outcome, s.receive(ctx, statement.SQL, args, receive)
	}
	err = s.use(ctx, func() error {
		result, err := s.conn.ExecContext(ctx, statement.SQL, args...)
		if err == nil {
			outcome.Changed, err = result.RowsAffected()
		}
		return Classify(err)
	})
	return outcome, err
}
