package config

import (
	"errors"
	"fmt"
	"strings"
)

const defaultConnections = 4

func (b *builder) config(written document) *Config {
	reportUnknown[document](b, "", written.Unknown)
	config := &Config{StateDir: b.path("state_dir", written.StateDir)}
	config.Listen, config.ListenToken = b.listener(written)
	if len(written.Sources)+len(written.Jobs) == 0 {
		b.report("sources", "at least one is needed")
	}
	sourceNames, subscriberNames := map[string]bool{}, map[string]bool{}
	for i, entry := range written.Sources {
		config.Sources = append(config.Sources, b.source(fmt.Sprintf("sources[%d].", i), entry, sourceNames))
	}
	for i, entry := range written.Subscribers {
		at := fmt.Sprintf("subscribers[%d].", i)
		subscriber := b.subscriber(at, entry, subscriberNames)
		b.events(at, entry, &subscriber)
		b.link(at, &subscriber, config)
		b.checkModes(at, &subscriber)
		config.Subscribers = append(config.Subscribers, subscriber)
	}
	b.checkLogs(config, len(written.Jobs) > 0)
	return config
}

func (b *builder) source(at string, written sourceEntry, names map[string]bool) Source {
	reportUnknown[sourceEntry](b, at, written.Unknown)
	source := Source{
		Name:             b.name(at+"name", written.Name, names),
		Endpoint:         b.endpoint(at, written.Endpoint),
		AlterSource:      b.truth(at+"alter_source", written.AlterSource, true),
		Connections:      b.count(at+"connections", written.Connections, 1, defaultConnections),
		MaxRowsPerSecond: b.count(at+"max_rows_per_second", written.MaxRowsPerSecond, 0, 0),
		MaxLogBytes:      b.size(at+"max_log_size", written.MaxLogSize, 0),
		NewTables:        b.choice(at+"new_tables", written.NewTables, Add, Ignore),
		NewColumns:       b.choice(at+"new_columns", written.NewColumns, Add, Ignore),
		PipelineID:       b.text(at+"pipeline_id", written.PipelineID),
		Capture:          b.choice(at+"capture", written.Capture, CaptureLog, CaptureTrigger),
	}
	source.Tables, source.Rules = b.sourceTables(at+"tables", written.Tables)
	if id := source.PipelineID; id != "" && (len(id) != 12 || strings.Trim(id, "0123456789abcdef") != "") {
		b.report(at+"pipeline_id", "must be the 12 hex digits that `tailrace check --sql` prints, in quotes")
	}
	if written.Log != "" {
		address, err := normalURL(b.text(at+"log", written.Log), b.dir)
		if source.Log.URL = address; source.Log.Engine() != Kafka {
			err = errors.New("must be kafka://BROKER/TOPIC, or left out for the local disk")
		}
		b.check(at+"log", err)
	}
	switch source.Engine() {
	case SQLite:
		source.Capture = CaptureTrigger
	case DuckDB:
		b.report(at+"url", "DuckDB can only be a target; a source is PostgreSQL, MySQL, SQL Server or SQLite")
	case Pull, Kafka, Parquet, S3, ClickHouse:
		b.report(at+"url", "%s can only be a target; a source is PostgreSQL, MySQL, SQL Server or SQLite", source.Engine())
	}
	return source
}

func (b *builder) subscriber(at string, written subscriberEntry, names map[string]bool) Subscriber {
	reportUnknown[subscriberEntry](b, at, written.Unknown)
	reload, err := ParseReloadPolicy(b.text(at+"reload", written.Reload))
	b.check(at+"reload", err)
	tables, rules := b.shaping(at, written)
	return Subscriber{
		Name:        b.name(at+"name", written.Name, names),
		Source:      b.text(at+"source", written.Source),
		Endpoint:    b.endpoint(at, written.Endpoint),
		Tables:      tables,
		Rules:       rules,
		Adopt:       b.truth(at+"adopt", written.Adopt, false),
		Reload:      reload,
		VerifyEvery: b.duration(at+"verify_every", written.VerifyEvery),
	}
}

// link finds the subscriber's source, which need not be named if there is only one.
func (b *builder) link(at string, subscriber *Subscriber, config *Config) {
	var names []string
	for _, source := range config.Sources {
		names = append(names, source.Name)
	}
	if subscriber.Source == "" && len(names) == 1 {
		subscriber.Source = names[0]
	}
	switch source := config.Source(subscriber.Source); {
	case len(names) == 0:
	case source == nil:
		b.report(at+"source", "is %q, but must be %s", subscriber.Source, strings.Join(names, " or "))
	case subscriber.URL != "" && subscriber.sameDatabase(source.Endpoint):
		b.report(at+"url", "is the same database as the source: a target must be another one")
	}
}

func (b *builder) endpoint(at string, written endpointEntry) Endpoint {
	endpoint := Endpoint{
		Password:     b.text(at+"password", written.Password),
		PasswordFile: b.path(at+"password_file", written.PasswordFile),
	}
	if written.URL == "" {
		b.report(at+"url", "is missing")
	}
	var err error
	endpoint.URL, err = normalURL(b.text(at+"url", written.URL), b.dir)
	b.check(at+"url", err)
	passwords := 0
	for _, given := range []string{endpoint.Password, endpoint.PasswordFile, endpoint.URLPassword()} {
		passwords += min(len(given), 1)
	}
	if passwords > 0 && endpoint.Path() != "" {
		b.report(at+"password", "a database file takes no password")
	} else if passwords > 1 {
		b.report(at+"password", "give it once: in the url, as password or as password_file")
	}
	return endpoint
}
