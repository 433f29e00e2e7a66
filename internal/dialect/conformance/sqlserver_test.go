package conformance

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/dialect/sqlserver"
	"tailrace/internal/fault"
	"tailrace/internal/tdstest"
)

func TestSQLServerModelGetsEveryKindAsItWentIn(t *testing.T) {
	t.Parallel()
	m, f := newModel(t)
	table, values := f.everyKind(rand.New(rand.NewPCG(1, 1)))
	rows := rotatedRows(values, 100, 0)
	for name, path := range map[string]string{"every ] kind": "BULK " + modelStage, "_tailrace_load_1": "BULK [_tailrace_load_1]"} {
		table.Name.Table = name
		f.load(table, rows)
		f.expect(table, rows)
		m.expectSent(t, path, "SET TRANSACTION ISOLATION LEVEL SNAPSHOT; BEGIN TRANSACTION\nSELECT TOP (1) 1 FROM [_tailrace].[_tailrace_subscribers]\n")
	}
}

func TestSQLServerModelIsSentExactValuesOrNone(t *testing.T) {
	t.Parallel()
	m, f := newModel(t)
	// A case is a column, the kind of its cells, a cell, and what is on the wire or else nothing.
	for _, c := range [][4]string{
		{"uniqueidentifier", "uuid", "00112233-4455-6677-8899-aabbccddeeff", "00112233-4455-6677-8899-aabbccddeeff"},
		{"tinyint", "int16", "255", "255"}, {"tinyint", "int16", "300"}, {"tinyint", "int16", "-1"},
		{"varchar(2) COLLATE Latin1_General_CI_AS", "text", "é€", "é€"}, {"nvarchar(2)", "text", "a😀"}, {"nvarchar(2)", "text", "ab "},
		{"nvarchar(2)", "text", "\xff"}, {"nvarchar(2)", "text", "\xed\xa0\xbd\xed\xb8\x80", "😀"}, {"xml", "native", "<é/>", "<é/>"},
		{"binary(2)", "bytes", `\x0100`, "[1 0]"}, {"binary(2)", "bytes", `\x01`},
		{"money", "decimal", "-922337203685477.5808", "-922337203685477.5808"}, {"smallmoney", "decimal", "0.00001"},
		{"decimal(3,1)", "decimal", "10.500", "10.5"}, {"decimal(3,1)", "decimal", "100"}, {"decimal(3,1)", "decimal", "NaN"},
		{"float", "float64", "5e-324"}, {"real", "float32", "Infinity"},
		{"int", "text", "7"}, {"date", "date", "0001-12-31 BC"}, {"date", "date", "10000-01-01"}, {"time(6)", "time", "24:00:00"},
		{"datetime", "timestamp", "9999-12-31 23:59:59.997", "9999-12-31 23:59:59.997 +0000 UTC"},
		{"datetime", "timestamp", "1752-12-31 00:00:00"}, {"datetime", "timestamp", "2000-01-01 00:00:00.001"},
		{"smalldatetime", "timestamp", "2079-06-06 23:59:00", "2079-06-06 23:59:00 +0000 UTC"}, {"smalldatetime", "timestamp", "2079-06-07 00:00:00"},
		{"datetime2(0)", "timestamp", "2000-01-01 00:00:00.5"},
		{"datetime2(7)", "native", "0001-01-01 00:00:00.0000001", "0001-01-01 00:00:00.0000001 +0000 UTC"},
		{"datetime2(7)", "native", "2000-01-01 00:00:00+01"},
		{"datetimeoffset(2)", "native", "2024-02-29 23:30:00.25-05:30", "2024-02-29 23:30:00.25 -0530 -0530"},
		{"datetimeoffset(6)", "timestamptz", "2024-02-29 23:30:00+00", "2024-02-29 23:30:00 +0000 +0000"},
		{"time(1)", "time", "23:59:59.9", "0001-01-01 23:59:59.9 +0000 UTC"},
		{"time(3)", "time", "23:59:59.999", "0001-01-01 23:59:59.999 +0000 UTC"},
		{"time(4)", "time", "23:59:59.9999", "0001-01-01 23:59:59.9999 +0000 UTC"},
		{"time(5)", "time", "23:59:59.99999", "0001-01-01 23:59:59.99999 +0000 UTC"},
		{"time(7)", "native", "23:59:59.9999999", "0001-01-01 23:59:59.9999999 +0000 UTC"},
	} {
		table := &dialect.Table{Name: dialect.Name{Table: "theirs"}, Columns: []dialect.Column{{Name: "v", SQL: c[0], Type: change.Type{Kind: change.Kind(c[1])}}}}
		err := f.session.Append(f.ctx, table, f.parse(table.Columns, c[2]).Reader())
		if c[3] != "" {
			f.must(err)
			m.expectSent(t, "BULK "+modelStage+" [["+c[3]+"]]", "INSERT INTO [theirs] ([v]) SELECT [v] FROM #_tailrace_stage")
		} else if !fault.IsTable(err) || strings.Contains(m.expectSent(t), "BULK") {
			t.Errorf("%q into %s gave %v", c[2], c[0], err)
		}
		f.reopen()
	}
	m.answer("CONVERT(varchar(max), [v])", result("int", []tdstest.Value{1}))
	table := &dialect.Table{Name: dialect.Name{Table: "_tailrace_job"}, Columns: []dialect.Column{{Name: "v", SQL: "char(2) COLLATE Greek_BIN", Type: change.Type{Kind: change.Text}}}}
	err := f.session.Append(f.ctx, table, f.parse(table.Columns, "é").Reader())
	if sent := m.expectSent(t, "([v] nvarchar(2) COLLATE Greek_BIN NULL)"); !fault.IsTable(err) || strings.Contains(sent, "INSERT") {
		t.Errorf("a character outside the code page gave %v", err)
	}
}

