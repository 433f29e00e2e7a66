package postgres_test

import (
	"strings"
	"testing"

	"tailrace/internal/dialect/postgres"
	"tailrace/internal/fault"
	"tailrace/internal/testdb"
)

func TestErrorsAreSortedAndKeepSecrets(t *testing.T) {
	db := testdb.Postgres.Database(t)
	for _, url := range []string{
		db.As("nobody", "hunter2").URL(),
		"postgres://u:hunter2%zz@" + db.Server.Address() + "/x",
		"postgres://postgres:hunter2@" + db.Server.Address() + "/absent",
	} {
		_, err := postgres.Connect(t.Context(), func() (string, error) { return url, nil }, nil)
		if !fault.IsSetting(err) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("connect: %v", err)
		}
	}
	conn, err := postgres.Connect(t.Context(), func() (string, error) { return db.URL(), nil }, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer postgres.Close(conn)
	for _, statement := range []string{
		"select 'hunter2'::int",
		"select 'hunter2'::json",
		"create temp table t (s text primary key); insert into t values ('hunter2'), ('hunter2')",
		"do $$ begin raise 'hunter2'; end $$",
	} {
		_, err := conn.Exec(t.Context(), statement)
		if err = postgres.Classify(err); !fault.IsTable(err) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", statement, err)
		}
	}
}

func TestMissingPasswordIsNotCalledWrong(t *testing.T) {
	t.Setenv("PGPASSWORD", "")
	url := "postgres://nobody@" + testdb.Postgres.Shared(t).Address() + "/postgres"
	_, err := postgres.Connect(t.Context(), func() (string, error) { return url, nil }, nil)
	if !fault.IsSetting(err) || !strings.Contains(err.Error(), "PGPASSWORD") {
		t.Errorf("connect: %v", err)
	}
}
