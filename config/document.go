package config

import "tailrace/config/contexts"

// unknownKeys collects the keys that no field claims.
type unknownKeys = map[string]any

// document and its entries are the file as written. Numbers too are text, so that they can be a ${VARIABLE}.
type document struct {
	Context     contexts.Spec     `mapstructure:"context" doc:"The variables, and where their values come from."`
	StateDir    string            `mapstructure:"state_dir" doc:"Holds each source's log and the status."`
	Listen      string            `mapstructure:"listen" doc:"HOST:PORT of the console and the metrics, or off."`
	ListenToken string            `mapstructure:"listen_token" doc:"Needed unless listen is a loopback address. Best a ${VARIABLE} or ENC(...)."`
	Sources     []sourceEntry     `mapstructure:"sources" doc:"The databases whose changes are captured."`
	Subscribers []subscriberEntry `mapstructure:"subscribers" doc:"The targets."`
	Jobs        []jobEntry        `mapstructure:"jobs" doc:"Batch jobs that the daemon runs on a schedule."`
	Unknown     unknownKeys       `mapstructure:",remain"`
}

type endpointEntry struct {
	URL          string `mapstructure:"url" required:"true" doc:"Such as postgres://USER@HOST/DB or sqlite:PATH."`
	Password     string `mapstructure:"password" doc:"Best a ${VARIABLE} or ENC(...)."`
	PasswordFile string `mapstructure:"password_file" doc:"Read for each new connection."`
}

type sourceEntry struct {
	Name             string             `mapstructure:"name" required:"true"`
	Endpoint         endpointEntry      `mapstructure:",squash"`
	Capture          string             `mapstructure:"capture" enum:"log,trigger"`
	Tables           []sourceTableEntry `mapstructure:"tables" doc:"Globs. One that starts with ! excludes."`
	AlterSource      string             `mapstructure:"alter_source" doc:"false forbids changes to the settings of your tables."`
	Connections      string             `mapstructure:"connections" doc:"How many connections a load or verify reads with."`
	MaxRowsPerSecond string             `mapstructure:"max_rows_per_second" doc:"How fast a load or verify reads."`
	Log              string             `mapstructure:"log" doc:"kafka://BROKER/TOPIC keeps the log there instead of on the local disk."`
	MaxLogSize       string             `mapstructure:"max_log_size" doc:"How large the log may grow, such as 20GB."`
	NewTables        string             `mapstructure:"new_tables" enum:"add,ignore"`
	PipelineID       string             `mapstructure:"pipeline_id" doc:"The 12 hex digits in the names of Tailrace's objects at the source, as check --sql prints them. By default they depend on the host and the state directory."`
	NewColumns       string             `mapstructure:"new_columns" enum:"add,ignore"`
	Unknown          unknownKeys        `mapstructure:",remain"`
}

type subscriberEntry struct {
	Name        string        `mapstructure:"name" required:"true"`
	Source      string        `mapstructure:"source" doc:"The name of a source."`
	Endpoint    endpointEntry `mapstructure:",squash"`
	Tables      []tableEntry  `mapstructure:"tables" doc:"Globs. One that starts with ! excludes."`
	Adopt       string        `mapstructure:"adopt" doc:"true takes over tables that already hold rows."`
	Reload      string        `mapstructure:"reload" doc:"auto, manual or a window such as 22:00-04:00."`
	Mode        string        `mapstructure:"mode" enum:"mirror,soft_delete,history,changelog"`
	Events      []string      `mapstructure:"events" doc:"Those of insert, update and delete that a changelog takes."`
	Schema      string        `mapstructure:"schema" doc:"The schema for all tables at the target."`
	HashKey     string        `mapstructure:"hash_key" doc:"The secret for hashed columns. Best a ${VARIABLE} or ENC(...)."`
	VerifyEvery string        `mapstructure:"verify_every" doc:"Such as 24h."`
	OnFull      string        `mapstructure:"on_full" enum:"hold,reload" doc:"Whether a full log holds capture back for this subscriber, or has it reload later."`
	Snapshot    string        `mapstructure:"snapshot" enum:"initial,never" doc:"never sends Kafka or Parquet only changes at first."`
	From        string        `mapstructure:"from" doc:"With snapshot: never, the commit time, LSN, binlog position or GTID set to start after."`
	Unknown     unknownKeys   `mapstructure:",remain"`
}
