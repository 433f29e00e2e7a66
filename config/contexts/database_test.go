package contexts

import (
	"fmt"
	"log/slog"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"tailrace/config/secret"
	"tailrace/internal/dialect"
	"tailrace/internal/dialect/mysql"
	"tailrace/internal/dialect/postgres"
	"tailrace/internal/dialect/sqlite"
	"tailrace/internal/dialect/sqlserver"
	"tailrace/internal/tdstest"
	"tailrace/internal/testdb"
)

func open(address Address) (dialect.Database, error) {
	parsed := must(url.Parse(address.URL))
	if address.Password != "" {
		parsed.User = url.UserPassword(parsed.User.Username(), address.Password)
	}
	create := map[string]func(func() (string, error), *slog.Logger) dialect.Database{
		"postgres": postgres.NewTarget, "mysql": mysql.NewTarget, "sqlite": sqlite.NewTarget, "sqlserver": sqlserver.NewTarget,
	}[parsed.Scheme]
	return create(func() (string, error) { return parsed.String(), nil }, slog.Default()), nil
}

func given(t *testing.T, overrides ...string) *Context {
	return must(Loader{Open: open, Overrides: overrides}.Load(t.Context(), Spec{}, ""))
}

func TestPrecedence(t *testing.T) {
	dir := directory(t, "values.csv", "b;file\nc;file\nd;file\ne;file")
	address := "sqlite:" + filepath.Join(dir, "contexts.db")
	if err := given(t, "c=table", "d=table", "e=table").DumpTable(t.Context(), Source{URL: address}, ""); err != nil {
		t.Fatal(err)
	}
	spec := Spec{Load: []Source{{URL: address}, {File: "values.csv"}}}
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		spec.Variables = append(spec.Variables, Variable{Name: name, Default: new("default")})
	}
	t.Setenv("d", "environment")
	t.Setenv("e", "environment")
	c := must(Loader{Open: open, Overrides: []string{"e=flag"}}.Load(t.Context(), spec, dir))
	expectDump(t, c, "a=default b=file c=table d=environment e=flag")
	if err := c.Reload(t.Context(), Source{URL: address, Query: "select 'a', 1 + 1 union select 'e', 'late'"}); err != nil {
		t.Fatal(err)
	}
	expectDump(t, c, "a=2 b=file c=table d=environment e=flag")
}

func TestImplicitLoad(t *testing.T) {
	const table = "CREATE TABLE context_variables (id int, `key` varchar(255), `value` varchar(255), env varchar(20));" +
		"INSERT INTO context_variables VALUES (1, 'host', 'old', 'PROD'), (2, 'host', 'test', 'TEST'), (3, 'db_password', 'kept', 'PROD'), (4, 'none', NULL, 'PROD')"
	for _, flavor := range []testdb.Flavor{testdb.Postgres, testdb.MariaDB} {
		t.Run(string(flavor), func(t *testing.T) {
			db, parameters := flavor.Database(t), "noDatetimeStringSync=true&useSSL=false"
			if flavor.IsPostgres() {
				parameters = "ssl=false"
				db.Run(t, strings.ReplaceAll(table, "`", `"`))
			} else {
				db.Run(t, table)
			}
			if err := given(t, "host=it's new", "db_password=plain").DumpTable(t.Context(), Source{URL: db.URL(), Env: "PROD"}, ""); err != nil {
				t.Fatal(err)
			}
			address := must(url.Parse(db.URL()))
			locator := fmt.Sprintf("TalendContextDbType=%s\nTalendContextHost=%s\nTalendContextPort=%s \nTalendContextDbName=%s\nTalendContextUser=%s\n"+
				"TalendContextPassword=%s\nTalendContextAdditionalParams=%s\nTalendContextEnvironment=",
				address.Scheme, address.Hostname(), address.Port(), db.Name, db.User, must(secret.Encrypt(db.Password, "key")), parameters)
			dir := directory(t, "prod", locator+"PROD", "test", locator+"TEST", "typo", locator+"prod' OR 1=1")

			t.Setenv("FILEPATH", filepath.Join(dir, "prod"))
			expectDump(t, given(t), "")
			t.Setenv("ENCRYPTIONKEY", "key")
			if got := must(given(t).Expand("${host} ${db_password} ${none}.")); got != "it's new kept ." {
				t.Error(got)
			}
			t.Setenv("TAILRACE_CONTEXT_FILE", filepath.Join(dir, "test"))
			expectDump(t, given(t), "host=test")
			t.Setenv("TAILRACE_CONTEXT_FILE", filepath.Join(dir, "typo"))
			if _, err := (Loader{Open: open}).Load(t.Context(), Spec{}, ""); err == nil || !strings.Contains(err.Error(), `choose one of ["PROD" "TEST"]`) {
				t.Error(err)
			}
		})
	}
}

func TestImplicitLoadFromSQLServer(t *testing.T) {
	server := tdstest.Start(t, func(request *tdstest.Request, reply *tdstest.Reply) error {
		if request.SQL != "SELECT t.[key], t.[value], t.[env] FROM [etl].[settings] t" {
			return nil
		}
		return reply.Table([]tdstest.Column{{Name: "key", Type: "varchar(9)"}, {Name: "value", Type: "nvarchar(max)"}, {Name: "env", Type: "char(5)"}},
			[]tdstest.Value{"city", "Zürich", "PROD "}, []tdstest.Value{"city", "Bern", "TEST "}, []tdstest.Value{"none", nil, "PROD "})
	})
	properties := strings.Join([]string{
		"", "DbType=MSSQL", "Host=127.0.0.1", "Port=" + must(url.Parse(server.URL())).Port(), "DbName=shop", "User=etl",
		"Password=" + tdstest.Password, "AdditionalParams=ssl=off", "TableName=etl.settings", "Environment=PROD",
	}, "\nTalendContext")
	t.Setenv("TAILRACE_CONTEXT_FILE", filepath.Join(directory(t, "context.properties", properties), "context.properties"))
	expectDump(t, must(Loader{Open: open}.Load(t.Context(), Spec{Variables: []Variable{{Name: "city"}, {Name: "none"}}}, "")), "city=Zürich none=")
	server.CheckSyntax(t)
}
