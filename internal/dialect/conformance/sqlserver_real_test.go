//go:build sqlserver

package conformance

import (
	"testing"

	"tailrace/internal/dialect/sqlserver"
	"tailrace/internal/testdb"
)

func init() {
	taggedEngines = append(taggedEngines, engine{"sqlserver", "sqlserver", sqlserver.NewTarget, func(t testing.TB) string {
		database := testdb.SQLServer(t)
		// A snapshot begins by reading this table, which the applier makes.
		database.Run(t, "CREATE SCHEMA _tailrace\nGO\nCREATE TABLE _tailrace._tailrace_subscribers (id int); INSERT _tailrace._tailrace_subscribers VALUES (1)")
		return database.URL()
	}})
}
