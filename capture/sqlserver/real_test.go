//go:build sqlserver

package sqlserver_test

import (
	"strings"
	"testing"

	"tailrace/capture/sourcetest"
	"tailrace/capture/sqlserver"
	"tailrace/internal/testdb"
)

func openReal(t *testing.T) sourcetest.Database {
	database := testdb.SQLServer(t)
	pool := database.Open(t)
	return sourcetest.Database{URL: database.URL(), Script: func(script string) error {
		_, err := pool.Exec(strings.ReplaceAll(script, "begin;", "begin transaction;"))
		return err
	}}
}

// The cases in e2e cover Change Tracking.
func TestSQLServerConformance(t *testing.T) {
	sourcetest.Subject{New: sqlserver.New, Open: openReal}.Run(t)
}

// These settle what the model only assumes, and each fails if the server does otherwise.
func TestSQLServerAgreesWithTheModel(t *testing.T) {
	start := func(t *testing.T, create constructor, setup string) lab {
		l := lab{Harness: sourcetest.NewHarness(t, create, openReal(t)), t: t}
		l.Options.WholeRows = func(string, string) bool { return true }
		l.Run(setup)
		l.Start()
		l.Settle()
		return l
	}
	t.Run("commands are numbered across tables", func(t *testing.T) {
		start(t, sqlserver.New, shop).expectTransactions(
			"begin; insert into other values (2); delete from item where id = 1; insert into other values (3); commit",
			"other >2, item 1|a|1>, other >3")
	})
	t.Run("an update's new row has its unchanged large values", func(t *testing.T) {
		start(t, sqlserver.New, "exec sp_configure 'max text repl size', -1; reconfigure;"+large).expectTransactions(
			"update doc set a = 1", "doc 1||||||||x|y>1|1|||||||x|y")
	})
	t.Run("an untracked truncation moves the begin version", func(t *testing.T) {
		l := start(t, sqlserver.NewTracking, shop)
		l.Run("truncate table item")
		l.expectReloads("item: ")
	})
	t.Run("a row that came and went has a creation version", func(t *testing.T) {
		l := start(t, sqlserver.NewTracking, shop)
		l.WhileStopped("insert into item values (8, 'brief', 8); delete from item where id = 8")
		l.expectReloads("item: a row came and went")
	})
}
