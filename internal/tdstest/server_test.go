package tdstest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	mssql "github.com/microsoft/go-mssqldb"
)

func connect(t *testing.T, handler Handler) *sql.DB {
	t.Parallel()
	db, err := sql.Open("sqlserver", Start(t, handler).URL())
	must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The driver reads each value and copies it back, so it judges both directions.
func TestValuesSurviveTheDriver(t *testing.T) {
	samples := map[string]Value{
		"bit": true, "tinyint": int64(255), "smallint": int64(-2), "int": int64(-3), "bigint": int64(-1 << 63),
		"real": 1.5, "float": 0.1, "money": "-922337203685477.5808", "smallmoney": "-1.5000",
		"decimal(38,2)": "-123456789012345678901234567890123456.78", "numeric(5,0)": "0",
		"date": time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC), "time(3)": time.Date(1, 1, 1, 23, 59, 59, 999e6, time.UTC),
		"datetime": time.Date(1753, 1, 1, 1, 2, 3, 997e6, time.UTC), "smalldatetime": time.Date(2079, 6, 6, 23, 59, 0, 0, time.UTC),
		"datetime2(7)":      time.Date(1, 1, 1, 0, 0, 0, 100, time.UTC),
		"datetimeoffset(6)": time.Date(2024, 2, 29, 23, 0, 0, 1000, time.FixedZone("", -5*3600)),
		"nvarchar(4)":       "é😀", "nvarchar(max)": strings.Repeat("é", 70000), "varchar(max)": "", "char(2)": "ab",
		"binary(2)": []byte{0, 1}, "varbinary(max)": []byte{}, "uniqueidentifier": "00112233-4455-6677-8899-aabbccddeeff",
	}
	var columns []Column
	var names []string
	var row []Value
	for declared, value := range samples {
		columns, names, row = append(columns, Column{declared, declared}), append(names, declared), append(row, value)
	}
	rows := [][]Value{row, make([]Value, len(row))}
	copied := make(chan *Request, 1)
	db := connect(t, func(request *Request, reply *Reply) error {
		switch request.Kind {
		case Bulk:
			copied <- request
		case Statement, Describe:
			return reply.Table(columns, rows...)
		}
		return nil
	})
	tx, err := db.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelSnapshot})
	must(t, err)
	bulk, err := tx.Prepare(mssql.CopyIn("dbo.item", mssql.BulkOptions{}, names...))
	must(t, err)
	result, err := db.Query("SELECT * FROM item")
	must(t, err)
	for result.Next() {
		values, pointers := make([]Value, len(row)), make([]Value, len(row))
		for i := range values {
			pointers[i] = &values[i]
		}
		must(t, result.Scan(pointers...))
		for i, value := range values {
			if digits, ok := value.([]byte); ok && string(digits) == fmt.Sprint(row[i]) {
				values[i] = string(digits)
			} else if ok && names[i] == "uniqueidentifier" && digits[0] != 0x33 {
				t.Errorf("the GUID is %x on the wire", digits)
			}
		}
		_, err = bulk.Exec(values...)
		must(t, err)
	}
	must(t, result.Err())
	_, err = bulk.Exec()
	must(t, errors.Join(err, tx.Commit()))
	got := <-copied
	if got.Table != "[dbo].[item]" || got.Isolation != "SNAPSHOT" || !reflect.DeepEqual(got.Columns, columns) {
		t.Errorf("copied into %s %v under %q", got.Table, got.Columns, got.Isolation)
	}
	if !reflect.DeepEqual(got.Rows, rows) {
		t.Errorf("copied %.40v, want %.40v", got.Rows, rows)
	}
}

func TestCountsErrorsCancelsAndDrops(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	db := connect(t, func(request *Request, reply *Reply) error {
		switch request.SQL {
		case "count them":
			if want := []Value{"a", nil, []byte{1}, int64(7)}; !reflect.DeepEqual(request.Args, want) {
				return fmt.Errorf("the parameters are %v", request.Args)
			}
			reply.Affected(7)
		case "fail now":
			return Error{Number: 1205, Message: "deadlock"}
		case "wait long":
			cancel()
			<-reply.Context().Done()
		case "hang up":
			return errors.Join(reply.Table([]Column{{"n", "int"}}, []Value{1}), ErrDrop)
		}
		return nil
	})
	if _, err := db.ExecContext(ctx, "wait long"); err != nil && !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled statement gave %v", err)
	}
	var refusal mssql.Error
	if _, err := db.Exec("fail now"); !errors.As(err, &refusal) || refusal.Number != 1205 {
		t.Errorf("a refused statement gave %v", err)
	}
	if _, err := db.Exec("hang up"); err == nil {
		t.Error("a dropped connection gave no error")
	}
	result, err := db.Exec("count them", "a", nil, []byte{1}, 7)
	must(t, err)
	if count, _ := result.RowsAffected(); count != 7 {
		t.Errorf("%d rows affected, want 7", count)
	}
}

func TestGrammarTellsTSQLFromOtherSQL(t *testing.T) {
	t.Parallel()
	must(t, SyntaxError("SELECT TOP (5) [a]]b], N'it''s' FROM [dbo].[t] WHERE c > @p1 AND d = 0x00 ORDER BY 1"))
	for _, statement := range []string{
		"SELECT a FROM t ORDER BY a LIMIT 5",
		"CREATE TEMPORARY TABLE s AS SELECT a FROM t",
		"SELECT a FROM t WHERE (a, b) > (1, 2)",
		"SELECT a FROM t WHERE a",
		"SELECT a FROM t WHERE a = 'open",
		"SELECT a, FROM t",
	} {
		if err := SyntaxError(statement); err == nil || !strings.HasPrefix(err.Error(), "syntax error") {
			t.Errorf("%s: got %v", statement, err)
		}
	}
}
