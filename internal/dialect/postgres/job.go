package postgres

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"tailrace/change"
	"tailrace/internal/dialect"
)

// jobSettings leave the planner as users know it.
var jobSettings = map[string]string{"synchronous_commit": "on", "maintenance_work_mem": "256MB", "plan_cache_mode": "force_custom_plan"}

type jobDatabase struct {
	*Target
	// typeNames has the SQL of each [typeUse] seen in a result. A lookup asks for the same ones with every row.
	typeNames *sync.Map
}

// NewJobDatabase does not connect.
func NewJobDatabase(url func() (string, error), _ *slog.Logger) dialect.JobDatabase {
	return jobDatabase{&Target{url: url, settings: jobSettings}, new(sync.Map)}
}

func (jobDatabase) JobSyntax() dialect.JobSyntax {
	return dialect.JobSyntax{
		Parameter: parameter, Keeps: keeps, Quotes: `''""`, DollarQuotes: true, Explain: "EXPLAIN ", LookupWindow: 64, GuardsReads: true,
		Undefined:     func(err error) bool { return Code(err) == UndefinedTable || Code(err) == UndefinedColumn },
		TransactionID: "SELECT txid_current_if_assigned()", TransactionStatus: "SELECT txid_status($1)",
		Tables: `SELECT n.nspname, c.relname, (n.nspname = current_schema())::int FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
			WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'`,
	}
}

// keeps goes by the type in a result, which is also that beneath a domain.
func keeps(column dialect.Column) dialect.Keeper {
	t, sizes := column.Type, dialect.Sizes(column.Type.Declared)
	switch {
	case t.Kind == change.Decimal && len(sizes) == 2 && sizes[1] < 0:
		zeros := strings.Repeat("0", -sizes[1])
		return func(value []byte) bool {
			whole, _, _ := strings.Cut(string(change.AppendText(nil, t.Kind, value)), ".")
			return whole == "0" || whole == "NaN" || strings.HasSuffix(whole, zeros)
		}
	case column.SQL == "name":
		return func(value []byte) bool { return len(value) <= new(Target).Traits().MaxName }
	case len(sizes) > 0:
		return dialect.KeepsSeconds(t.Kind, sizes[0])
	case t.Kind == change.Interval:
		return keepsFields(t.Declared[strings.LastIndexByte(t.Declared, ' ')+1:])
	default:
		return nil
	}
}

// keepsFields tests for an interval that has nothing below its last field.
func keepsFields(last string) dialect.Keeper {
	return func(value []byte) bool {
		months, days, micros := change.SplitInterval(value)
		switch last {
		case "year":
			return months%12 == 0 && days == 0 && micros == 0
		case "month":
			return days == 0 && micros == 0
		case "day":
			return micros == 0
		case "hour":
			return micros%time.Hour.Microseconds() == 0
		default:
			return last != "minute" || micros%time.Minute.Microseconds() == 0
		}
	}
}

// parameter gives a value the type that it would have as a literal.
func parameter(n int, value dialect.Value) string {
	kind := value.Kind
	if kind == change.Int64 {
		if number := change.Int(value.Cell.Value()); math.MinInt32 <= number && number <= math.MaxInt32 {
			kind = change.Int32
		}
	}
	if wire, typed := wireTypes[kind]; typed {
		return fmt.Sprintf("($%d::%s)", n, wire.sql)
	}
	return fmt.Sprintf("$%d", n)
}

type jobSession struct {
	*targetSession
	typeNames *sync.Map
	altered   bool
}

func (d jobDatabase) Acquire(ctx context.Context) (dialect.Session, error) {
	session, err := d.Target.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	return &jobSession{targetSession: session.(*targetSession), typeNames: d.typeNames}, nil
}

func (s *jobSession) Release() {
	if s.altered {
		Close(s.conn)
	} else {
		s.targetSession.Release()
	}
}

// Begin waits for the server, since a job's statements bypass the queue.
func (s *jobSession) Begin(ctx context.Context) error {
	_, err := s.Exec(ctx, "BEGIN")
	return err
}

func (s *jobSession) BeginSnapshot(ctx context.Context) error {
	_, err := s.Exec(ctx, BeginSnapshot)
	return err
}

// ExecSeeking implements [dialect.IndexSeeker].
func (s *jobSession) ExecSeeking(ctx context.Context, columns []dialect.Column, rows change.Rows, statement func(string) string) (int64, error) {
	return s.execStaged(ctx, columns, rows, statement, []setting{{"enable_hashjoin", "off"}, {"enable_mergejoin", "off"}, {"enable_seqscan", "off"}})
}

func (s *jobSession) Run(ctx context.Context, statement dialect.Statement, receive dialect.Receiver) (dialect.Outcome, error) {
	if !statement.OnlyReads || statement.OnlyColumns {
		return s.run(ctx, statement, receive, func() error { return nil })
	} else if err := s.Begin(ctx); err != nil {
		return dialect.Outcome{}, err
	}
	return s.run(ctx, statement, receive, sync.OnceValue(func() error {
		_, err := s.Exec(ctx, commitUnlessWritten)
		if Code(err) == hasWritten {
			return dialect.ErrWrites
		}
		return err
	}))
}

