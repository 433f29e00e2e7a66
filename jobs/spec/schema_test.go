package spec

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"tailrace/internal/schemagen"
)

func TestPublishedSchema(t *testing.T) {
	generator := schemagen.Generator{Special: func(g *schemagen.Generator, t reflect.Type) *schemagen.Schema {
		switch {
		case t == reflect.TypeFor[Text]():
			return schemagen.Scalar()
		case t == reflect.TypeFor[*yaml.Node]():
			return &schemagen.Schema{}
		case strings.HasPrefix(t.Name(), "Named["):
			return schemagen.Mapping(g.Of(t.Elem().Field(1).Type))
		case t.Kind() == reflect.Slice:
			return schemagen.OneOrMore(g.Of(t.Elem()))
		default:
			return nil
		}
	}}
	schema := generator.Generate("Tailrace job", reflect.TypeFor[Job]())
	schema.CheckPublished(t, "../../docs/job.schema.json")

	if schema.Validate([]byte("steps: [{name: a, read: {fiel: a.csv}}]")) == nil {
		t.Error("an unknown key passes")
	}
	examples, _ := filepath.Glob("../../examples/*.yaml")
	if len(examples) == 0 {
		t.Fatal("there are no examples")
	}
	for _, path := range examples {
		content, err := os.ReadFile(path)
		if err == nil {
			err = schema.Validate(content)
		}
		if err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}
