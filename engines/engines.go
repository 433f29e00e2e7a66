// Package engines maps the schemes of URLs to engines, for the command and for programs that embed package jobs.
package engines

import (
	"context"
	"log/slog"

	"tailrace/apply/events"
	"tailrace/apply/events/clickhouse"
	"tailrace/apply/events/kafka"
	"tailrace/apply/events/parquet"
	"tailrace/capture"
	mysqllog "tailrace/capture/mysql"
	postgreslog "tailrace/capture/postgres"
	sqlserverlog "tailrace/capture/sqlserver"
	"tailrace/config"
	"tailrace/internal/daemon"
	"tailrace/internal/dialect"
	"tailrace/internal/dialect/duckdb"
	"tailrace/internal/dialect/mysql"
	"tailrace/internal/dialect/postgres"
	"tailrace/internal/dialect/sqlite"
	"tailrace/internal/dialect/sqlserver"
	"tailrace/internal/fault"
	"tailrace/jobs"
	mysqltriggers "tailrace/triggers/mysql"
	postgrestriggers "tailrace/triggers/postgres"
	sqlitetriggers "tailrace/triggers/sqlite"
)

// database is all that Tailrace can do with one SQL engine.
type database struct {
	// log and trigger are the ways to capture it, if there are any.
	log, trigger func(capture.Options) capture.Source
	target       func(url func() (string, error), logger *slog.Logger) dialect.Database
	job          func(url func() (string, error), logger *slog.Logger) dialect.JobDatabase
}

var databases = map[string]database{
	config.Postgres:  {log: postgreslog.New, trigger: postgrestriggers.New, target: postgres.NewTarget, job: postgres.NewJobDatabase},
	config.MySQL:     {log: mysqllog.New, trigger: mysqltriggers.New, target: mysql.NewTarget, job: mysql.NewJobDatabase},
	config.SQLite:    {trigger: sqlitetriggers.New, target: sqlite.NewTarget, job: sqlite.NewJobDatabase},
	config.DuckDB:    {target: duckdb.NewTarget, job: duckdb.NewJobDatabase},
	config.SQLServer: {log: sqlserverlog.New, trigger: sqlserverlog.NewTracking, target: sqlserver.NewTarget, job: sqlserver.NewJobDatabase},
}

var evictors = map[string]func(ctx context.Context, url func() (string, error)) error{
	config.Postgres: postgres.Evict,
	config.MySQL:    mysql.Evict,
}

var eventTargets = map[string]func(events.Settings) (events.Target, error){
	config.Kafka:      kafka.New,
	config.Parquet:    parquet.New,
	config.S3:         parquet.New,
	config.ClickHouse: clickhouse.New,
}

// Daemon has the sources and targets of pipelines.
var Daemon = daemon.Engines{
	Evict: func(ctx context.Context, database config.Endpoint) error {
		if evict := evictors[database.Engine()]; evict != nil {
			return evict(ctx, database.Resolve)
		}
		return nil
	},
	Events: func(subscriber *config.Subscriber, settings events.Settings) (events.Target, error) {
		return eventTargets[subscriber.Engine()](settings)
	},
	Source: func(source *config.Source, options capture.Options) (capture.Source, error) {
		create := databases[source.Engine()].log
		if source.Capture == config.CaptureTrigger {
			create = databases[source.Engine()].trigger
		}
		if create == nil {
			return nil, fault.Usage("%s cannot be captured by %s", source.Endpoint, source.Capture)
		}
		return create(options), nil
	},
	Target: func(subscriber *config.Subscriber, logger *slog.Logger) (dialect.Database, error) {
		create := databases[subscriber.Engine()].target
		if create == nil {
			return nil, fault.Usage("%s cannot be a target", subscriber.Endpoint)
		}
		return create(subscriber.Resolve, logger), nil
	},
}

// Jobs is the value for [jobs.Runner.Engines].
var Jobs = func() map[string]jobs.Engine {
	all := map[string]jobs.Engine{}
	for scheme, engine := range databases {
		export := engine.log
		if export == nil {
			export = engine.trigger
		}
		all[scheme] = jobs.Engine{Open: engine.job, Source: export}
	}
	return all
}()