func TestSQLServerModelKeysMergeNothing(t *testing.T) {
	t.Parallel()
	m, f := newModel(t)
	const exact = " COLLATE Latin1_General_100_BIN2"
	for _, c := range []struct {
		key           change.Type
		declared, sql string
	}{
		{change.Type{Kind: change.Int32, Engine: "postgres"}, "int", "ADD PRIMARY KEY CLUSTERED ([k])"},
		{change.Type{Kind: change.Text, Engine: "postgres"}, "nvarchar(850)" + exact, "CREATE NONCLUSTERED INDEX [_tailrace_key] ON [keyed] ([k])"},
		{change.Type{Kind: change.Text, Engine: "mysql", Length: 225}, "nvarchar(450)" + exact, "CREATE CLUSTERED INDEX [_tailrace_key]"},
		{change.Type{Kind: change.Bytes, Engine: "postgres"}, "varbinary(1700)", "CREATE NONCLUSTERED INDEX [_tailrace_key]"},
		{change.Type{Kind: change.Text, Engine: "sqlserver", Declared: "varchar(451)", Length: 451}, "nvarchar(451)" + exact, "ADD PRIMARY KEY NONCLUSTERED"},
		{change.Type{Kind: change.Timestamp, Engine: "sqlserver", Declared: "datetime"}, "datetime", "ADD PRIMARY KEY CLUSTERED"},
	} {
		table := &dialect.Table{Name: dialect.Name{Table: "keyed"}, Columns: []dialect.Column{f.column("k", c.key, true)}, Key: []int{0}}
		f.load(table, nil)
		m.expectSent(t, "CREATE TABLE [keyed] ([k] "+c.declared+" NOT NULL)", c.sql)
		if equal := f.Equal(table.Columns[0], "a", "b"); strings.Contains(c.declared, "var") != strings.HasSuffix(equal, "DATALENGTH(a) = DATALENGTH(b)") {
			t.Errorf("values of %s are equal if %s", c.declared, equal)
		}
	}
}

