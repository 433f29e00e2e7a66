package config

import (
	"os"
	"reflect"
	"testing"

	"tailrace/internal/schemagen"
)

func TestPublishedSchema(t *testing.T) {
	generator := schemagen.Generator{Special: func(g *schemagen.Generator, t reflect.Type) *schemagen.Schema {
		if takesOneOrMore(t) {
			return schemagen.OneOrMore(g.Of(t.Elem()))
		}
		return nil
	}}
	schema := generator.Generate("Tailrace config", reflect.TypeFor[document]())
	schema.CheckPublished(t, "../docs/config.schema.json")

	full, err := os.ReadFile("testdata/full.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for text, valid := range map[string]bool{
		string(full): true,
		`sources: [{name: a, url: "sqlite:a", capture: "${HOW}", tables: orders, connections: 2}]`: true,
		`{sources: [{name: a, url: "sqlite:a"}], context: {variables: [{name: n, default: 1}]}}`:   true,
		`{sources: [{name: a, url: "sqlite:a"}], context: {variables: [{kind: n}]}}`:               false,
		`sources: [{name: a, url: "sqlite:a", capture: wal}]`:                                      false,
		`sources: [{name: a, url: "sqlite:a", table: orders}]`:                                     false,
		`sources: [{name: a}]`: false,
	} {
		if err := schema.Validate([]byte(text)); valid != (err == nil) {
			t.Errorf("%s: %v", text, err)
		}
	}
}
