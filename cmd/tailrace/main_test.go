package main

import (
	"bytes"
	"database/sql"
	"fmt"
	"go/build"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"tailrace/internal/testdb"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"tailrace": main}) }

func TestScripts(t *testing.T) {
	postgres := testdb.Postgres.Shared(t)
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("XDG_STATE_HOME", env.WorkDir+"/xdg")
			return nil
		},
		Condition: func(name string) (bool, error) {
			return name == "cgo" && build.Default.CgoEnabled, nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "eventually": eventually, "sql": runSQL,
			// postgres NAME puts the URL of a new database in that variable.
			"postgres": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Setenv(args[0], postgres.Database(t).URL())
			},
		},
	})
}

// exits CODE ARGUMENT... runs tailrace and demands that exit code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	if err := ts.Exec("tailrace", args[1:]...); err != nil {
		_, err := fmt.Sscanf(err.Error(), "exit status %d", &code)
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("the exit code is %d", code)
	}
}

// eventually PATTERN PROGRAM ARGUMENT... runs the program until its output matches.
func eventually(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile(args[0])
	for pause := 50 * time.Millisecond; pause < 20*time.Second; pause += pause / 2 {
		time.Sleep(pause)
		if ts.Exec(args[1], args[2:]...) == nil && pattern.MatchString(ts.ReadFile("stdout")) {
			return
		}
	}
	ts.Fatalf("the output never matched")
}

// sql DATABASE STATEMENT prints the rows of a statement. DATABASE is a PostgreSQL URL or a SQLite file.
func runSQL(ts *testscript.TestScript, _ bool, args []string) {
	driver, address := "sqlite", ts.MkAbs(args[0])+"?_pragma=busy_timeout(60000)"
	if strings.HasPrefix(args[0], "postgres:") {
		driver, address = "pgx", args[0]
	}
	db, err := sql.Open(driver, address)
	ts.Check(err)
	defer db.Close()
	statement := args[1]
	if script, err := os.ReadFile(ts.MkAbs(statement)); err == nil {
		statement = string(script)
	}
	if !strings.HasPrefix(statement, "SELECT") {
		_, err := db.Exec(statement)
		ts.Check(err)
		return
	}
	rows, err := db.Query(statement)
	ts.Check(err)
	defer rows.Close()
	var out bytes.Buffer
	for rows.Next() {
		var value string
		ts.Check(rows.Scan(&value))
		fmt.Fprintln(&out, value)
	}
	ts.Check(rows.Err())
	_, err = out.WriteTo(ts.Stdout())
	ts.Check(err)
}