func TestSQLServerModelAlterClearsItsWay(t *testing.T) {
	t.Parallel()
	m, f := newModel(t)
	f.load(f.define("orders", "id int32 key", "gone int32", "a int32", "n int32"), nil)
	m.answer("FROM sys.indexes AS i\n", result("nvarchar(128) bit bit int tinyint nvarchar(128)",
		[]tdstest.Value{"pk", true, false, 1, 1, "id"}, []tdstest.Value{"_tailrace_index_1", false, false, 2, 1, "a"},
		[]tdstest.Value{"covering", false, false, 3, 0, "gone"}, []tdstest.Value{"covering", false, false, 3, 1, "n"},
		[]tdstest.Value{"mine", false, true, 4, 1, "n"}, []tdstest.Value{"_tailrace_index_2", false, false, 5, 1, "id"}))
	to := f.define("orders", "id int32", "it's int64", "n int32", "note text")
	f.must(f.session.Alter(f.ctx, &dialect.Alteration{
		To: to, Drop: []string{"gone"}, Rename: []dialect.Renaming{{From: "a", To: "it's"}}, Retype: to.Columns[1:2],
		Add: []dialect.Addition{{Column: to.Columns[3], Fill: change.AppendCell(nil, "old")}},
	}))
	sent := m.expectSent(t, "DROP INDEX [covering] ON [orders]\nDROP INDEX [_tailrace_index_1] ON [orders]\nEXEC sys.sp_rename N'[orders].[gone]'",
		"N'[orders].[a]', N'it''s', N'COLUMN'", "ALTER COLUMN [it's] bigint NULL", "ADD [note] nvarchar(max) NULL", "DROP COLUMN [_tailrace_drop_",
		"[[old]]", "UPDATE t SET [note] = s.[note] FROM [orders] AS t")
	if strings.Contains(sent, "DROP CONSTRAINT") {
		t.Errorf("a constraint was dropped for nothing:\n%s", sent)
	}
	f.must(f.session.Alter(f.ctx, &dialect.Alteration{To: to, Emptied: true, Rekey: true, Retype: to.Columns[2:3]}))
	m.expectSent(t, "DROP INDEX [_tailrace_index_2]", "DROP CONSTRAINT [pk]", "ALTER COLUMN [id] int NULL", "sp_rename N'[orders].[n]'", "ADD [n] int NULL", "DROP COLUMN")
	m.answer("FROM sys.indexes AS i\n", result("nvarchar(128) bit bit int tinyint nvarchar(128)", []tdstest.Value{"_tailrace_index_1", false, false, 2, 1, "n"}))
	to.Key = []int{2}
	f.must(f.session.Index(f.ctx, to))
	m.expectSent(t, "DROP INDEX [_tailrace_index_1]", "ALTER COLUMN [n] int NOT NULL", "ADD PRIMARY KEY CLUSTERED ([n])")
}

func TestSQLServerModelFailedTransactionSendsNoMore(t *testing.T) {
	t.Parallel()
	m, f := newModel(t)
	table := f.define("people", "name text key")
	f.load(table, nil)
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	passes := func(err error) bool { return err != nil && !fault.IsTable(err) && !fault.IsSetting(err) }
	for _, failure := range []struct {
		answer tdstest.Handler
		is     func(error) bool
	}{
		{refusal(2627, "Violation of PRIMARY KEY constraint 'pk'. The duplicate key value is (secret)."), fault.IsTable},
		{refusal(229, "The INSERT permission was denied"), fault.IsSetting},
		{refusal(sqlserver.Deadlock, "Transaction was deadlocked"), passes},
		{func(*tdstest.Request, *tdstest.Reply) error { return tdstest.ErrDrop }, passes},
		{func(request *tdstest.Request, reply *tdstest.Reply) error { // a trigger that selects, and then fails
			return errors.Join(result("int", []tdstest.Value{1})(request, reply), tdstest.Error{Number: 50000, Message: "secret"})
		}, fault.IsTable},
		{func(_ *tdstest.Request, reply *tdstest.Reply) error {
			cancel()
			<-reply.Context().Done()
			return nil
		}, func(err error) bool { return errors.Is(err, context.Canceled) }},
	} {
		m.answer("INSERT INTO [people]", failure.answer)
		f.must(f.session.Begin(ctx))
		if err := f.session.Append(ctx, table, f.parse(table.Columns, "secret").Reader()); !failure.is(err) || strings.Contains(err.Error(), "secret") {
			t.Fatalf("Append gave %v", err)
		}
		_, err := f.session.Exec(f.ctx, "DELETE FROM people")
		if committed := f.session.Commit(f.ctx); err == nil || committed == nil {
			t.Fatal("the transaction went on")
		}
		if sent := m.expectSent(t, "BEGIN TRANSACTION"); strings.Contains(sent, "DELETE") || strings.Contains(sent, "COMMIT TRANSACTION") {
			t.Fatalf("sent:\n%s", sent)
		}
		f.reopen()
	}
}

