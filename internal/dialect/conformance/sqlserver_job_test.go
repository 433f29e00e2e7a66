package conformance

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"tailrace/config/contexts"
	"tailrace/internal/dialect"
	"tailrace/internal/dialect/sqlserver"
	"tailrace/internal/tdstest"
	"tailrace/jobs"
)

// runJob runs steps that know the model as db, beside the given files.
func runJob(m *model, f *fixture, steps string, files map[string]string) (dir string) {
	f.Helper()
	dir, err := tryJob(m, f, steps, files)
	f.must(err)
	return dir
}

func tryJob(m *model, f *fixture, steps string, files map[string]string) (dir string, err error) {
	f.Helper()
	dir, files["job.yaml"] = f.TempDir(), "databases:\n  db: "+m.URL()+"\nsteps:"+steps
	for name, content := range files {
		f.must(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	runner := jobs.Runner{Engines: map[string]jobs.Engine{"sqlserver": {Open: sqlserver.NewJobDatabase}}, Logger: slog.New(slog.DiscardHandler)}
	return dir, runner.Run(f.ctx, filepath.Join(dir, "job.yaml"))
}

func expectFile(f *fixture, path string, parts ...string) {
	f.Helper()
	content, err := os.ReadFile(path)
	f.must(err)
	for _, part := range parts {
		if !strings.Contains(string(content), part) {
			f.Errorf("%s lacks %q:\n%s", filepath.Base(path), part, content)
		}
	}
}

func TestSQLServerModelJobWritesAndRejects(t *testing.T) {
	t.Parallel()
	m, f := newModel(t)
	f.exec("CREATE TABLE [theirs] ([id] tinyint NOT NULL, [name] varchar(3) COLLATE Greek_BIN NULL, [at] datetime2(7) NULL)")
	dir := runJob(m, f, `
- {name: fresh, read: {file: in.csv}, write: {database: db, table: sales.fresh, key: id, types: {id: int}}}
- name: merge
  read: {file: in.csv}
  write: {database: db, table: theirs, mode: upsert, key: id}
  rejects: {file: rejects.csv}`,
		map[string]string{"in.csv": "id,name,at\n1,αβγ,2024-02-29 10:00:00.1234567\n300,wide,2024-02-29\n2,long,2024-02-29\n"})
	m.expectSent(t, "CREATE TABLE [sales].[_tailrace_job_", "[300 wide 2024-02-29]", "ADD PRIMARY KEY", "N'fresh', N'OBJECT'", "COMMIT TRANSACTION",
		"[c1] nvarchar(3) COLLATE Greek_BIN", "[[1 αβγ 2024-02-29 10:00:00.1234567 +0000 UTC]]",
		"ALTER TABLE #_tailrace_stage ALTER COLUMN [c1] varchar(3) COLLATE Greek_BIN NULL", "UPDATE t SET [name] = s.c1", "WHERE NOT EXISTS", "COMMIT TRANSACTION")
	expectFile(f, filepath.Join(dir, "rejects.csv"), "300,wide", "2,long")
}

func TestSQLServerModelJobBindsReadsAndMigrates(t *testing.T) {
	t.Parallel()
	m, f := newModel(t)
	m.answer("EXEC tally", func(request *tdstest.Request, _ *tdstest.Reply) error {
		if got := fmt.Sprint(request.Args); got != "[it's 7 -0.50 <nil> 2024-02-29]" {
			return fmt.Errorf("the parameters are %s", got)
		}
		return nil
	})
	m.answer("FROM sale", result("uniqueidentifier money datetime varchar(9)",
		[]tdstest.Value{"00112233-4455-6677-8899-aabbccddeeff", "-1.5000", time.Date(2024, 2, 29, 1, 2, 3, 7e6, time.UTC), "caf\xe9"}))
	m.answer("WHERE version = -1", result("bigint"))
	dir := runJob(m, f, `
- {name: script, sql: {database: db, file: script.txt}}
- {name: export, read: {database: db, query: SELECT * FROM sale}, write: {file: out.csv}}
- {name: migrate, migrate: {database: db, dir: .}}`, map[string]string{
		"script.txt":    "DELETE FROM [a;b]; DELETE FROM c\ngo\nEXEC tally ${\"it's\"}, ${7}; SELECT ${-0.50}, ${nil}, ${date(\"2024-02-29\")}",
		"1_make.up.sql": "CREATE TABLE made (id int)\nGO\nCREATE VIEW seen AS SELECT id FROM made",
	})
	m.expectSent(t, "\nDELETE FROM [a;b]; DELETE FROM c\nEXEC tally @p1, @p2; SELECT CAST(@p3 AS decimal(2,2)), NULL, CAST(@p5 AS date)\n",
		"CREATE TABLE [schema_migrations]", "BEGIN TRANSACTION", "[[1 true]]", "\nCREATE VIEW seen AS SELECT id FROM made\n", "[[1 false]]", "COMMIT TRANSACTION")
	expectFile(f, filepath.Join(dir, "out.csv"), "00112233-4455-6677-8899-aabbccddeeff,-1.5000,2024-02-29 01:02:03.007,café")
}

func TestSQLServerModelJobWritesWhateverAScriptHasSet(t *testing.T) {
	t.Parallel()
	m, f := newModel(t)
	f.exec("CREATE TABLE [theirs] ([id] int NULL)")
	runJob(m, f, `
- name: both
  transaction: db
  steps:
  - {name: script, sql: {database: db, script: SET NOCOUNT ON; SET ROWCOUNT 1}}
  - {name: rows, read: {file: in.csv}, write: {database: db, table: theirs, mode: insert}}`, map[string]string{"in.csv": "id\n1\n2\n"})
	m.expectSent(t, "BEGIN TRANSACTION", "SET ROWCOUNT 1", "SET NOCOUNT OFF; SET ROWCOUNT 0", "[[1] [2]]", "COMMIT TRANSACTION")
}

func TestSQLServerModelJobMakesUpNoInsertID(t *testing.T) {
	t.Parallel()
	m, f := newModel(t)
	_, err := tryJob(m, f, `
- {name: add, sql: {database: db, script: INSERT INTO sale DEFAULT VALUES}}
- {name: use, sql: {database: db, script: "INSERT INTO line VALUES (${steps.add.last_insert_id})"}}`, map[string]string{})
	if sent := m.expectSent(t, "INSERT INTO sale"); err == nil || !strings.Contains(err.Error(), "OUTPUT") || strings.Contains(sent, "line") {
		t.Errorf("the job gave %v after\n%s", err, sent)
	}
}

func TestSQLServerModelJobCopiesAndLooksUp(t *testing.T) {
	t.Parallel()
	m, f := newModel(t)
	f.exec("CREATE TABLE [item] ([id] int NOT NULL, [price] money NULL, [stamp] timestamp NOT NULL)")
	items := []tdstest.Column{{Name: "id", Type: "int"}, {Name: "price", Type: "money"}, {Name: "stamp", Type: "binary(8)"}}
	m.answer("sys.schemas AS s", result("nvarchar(128) nvarchar(128) int", []tdstest.Value{"dbo", "item", 1}))
	m.answer("FROM [item]", func(request *tdstest.Request, reply *tdstest.Reply) error {
		if strings.Contains(request.SQL, "1 = 0") || len(request.Args) > 0 && request.Args[0] != int64(7) {
			return reply.Table(items)
		}
		return reply.Table(items, []tdstest.Value{7, "1.5000", make([]byte, 8)})
	})
	dir := runJob(m, f, `
- {name: out, copy: {tables: item, from: {database: db}, to: {file: "${table}.csv"}}}
- {name: within, copy: {tables: item, from: {database: db}, to: {database: db, table: "old_${table}"}}}
- name: priced
  read: {file: in.csv}
  lookups: [{name: item, read: {database: db, table: item}, on: {id: int(n)}, load: per_row}]
  write: {file: priced.csv, add: {price: item.price}}`, map[string]string{"in.csv": "n\n7\n8\n"})
	m.expectSent(t, "LEVEL SNAPSHOT; BEGIN TRANSACTION", "\nSELECT * FROM [item]\n", "CREATE TABLE [old_item] ([id] int NULL, [price] money NULL, [stamp] binary(8) NULL)",
		"INSERT INTO [old_item] ([id], [price], [stamp]) SELECT * FROM [item]", "COMMIT TRANSACTION", "AS q WHERE 1 = 1 AND q.[id] = @p1")
	expectFile(f, filepath.Join(dir, "item.csv"), "7,1.5000")
	expectFile(f, filepath.Join(dir, "priced.csv"), "7,1.5000\n8,\n")
}

func TestSQLServerModelContextTableKeepsItsCollation(t *testing.T) {
	t.Parallel()
	m, f := newModel(t)
	f.exec("CREATE TABLE [context_variables] ([key] varchar(9) COLLATE Greek_BIN NULL, [env] nvarchar(9) COLLATE Greek_BIN NULL, [value] varchar(9) COLLATE Greek_BIN NULL)")
	loader := contexts.Loader{Overrides: []string{"city=Zürich"}, Open: func(address contexts.Address) (dialect.Database, error) {
		return sqlserver.NewTarget(func() (string, error) { return address.URL, nil }, nil), nil
	}}
	loaded, err := loader.Load(f.ctx, contexts.Spec{}, "")
	f.must(err)
	f.must(loaded.DumpTable(f.ctx, contexts.Source{URL: m.URL(), Env: "PROD"}, ""))
	m.expectSent(t, "[key] nvarchar(9) COLLATE Greek_BIN", "DELETE t FROM", "[[city PROD Zürich]]", "CONVERT(varchar(max), [value])", "INSERT INTO", "COMMIT")
}
