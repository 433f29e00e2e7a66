package spec

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"tailrace/internal/textfile"
)

// Problem is a fault at a line of a file.
type Problem struct {
	Path string
	Line int
	Err  error
}

func (p *Problem) Error() string {
	path := p.Path
	if here, err := os.Getwd(); err == nil {
		path = strings.TrimPrefix(path, here+string(filepath.Separator))
	}
	return fmt.Sprintf("%s:%d: %v", path, p.Line, p.Err)
}

func (p *Problem) Unwrap() error { return p.Err }

// Problems gathers those of one file.
type Problems struct {
	Path  string
	found []error
}

// Add notes a problem.
func (p *Problems) Add(at Line, format string, args ...any) {
	p.found = append(p.found, &Problem{p.Path, at.Number, fmt.Errorf(format, args...)})
}

// Err has all problems by line, or is nil.
func (p *Problems) Err() error {
	slices.SortStableFunc(p.found, func(a, b error) int { return a.(*Problem).Line - b.(*Problem).Line }) //nolint:errorlint // Add made them.
	return errors.Join(slices.CompactFunc(p.found, func(a, b error) bool { return a.Error() == b.Error() })...)
}

// Load reads a job file, and checks its keys and its plan.
func Load(path string) (*Job, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	content, err := textfile.Read(path, "")
	if err != nil {
		return nil, err
	}
	job, d := &Job{Path: path}, decoder{&Problems{Path: path}}
	for documents := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var root yaml.Node
		if err := documents.Decode(&root); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			line, message := 1, strings.TrimPrefix(err.Error(), "yaml: ")
			if n, _ := fmt.Sscanf(message, "line %d:", &line); n == 1 {
				_, message, _ = strings.Cut(message, ": ")
			}
			return nil, &Problem{path, line, fmt.Errorf("%s (a value with ${...} between [ ] or { }, or with a colon and a space, needs quotes)", message)}
		}
		if job.Steps != nil && root.Content[0].Tag != "!!null" {
			d.Add(Line{root.Line}, "the file holds a second document: remove the --- before it")
		} else if root.Content[0].Tag != "!!null" {
			d.decode(root.Content[0], reflect.ValueOf(job).Elem(), "")
		}
	}
	if d.found == nil && len(job.Steps) == 0 {
		d.Add(Line{1}, "the job has no steps")
	}
	if d.found == nil {
		checker{d.Problems, map[string]bool{}}.steps(job.Steps)
	}
	return job, d.Err()
}

// decoder differs from the library's in that it keeps lines, order and the text
// of scalars, and takes one item for a list and a scalar for a struct's short field.
type decoder struct{ *Problems }

func (d decoder) decode(node *yaml.Node, into reflect.Value, tag reflect.StructTag) {
	at := Line{node.Line}
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	named, isNamed := into.Addr().Interface().(interface{ decode(decoder, *yaml.Node) })
	switch t := into.Type(); {
	case strings.HasPrefix(node.Tag, "!") && !strings.HasPrefix(node.Tag, "!!"):
		d.Add(at, "a value that starts with ! needs quotes")
	case t == reflect.TypeFor[*yaml.Node]():
		into.Set(reflect.ValueOf(node))
	case node.Tag == "!!null":
		d.Add(at, "a value is missing")
	case t.Kind() == reflect.Pointer:
		into.Set(reflect.New(t.Elem()))
		d.decode(node, into.Elem(), tag)
	case isNamed:
		named.decode(d, node)
	case t.Kind() == reflect.Slice:
		items := node.Content
		if node.Kind != yaml.SequenceNode {
			items = []*yaml.Node{node}
		}
		into.Set(reflect.MakeSlice(t, len(items), len(items)))
		for i, item := range items {
			d.decode(item, into.Index(i), tag)
		}
	case t.Kind() == reflect.Struct && t != reflect.TypeFor[Text]():
		d.decodeStruct(node, into)
	case node.Kind != yaml.ScalarNode:
		d.Add(at, "a single value is needed here: put quotes around one that starts with [ or {")
	default:
		d.decodeScalar(node, into, tag.Get("enum"))
	}
}