func TestSQLServerModelNamesATransactionLeftOpen(t *testing.T) {
	t.Parallel()
	m, f := newModel(t)
	m.answer("IF @@TRANCOUNT > 0 THROW", refusal(50000, "a transaction was left open"))
	f.must(f.session.Begin(f.ctx))
	if err := f.session.Commit(f.ctx); err == nil || !strings.Contains(err.Error(), "left it open") {
		t.Errorf("Commit gave %v", err)
	}
}

func TestSQLServerModelLendsOnlySoundConnections(t *testing.T) {
	t.Parallel()
	m, f := newModel(t)
	m.answer("SELECT @@SPID", func(request *tdstest.Request, reply *tdstest.Reply) error {
		return result("int", []tdstest.Value{request.Session})(request, reply)
	})
	for _, step := range []struct {
		before func()
		want   string
	}{
		{func() { f.transaction(func() {}) }, "[[1]]"},
		{func() { f.must(f.session.Begin(f.ctx)) }, "[[2]]"},
		{m.DropConnections, "[[3]]"},
	} {
		step.before()
		if f.reopen(); f.query("SELECT @@SPID") != step.want {
			t.Fatalf("the session is %s, want %s", f.query("SELECT @@SPID"), step.want)
		}
	}
}

func TestSQLServerModelCheckNamesEachFix(t *testing.T) {
	t.Parallel()
	m, f := newModel(t)
	m.answer("FROM sys.databases", result("int int nvarchar(128) nvarchar(128) tinyint bit int int int", []tdstest.Value{12, 2, "etl", "READ_ONLY", 0, false, 2, 0, 0}))
	m.answer("N'[dbo]', 'SCHEMA'", result("int", []tdstest.Value{0}))
	findings, err := f.session.(dialect.Checker).Check(f.ctx, []dialect.Name{{Schema: "dbo", Table: "a"}, {Schema: "sales", Table: "b"}})
	f.must(err)
	m.answer("[_tailrace_subscribers]", refusal(sqlserver.SnapshotForbidden, "Snapshot isolation is not allowed"))
	if _, err := f.Snapshot(f.ctx); !fault.IsTable(err) || !strings.Contains(err.Error(), "ALLOW_SNAPSHOT_ISOLATION ON") {
		t.Errorf("Snapshot gave %v", err)
	}
	for _, want := range []string{
		"not yet been run against a real server", "not encrypted", "older than SQL Server 2016", "read-only", "GRANT CREATE TABLE TO [etl]",
		"ALLOW_SNAPSHOT_ISOLATION ON", "READ_COMMITTED_SNAPSHOT ON", "DELAYED_DURABILITY", "ON SCHEMA::[dbo] TO [etl]", "CREATE SCHEMA [sales] AUTHORIZATION [etl]",
	} {
		if !strings.Contains(fmt.Sprint(findings), want) {
			t.Errorf("%q is not in %v", want, findings)
		}
	}
}
