package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/go-viper/mapstructure/v2"
	"github.com/spf13/viper"

	"tailrace/config/contexts"
	"tailrace/internal/fault"
)

// Load reads a config file and its context. A fault of the file is a [fault.Usage] that lists all problems.
func Load(ctx context.Context, path string, loader contexts.Loader) (*Config, error) {
	config, err := Outline(ctx, path, loader)
	if err == nil && config.Incomplete != nil {
		return nil, config.Incomplete
	}
	return config, err
}

// dispensable keys may hold secrets, or depend on an address that does. A command that only talks to the daemon needs none.
var dispensable = regexp.MustCompile(`^(listen|jobs)|^\w+\[\d+\]\.(url|password|password_file|hash_key|snapshot)$`)

// Outline is [Load] for someone who may lack the daemon's secrets; see [Config.Incomplete].
func Outline(ctx context.Context, path string, loader contexts.Loader) (*Config, error) {
	file, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	b := builder{dir: filepath.Dir(file)}
	written, err := b.read(file)
	if err != nil {
		return nil, fault.Usage("read the config %s: %w", path, err)
	}
	var mistake error
	if b.variables, err = loader.Load(ctx, written.Context, b.dir); err != nil {
		mistake, b.lacksValues = fmt.Errorf("the context of %s: %w", path, err), true
		// Of a context that is half loaded, only what overrides all else can be trusted.
		if b.variables, err = loader.Load(ctx, contexts.Spec{}, b.dir); err != nil {
			return nil, mistake
		}
	}
	if written.StateDir == "" {
		written.StateDir = strings.TrimSuffix(file, filepath.Ext(file)) + ".state"
	}
	config := b.config(written)
	config.Jobs = b.jobs(written.Jobs)
	if mistake == nil {
		if b.reportUnusedVariables(); len(b.problems) > 0 {
			mistake = fault.Usage("the config %s needs changes:\n  %s", path, strings.Join(b.lines(), "\n  "))
		}
	}
	if slices.ContainsFunc(b.problems, func(p problem) bool { return !b.lacksValues || !dispensable.MatchString(p.key) }) {
		return nil, mistake
	}
	config.Incomplete = mistake
	return config, nil
}

// read fails if the file is no YAML, and reports what is in the wrong place.
func (b *builder) read(file string) (written document, err error) {
	reader := viper.NewWithOptions(viper.WithDecoderRegistry(literalYAML{}))
	reader.SetConfigFile(file)
	reader.SetConfigType("yaml")
	if err := reader.ReadInConfig(); err != nil {
		return written, cmp.Or(errors.Unwrap(err), err)
	}
	b.reportDecodeErrors(reader.Unmarshal(&written, func(decoder *mapstructure.DecoderConfig) {
		decoder.WeaklyTypedInput, decoder.DecodeHook = false, reshape
	}))
	return written, nil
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
