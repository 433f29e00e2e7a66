// Package engines has the databases that jobs can use, for the command and for programs that embed package jobs.
package engines

import (
	mysqllog "tailrace/capture/mysql"
	postgreslog "tailrace/capture/postgres"
	"tailrace/config"
	"tailrace/internal/dialect/duckdb"
	"tailrace/internal/dialect/mysql"
	"tailrace/internal/dialect/postgres"
	"tailrace/internal/dialect/sqlite"
	"tailrace/jobs"
	sqlitetriggers "tailrace/triggers/sqlite"
)

// Jobs is the value for [jobs.Runner.Engines].
var Jobs = map[string]jobs.Engine{
	config.Postgres: {Open: postgres.NewJobDatabase, Source: postgreslog.New},
	config.MySQL:    {Open: mysql.NewJobDatabase, Source: mysqllog.New},
	config.SQLite:   {Open: sqlite.NewJobDatabase, Source: sqlitetriggers.New},
	config.DuckDB:   {Open: duckdb.NewJobDatabase},
}