// commitUnlessWritten goes by the locks, since READ ONLY would also refuse nextval and a function's temporary tables.
const (
	hasWritten          = "TR001"
	commitUnlessWritten = `DO $$ BEGIN IF txid_current_if_assigned() IS NOT NULL THEN
		IF EXISTS (SELECT FROM pg_locks l JOIN pg_class c ON c.oid = l.relation
			WHERE l.pid = pg_backend_pid() AND l.mode IN ('RowExclusiveLock', 'AccessExclusiveLock')
			AND c.relkind IN ('r', 'p', 'f') AND c.relpersistence <> 't' AND c.relnamespace <> 'pg_catalog'::regnamespace)
		THEN RAISE SQLSTATE '` + hasWritten + `'; END IF;
	END IF; END $$; COMMIT`
)

// run calls conclude as soon as the result has ended, so that no lock waits for the receiver, and again at its own end.
func (s *jobSession) run(ctx context.Context, statement dialect.Statement, receive dialect.Receiver, conclude func() error) (dialect.Outcome, error) {
	s.altered = s.altered || statement.Sets
	values := make([][]byte, len(statement.Values))
	for i, value := range statement.Values {
		if value.Cell.HasValue() {
			values[i] = value.Text()
		}
	}
	var columns []change.Column
	var formats []int16
	if receive != nil {
		description, err := s.conn.PgConn().Prepare(ctx, "", statement.SQL, nil)
		if err != nil {
			return dialect.Outcome{}, Classify(err)
		}
		if columns, formats, err = s.resultColumns(ctx, description.Fields); err != nil {
			return dialect.Outcome{}, err
		} else if statement.OnlyColumns {
			return dialect.Outcome{}, receive(columns, change.Rows{}.Reader())
		}
	}
	result := s.conn.PgConn().ExecParams(ctx, statement.SQL, values, nil, nil, formats)
	if len(columns) > 0 {
		if err := receive(columns, func(emit func(change.Rows) error) error {
			if err := readResult(result, emit); err != nil {
				return err
			}
			return conclude()
		}); err != nil {
			Close(s.conn) // The rest of the result may be large.
			return dialect.Outcome{}, err
		}
	}
	tag, err := result.Close()
	if err != nil {
		return dialect.Outcome{}, Classify(err)
	} else if tag.Select() {
		return dialect.Outcome{}, conclude()
	}
	return dialect.Outcome{Changed: tag.RowsAffected()}, conclude()
}

// resultColumns also says in which format each column is its canonical cell.
func (s *jobSession) resultColumns(ctx context.Context, fields []pgconn.FieldDescription) (columns []change.Column, formats []int16, _ error) {
	for _, field := range fields {
		column, format := change.Column{Name: field.Name, Type: canonicalType(field.DataTypeOID, field.TypeModifier)}, int16(pgx.BinaryFormatCode)
		switch {
		case field.DataTypeOID == pgtype.JSONBOID:
			column.Type.Declared, format = "jsonb", pgx.TextFormatCode
		case column.Type.Kind == change.Native, field.TypeModifier >= 0 && column.Type.Kind != change.Text && column.Type.Scale == 0:
			declared, err := s.typeName(ctx, typeUse{field.DataTypeOID, field.TypeModifier})
			if err != nil {
				return nil, nil, err
			}
			if column.Type.Declared = declared; column.Type.Kind == change.Native {
				format = pgx.TextFormatCode
			}
		}
		columns, formats = append(columns, column), append(formats, format)
	}
	return columns, formats, nil
}

func (s *jobSession) typeName(ctx context.Context, use typeUse) (string, error) {
	if known, found := s.typeNames.Load(use); found {
		return known.(string), nil
	}
	rows, err := s.Query(ctx, fmt.Sprintf("SELECT format_type(%d, %d)", use.OID, use.Modifier))
	if err != nil {
		return "", err
	}
	s.typeNames.Store(use, rows[0][0])
	return rows[0][0], nil
}

func readResult(result *pgconn.ResultReader, emit func(change.Rows) error) error {
	batcher := dialect.Batcher{Size: dialect.ReadChunk, Emit: emit}
	for result.NextRow() {
		batcher.Rows = change.BeginRow(batcher.Rows, len(result.Values()))
		for _, value := range result.Values() {
			if value == nil {
				batcher.Rows = append(batcher.Rows, change.Null...)
			} else {
				batcher.Rows = change.AppendCell(batcher.Rows, value)
			}
		}
		if err := batcher.FlushIfFull(); err != nil {
			return err
		}
	}
	if _, err := result.Close(); err != nil {
		return Classify(err)
	}
	return batcher.Flush()
}
