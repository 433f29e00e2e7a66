// Package schemagen derives the JSON Schema of a YAML file from the Go types
// that it is decoded into. Only tests import it: `make schemas` publishes the results.
//
// Besides its key, a field can have the tags doc, enum, required, and short,
// which lets that field's value stand for its whole struct.
package schemagen

import (
	"bytes"
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"
)

// Schema is the part of draft 7 that is needed.
type Schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Ref         string             `json:"$ref,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	AnyOf       []*Schema          `json:"anyOf,omitempty"`
	Items       *Schema            `json:"items,omitempty"`
	Properties  map[string]*Schema `json:"properties,omitempty"`
	Required    []string           `json:"required,omitempty"`
	// Additional is false, or the *Schema of a mapping's values.
	Additional  any                `json:"additionalProperties,omitempty"`
	Definitions map[string]*Schema `json:"definitions,omitempty"`
}

// Scalar is any single value, which the program reads as text.
func Scalar() *Schema { return &Schema{Type: []string{"string", "number", "boolean", "null"}} }

// Mapping has keys that the user chooses.
func Mapping(values *Schema) *Schema { return &Schema{Type: []string{"object"}, Additional: values} }

// OneOrMore is a list, or one item in its place.
func OneOrMore(item *Schema) *Schema {
	return &Schema{AnyOf: []*Schema{{Type: []string{"array"}, Items: item}, item}}
}

// Generator makes one schema.
type Generator struct {
	// Special, if set, describes the types that are decoded in a way of their own, and returns nil for others.
	Special func(g *Generator, t reflect.Type) *Schema

	definitions map[string]*Schema
}

// Generate returns the schema of a file that is decoded into the struct root.
func (g *Generator) Generate(title string, root reflect.Type) *Schema {
	g.definitions = map[string]*Schema{}
	schema := g.object(root)
	schema.Dialect, schema.Title, schema.Definitions = "http://json-schema.org/draft-07/schema#", title, g.definitions
	return schema
}

// Of describes one type.
func (g *Generator) Of(t reflect.Type) *Schema {
	if g.Special != nil {
		if special := g.Special(g, t); special != nil {
			return special
		}
	}
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return g.Of(t.Elem())
	case kind == reflect.String || t == reflect.TypeFor[time.Duration]():
		return Scalar()
	case kind == reflect.Bool:
		return &Schema{Type: []string{"boolean"}}
	case kind >= reflect.Int && kind <= reflect.Uint64:
		return &Schema{Type: []string{"integer"}}
	case kind == reflect.Float32 || kind == reflect.Float64:
		return &Schema{Type: []string{"number"}}
	case kind == reflect.Slice:
		return &Schema{Type: []string{"array", "null"}, Items: g.Of(t.Elem())}
	case kind == reflect.Map:
		return Mapping(g.Of(t.Elem()))
	case kind != reflect.Struct:
		return &Schema{}
	case t.Name() == "":
		return g.object(t)
	}
	if _, begun := g.definitions[t.String()]; !begun {
		g.definitions[t.String()] = nil
		g.definitions[t.String()] = g.object(t)
	}
	return &Schema{Ref: "#/definitions/" + t.String()}
}

func (g *Generator) object(t reflect.Type) *Schema {
	object := &Schema{Type: []string{"object"}, Properties: map[string]*Schema{}, Additional: false}
	if short := g.addFields(object, t); short != nil {
		return &Schema{AnyOf: []*Schema{object, short}}
	}
	return object
}

func (g *Generator) addFields(object *Schema, t reflect.Type) (short *Schema) {
	for field := range t.Fields() {
		key, flags, _ := strings.Cut(field.Tag.Get("yaml")+field.Tag.Get("mapstructure"), ",")
		if (flags == "inline" || flags == "squash") && field.Type.Kind() == reflect.Struct {
			g.addFields(object, field.Type)
		}
		if key == "" || key == "-" {
			continue
		}
		property := g.Of(field.Type)
		if choices := field.Tag.Get("enum"); choices != "" {
			property = &Schema{AnyOf: []*Schema{{Enum: strings.Split(choices, ",")}, {Type: []string{"string"}, Pattern: `\$\{`}}}
			if field.Type.Kind() == reflect.Slice {
				property = OneOrMore(property)
			}
		}
		if field.Tag.Get("short") != "" {
			short = new(*property)
		}
		if field.Tag.Get("required") != "" {
			object.Required = append(object.Required, key)
		}
		property.Description = field.Tag.Get("doc")
		object.Properties[key] = property
	}
	return short
}

// CheckPublished fails the test unless the file holds the schema. With TAILRACE_WRITE_SCHEMAS set it writes the file.
func (s *Schema) CheckPublished(t testing.TB, path string) {
	t.Helper()
	want, err := json.MarshalIndent(s, "", "  ")
	if want = append(want, '\n'); err == nil && os.Getenv("TAILRACE_WRITE_SCHEMAS") != "" {
		err = os.WriteFile(path, want, 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
	if published, err := os.ReadFile(path); err != nil || !bytes.Equal(published, want) {
		t.Errorf("%s is not current: run `make schemas`", path)
	}
}

// Validate judges a YAML document by the schema, as an editor would.
func (s *Schema) Validate(document []byte) error {
	var decoded any
	if err := yaml.Unmarshal(document, &decoded); err != nil {
		return err
	}
	both, err := json.Marshal([]any{s, decoded})
	if err != nil {
		return err
	}
	var plain [2]any
	if err := json.Unmarshal(both, &plain); err != nil {
		return err
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("schema.json", plain[0]); err != nil {
		return err
	}
	compiled, err := compiler.Compile("schema.json")
	if err != nil {
		return err
	}
	return compiled.Validate(plain[1])
}
