package client

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"tailrace/internal/dialect/mysql"
	"tailrace/internal/testdb"
)

func TestEachScriptFailsByItself(t *testing.T) {
	for _, flavor := range testdb.MySQLFlavors() {
		conn, err := Dial(t.Context(), at(flavor.Database(t).URL()))
		if err != nil {
			t.Fatal(err)
		}
		var rows [][]string
		var failures []string
		errRefused := errors.New("refused")
		long := Step{SQL: "DO '" + strings.Repeat("x", scriptBytes) + "'"}
		err = conn.RunEach(t.Context(), [][]Step{
			{Keep("SELECT 'a'", &rows), {SQL: "DO 1"}},
			{{SQL: "SELECT 1", Row: func([][]byte) error { return errRefused }}, Keep("SELECT 'never'", &rows)},
			nil,
			{{SQL: "SELECT * FROM missing"}, Keep("SELECT 'never'", &rows)},
			{Keep("SELECT 'b'", &rows), long, Keep("SELECT 'c'", &rows)},
		}, func(script int, err error) error {
			failures = append(failures, fmt.Sprint(script, errors.Is(err, errRefused), mysql.ErrorNumber(err)))
			return nil
		})
		conn.Close()
		if got, want := fmt.Sprint(rows, failures, err), "[[a] [b] [c]] [1 true 0 3 false 1146] <nil>"; got != want {
			t.Errorf("%s: got %s, want %s", flavor, got, want)
		}
	}
}
