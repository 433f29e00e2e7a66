package main

import (
	"log/slog"

	"tailrace/apply/events"
	"tailrace/apply/events/clickhouse"
	"tailrace/apply/events/kafka"
	"tailrace/apply/events/parquet"
	"tailrace/capture"
	mysqllog "tailrace/capture/mysql"
	postgreslog "tailrace/capture/postgres"
	"tailrace/config"
	"tailrace/internal/daemon"
	"tailrace/internal/dialect"
	"tailrace/internal/dialect/duckdb"
	"tailrace/internal/dialect/mysql"
	"tailrace/internal/dialect/postgres"
	"tailrace/internal/dialect/sqlite"
	"tailrace/internal/fault"
	mysqltriggers "tailrace/triggers/mysql"
	postgrestriggers "tailrace/triggers/postgres"
	sqlitetriggers "tailrace/triggers/sqlite"
)

type sourceKind struct{ engine, capture string }

var sources = map[sourceKind]func(capture.Options) capture.Source{
	{config.Postgres, config.CaptureLog}:     postgreslog.New,
	{config.Postgres, config.CaptureTrigger}: postgrestriggers.New,
	{config.MySQL, config.CaptureLog}:        mysqllog.New,
	{config.MySQL, config.CaptureTrigger}:    mysqltriggers.New,
	{config.SQLite, config.CaptureTrigger}:   sqlitetriggers.New,
}

var targets = map[string]func(url func() (string, error), logger *slog.Logger) dialect.Database{
	config.Postgres: postgres.NewTarget,
	config.MySQL:    mysql.NewTarget,
	config.SQLite:   sqlite.NewTarget,
	config.DuckDB:   duckdb.NewTarget,
}

var eventTargets = map[string]func(events.Settings) (events.Target, error){
	config.Kafka:      kafka.New,
	config.Parquet:    parquet.New,
	config.S3:         parquet.New,
	config.ClickHouse: clickhouse.New,
}

var engines = daemon.Engines{
	Events: func(subscriber *config.Subscriber, settings events.Settings) (events.Target, error) {
		return eventTargets[subscriber.Engine()](settings)
	},
	Source: func(source *config.Source, options capture.Options) (capture.Source, error) {
		create := sources[sourceKind{source.Engine(), source.Capture}]
		if create == nil {
			return nil, fault.Usage("%s cannot be captured by %s", source.Endpoint, source.Capture)
		}
		return create(options), nil
	},
	Target: func(subscriber *config.Subscriber, logger *slog.Logger) (dialect.Database, error) {
		create := targets[subscriber.Engine()]
		if create == nil {
			return nil, fault.Usage("%s cannot be a target", subscriber.Endpoint)
		}
		return create(subscriber.Resolve, logger), nil
	},
}