func (n *Named[T]) decode(d decoder, node *yaml.Node) {
	for key, value := range d.pairs(node) {
		entry := Entry[T]{Name: key.Value}
		d.decode(value, reflect.ValueOf(&entry.Value).Elem(), "")
		*n = append(*n, entry)
	}
}

func (d decoder) decodeScalar(node *yaml.Node, into reflect.Value, enum string) {
	switch at := (Line{node.Line}); {
	case into.Kind() == reflect.Struct:
		if node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
			at.Number++
		}
		into.Set(reflect.ValueOf(Text{at, node.Value}))
	case enum != "" && !slices.Contains(strings.Split(enum, ","), node.Value):
		d.Add(at, "%q is not one of %s", node.Value, strings.ReplaceAll(enum, ",", ", "))
	case into.Kind() == reflect.String:
		into.SetString(node.Value)
	case node.Tag == "!!float" || node.Decode(into.Addr().Interface()) != nil || into.CanInt() && into.Int() < 0:
		wanted := map[reflect.Kind]string{reflect.Bool: "true or false", reflect.Int64: "a duration such as 30s"}[into.Kind()]
		d.Add(at, "%q is not %s", node.Value, cmp.Or(wanted, "a whole number of 0 or more"))
	}
}

func (d decoder) pairs(node *yaml.Node) func(yield func(key, value *yaml.Node) bool) {
	return func(yield func(key, value *yaml.Node) bool) {
		if node.Kind != yaml.MappingNode {
			d.Add(Line{node.Line}, "keys with values are needed here")
			return
		}
		seen := map[string]bool{}
		for i := 0; i < len(node.Content); i += 2 {
			if key := node.Content[i]; seen[key.Value] {
				d.Add(Line{key.Line}, "%s is given twice", key.Value)
			} else if seen[key.Value] = true; !yield(key, node.Content[i+1]) {
				return
			}
		}
	}
}

// keyed lists the fields that have a key, those of inline structs too.
func keyed(t reflect.Type) []reflect.StructField {
	return slices.DeleteFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { return keyOf(f) == "" || keyOf(f) == "-" })
}

func keyOf(field reflect.StructField) string {
	key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
	return key
}

func (d decoder) decodeStruct(node *yaml.Node, into reflect.Value) {
	if line := into.FieldByName("Line"); line.IsValid() && line.Type() == reflect.TypeFor[Line]() {
		line.Set(reflect.ValueOf(Line{node.Line}))
	}
	fields := keyed(into.Type())
	if node.Kind == yaml.ScalarNode && fields[0].Tag.Get("short") != "" {
		d.decode(node, into.FieldByIndex(fields[0].Index), fields[0].Tag)
		return
	}
	missing := slices.Clone(fields)
	for key, value := range d.pairs(node) {
		named := func(f reflect.StructField) bool { return keyOf(f) == key.Value }
		if at := slices.IndexFunc(fields, named); at >= 0 {
			d.decode(value, into.FieldByIndex(fields[at].Index), fields[at].Tag)
			missing = slices.DeleteFunc(missing, named)
			continue
		}
		var keys []string
		for _, field := range fields {
			keys = append(keys, keyOf(field))
		}
		d.Add(Line{key.Line}, "unknown key %s: the keys here are %s", key.Value, strings.Join(keys, ", "))
	}
	for _, field := range missing {
		if field.Tag.Get("required") != "" && node.Kind == yaml.MappingNode {
			d.Add(Line{node.Line}, "%s is missing", keyOf(field))
		}
	}
}

// given lists the keys of a struct that have a value.
func given(object any) (keys []string) {
	value := reflect.Indirect(reflect.ValueOf(object))
	for _, field := range keyed(value.Type()) {
		if !value.FieldByIndex(field.Index).IsZero() {
			keys = append(keys, keyOf(field))
		}
	}
	return keys
}
