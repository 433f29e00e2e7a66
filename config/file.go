package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/go-viper/mapstructure/v2"
	"github.com/spf13/viper"

	"tailrace/config/contexts"
	"tailrace/internal/fault"
)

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

// LoadWith reads a config file and its context. A fault of the file is a [fault.Usage] that lists all problems.
func LoadWith(ctx context.Context, path string, loader contexts.Loader) (*Config, error) {
	file, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	reader := viper.NewWithOptions(viper.WithDecoderRegistry(literalYAML{}))
	reader.SetConfigFile(file)
	reader.SetConfigType("yaml")
	if err := reader.ReadInConfig(); err != nil {
		return nil, fault.Usage("read the config %s: %w", path, cmp.Or(errors.Unwrap(err), err))
	}
	var written document
	err = reader.Unmarshal(&written, func(decoder *mapstructure.DecoderConfig) {
		decoder.WeaklyTypedInput, decoder.DecodeHook = false, reshape
	})
	b := builder{dir: filepath.Dir(file)}
	b.reportDecodeErrors(err)
	if b.variables, err = loader.Load(ctx, written.Context, b.dir); err != nil {
		return nil, fmt.Errorf("the context of %s: %w", path, err)
	}
	if written.StateDir == "" {
		written.StateDir = strings.TrimSuffix(file, filepath.Ext(file)) + ".state"
	}
	config := b.config(written)
	config.Jobs = b.jobs(written.Jobs)
	b.reportUnusedVariables()
	if len(b.problems) > 0 {
		return nil, fault.Usage("the config %s needs changes:\n  %s", path, strings.Join(b.lines(), "\n  "))
	}
	return config, nil
}

// reshape admits the short forms, and words what does not fit without quoting a value, which may be a password.
func reshape(from, to reflect.Type, value any) (any, error) {
	isList, isMap := from.Kind() == reflect.Slice, from.Kind() == reflect.Map
	text, isText := value.(string)
	switch {
	case to == reflect.TypeFor[contexts.Spec]() && isMap:
		return decodeSpec(value)
	case to.Kind() == reflect.String && (isList || isMap):
		return nil, errors.New("must be a single value")
	case takesOneOrMore(to) && isText:
		return []string{text}, nil
	case (to == reflect.TypeFor[tableEntry]() || to == reflect.TypeFor[sourceTableEntry]()) && !isMap:
		return map[string]any{"name": value}, nil
	case to.Kind() == reflect.Slice && !isList:
		return nil, errors.New(`must be a list: start each entry with "- "`)
	case to.Kind() == reflect.Struct && !isMap:
		return nil, errors.New("must hold keys such as name and url")
	}
	return value, nil
}

func takesOneOrMore(list reflect.Type) bool {
	return list == reflect.TypeFor[[]tableEntry]() || list == reflect.TypeFor[[]sourceTableEntry]() || list == reflect.TypeFor[[]string]()
}

func (b *builder) reportDecodeErrors(err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, part := range joined.Unwrap() {
			b.reportDecodeErrors(part)
		}
		return
	}
	if failure, ok := err.(*mapstructure.DecodeError); ok { //nolint:errorlint // This walks the tree itself.
		b.report(failure.Name(), "%v", failure.Unwrap())
	} else if inner := errors.Unwrap(err); inner != nil {
		b.reportDecodeErrors(inner)
	} else if err != nil {
		b.report("file", "%v", err)
	}
}

func reportUnknown[Entry any](b *builder, prefix string, unknown unknownKeys) {
	for _, key := range slices.Sorted(maps.Keys(unknown)) {
		b.report(prefix+key, "unknown key; the keys here are %s", strings.Join(keysOf(reflect.TypeFor[Entry]()), ", "))
	}
}

func keysOf(entry reflect.Type) []string {
	var keys []string
	for field := range entry.Fields() {
		switch key := field.Tag.Get("mapstructure"); key {
		case ",squash":
			keys = append(keys, keysOf(field.Type)...)
		case ",remain":
		default:
			keys = append(keys, key)
		}
	}
	return keys
}
