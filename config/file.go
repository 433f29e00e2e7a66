package config

import (
	"cmp"
	"errors"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/go-viper/mapstructure/v2"
	"github.com/spf13/viper"

	"tailrace/internal/fault"
)

// unknownKeys collects the keys that no field claims.
type unknownKeys = map[string]any

// document and its entries are the file as written. Numbers too are text, so that they can be a ${VARIABLE}.
type document struct {
	StateDir    string            `mapstructure:"state_dir"`
	Sources     []sourceEntry     `mapstructure:"sources"`
	Subscribers []subscriberEntry `mapstructure:"subscribers"`
	Unknown     unknownKeys       `mapstructure:",remain"`
}

type endpointEntry struct {
	URL          string `mapstructure:"url"`
	Password     string `mapstructure:"password"`
	PasswordFile string `mapstructure:"password_file"`
}

type sourceEntry struct {
	Name             string        `mapstructure:"name"`
	Endpoint         endpointEntry `mapstructure:",squash"`
	Capture          string        `mapstructure:"capture"`
	Tables           []tableEntry  `mapstructure:"tables"`
	AlterSource      string        `mapstructure:"alter_source"`
	Connections      string        `mapstructure:"connections"`
	MaxRowsPerSecond string        `mapstructure:"max_rows_per_second"`
	MaxLogSize       string        `mapstructure:"max_log_size"`
	NewTables        string        `mapstructure:"new_tables"`
	NewColumns       string        `mapstructure:"new_columns"`
	Unknown          unknownKeys   `mapstructure:",remain"`
}

type subscriberEntry struct {
	Name        string        `mapstructure:"name"`
	Source      string        `mapstructure:"source"`
	Endpoint    endpointEntry `mapstructure:",squash"`
	Tables      []tableEntry  `mapstructure:"tables"`
	Adopt       string        `mapstructure:"adopt"`
	Reload      string        `mapstructure:"reload"`
	VerifyEvery string        `mapstructure:"verify_every"`
	Unknown     unknownKeys   `mapstructure:",remain"`
}

type tableEntry struct {
	Name    string      `mapstructure:"name"`
	Unknown unknownKeys `mapstructure:",remain"`
}

// Load reads a config file. Its error is a [fault.Usage] that lists all problems.
func Load(path string) (*Config, error) {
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
	b := builder{dir: filepath.Dir(file), expands: true}
	b.reportDecodeErrors(err)
	if written.StateDir == "" {
		written.StateDir = strings.TrimSuffix(file, filepath.Ext(file)) + ".state"
	}
	config := b.config(written)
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
	case to.Kind() == reflect.String && (isList || isMap):
		return nil, errors.New("must be a single value")
	case to == reflect.TypeFor[[]tableEntry]() && isText:
		return []string{text}, nil
	case to == reflect.TypeFor[tableEntry]() && !isMap:
		return map[string]any{"name": value}, nil
	case to.Kind() == reflect.Slice && !isList:
		return nil, errors.New(`must be a list: start each entry with "- "`)
	case to.Kind() == reflect.Struct && !isMap:
		return nil, errors.New("must hold keys such as name and url")
	}
	return value, nil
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
