package config

import (
	"errors"
	"strings"

	"github.com/go-viper/mapstructure/v2"

	"tailrace/config/contexts"
	"tailrace/internal/fault"
)

// decodeSpec reads the context section, whose keys are those of a job's.
func decodeSpec(value any) (contexts.Spec, error) {
	var spec contexts.Spec
	decoder, err := mapstructure.NewDecoder(&mapstructure.DecoderConfig{Result: &spec, TagName: "yaml", ErrorUnused: true, WeaklyTypedInput: true})
	if err != nil {
		return spec, err
	}
	if err := decoder.Decode(value); err != nil {
		lines := strings.Split(err.Error(), "\n\n")
		return spec, errors.New(strings.ReplaceAll(strings.TrimPrefix(lines[len(lines)-1], "'' "), "\n", "; "))
	}
	return spec, nil
}

func (b *builder) reportUnusedVariables() {
	for _, name := range b.variables.Unused() {
		b.report("--context "+name, "the config neither declares nor uses this variable")
	}
}

// EndpointOf checks the address of a context's database.
func EndpointOf(address contexts.Address) (Endpoint, error) {
	b := builder{dir: address.Dir}
	endpoint := b.endpoint("", endpointEntry{URL: address.URL, Password: address.Password})
	if len(b.problems) > 0 {
		return endpoint, fault.Usage("%s", strings.Join(b.lines(), "; "))
	}
	return endpoint, nil
}
