package spec

import (
	"cmp"
	"fmt"
	"iter"
	"path/filepath"
	"slices"
	"strings"
)

// Name is that of the job's file, without its extension.
func (j *Job) Name() string { return strings.TrimSuffix(filepath.Base(j.Path), filepath.Ext(j.Path)) }

// Resolve finds a path that is relative to the job's file.
func (j *Job) Resolve(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(filepath.Dir(j.Path), path)
}

// All yields the steps in the order of the file, nested ones too.
func All(steps []*Step) iter.Seq[*Step] {
	return func(yield func(*Step) bool) {
		for _, step := range steps {
			if !yield(step) {
				return
			}
			for child := range All(step.Children()) {
				if !yield(child) {
					return
				}
			}
		}
	}
}

// Children are the steps of a group.
func (s *Step) Children() []*Step { return slices.Concat(s.Steps, s.Parallel) }

// Kind is the key that says what the step does.
func (s *Step) Kind() string {
	keys := given(s)
	return keys[slices.IndexFunc(keys, func(key string) bool { _, decides := stepForms[key]; return decides })]
}

// PerRow reports whether the lookup asks its database for each row.
func (l *Lookup) PerRow() bool { return l.Load == "per_row" }

// Maps reports whether the rows are anything but those that were read.
func (w *Write) Maps() bool {
	return w.When.Given() || w.Otherwise || w.Map != nil || w.Add != nil || w.Types != nil
}

// Label names the output for people.
func (w *Write) Label() string {
	return cmp.Or(w.Table.Source, w.File.Source, w.Cache.Source, w.Database.Source, "rows")
}

// The kinds of edge.
const (
	OnOK    = "ok"
	OnError = "error"
	After   = "after"
)

// Edge leads to a step from an earlier one of its list.
type Edge struct {
	From int
	Kind string
}

// Edges lists those that lead to one of the steps. In a sequence, a step that has
// none of its own follows the last step before it that does not handle an error.
func Edges(steps []*Step, at int, sequence bool) (edges []Edge) {
	step := steps[at]
	for i, names := range [][]Text{step.OnOK, step.OnError, step.After} {
		for _, name := range names {
			from := slices.IndexFunc(steps, func(s *Step) bool { return s.Name == name.Source })
			edges = append(edges, Edge{from, [...]string{OnOK, OnError, After}[i]})
		}
	}
	for from := at - 1; sequence && edges == nil && from >= 0; from-- {
		if !handlesError(steps, from) {
			edges = []Edge{{from, OnOK}}
		}
	}
	return edges
}

func handlesError(steps []*Step, at int) bool {
	return slices.ContainsFunc(Edges(steps, at, false), func(e Edge) bool {
		return e.Kind == OnError || e.Kind == OnOK && handlesError(steps, e.From)
	})
}

// Mermaid draws the plan.
func (j *Job) Mermaid() string { return "flowchart TD\n" + draw(j.Steps, true, "  ") }

func draw(steps []*Step, sequence bool, indent string) string {
	arrows := map[string]string{OnOK: "-->", OnError: "-. error .->", After: "-- after -->"}
	var text strings.Builder
	for at, step := range steps {
		label := step.Name + ": " + step.Kind()
		for _, key := range given(step) {
			if slices.Contains([]string{"if", "for_each", "while", "retry", "transaction"}, key) {
				label += ", " + key
			}
		}
		// The prefix keeps a name such as end from being a keyword.
		if children := step.Children(); len(children) > 0 {
			fmt.Fprintf(&text, "%ssubgraph s_%s [\"%s\"]\n%s%[1]send\n", indent, step.Name, label, draw(children, step.Steps != nil, indent+"  "))
		} else {
			fmt.Fprintf(&text, "%ss_%s[\"%s\"]\n", indent, step.Name, label)
		}
		for _, edge := range Edges(steps, at, sequence) {
			fmt.Fprintf(&text, "%ss_%s %s s_%s\n", indent, steps[edge.From].Name, arrows[edge.Kind], step.Name)
		}
	}
	return text.String()
}
