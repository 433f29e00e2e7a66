package jobs

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"tailrace/change"
	"tailrace/config/secret"
	"tailrace/internal/spelling"
	"tailrace/jobs/formula"
	"tailrace/jobs/spec"
)

// checker compiles all of a job without running any of it.
type checker struct {
	*frame
	problems *spec.Problems
	// later has the names whose values come only as the job runs. One that ends with a dot stands for all that it starts.
	later map[string]bool
	// types has those that a child job's variables will have.
	types map[string]change.Type
	// anyName says that the variables cannot be known yet.
	anyName bool
	// parents are the files of the jobs that lead to this one.
	parents []string
	shared  *wholeCheck
	// ahead is set if the check looks at the job's databases and files.
	ahead *foresight
	// columns are those of the current row, as far as they are known.
	columns map[string]change.Type
	// tolerant says that the job reckons with the step's failure, or may not run it.
	tolerant bool
}

// wholeCheck is what the checks of a job and its children share.
type wholeCheck struct {
	problems []error
	// caches has those that the steps so far write.
	caches map[string]bool
}

func check(root *frame, ahead *foresight) error {
	whole := &wholeCheck{caches: map[string]bool{}}
	checker{frame: root, later: map[string]bool{}, shared: whole, ahead: ahead}.whole()
	return errors.Join(whole.problems...)
}

func (c checker) whole() {
	c.problems, c.parents = &spec.Problems{Path: c.spec.Path}, append(slices.Clip(c.parents), c.spec.Path)
	for step := range spec.All(c.spec.Steps) {
		c.anyName = c.anyName || step.LoadContext != nil
		for _, entry := range step.Set {
			c = c.knowing(entry.Name)
		}
		c = c.knowing(cmp.Or(step.SQL, &spec.SQL{}).Into...)
	}
	c.templates(c.spec.CacheMemory)
	c.steps(c.spec.Steps)
	c.shared.problems = append(c.shared.problems, c.problems.Err())
}

func (c checker) note(at spec.Line, err error) {
	if c.ahead != nil {
		err = c.masked(err)
	}
	if c.ahead != nil && c.tolerant && err != nil {
		c.Logger.Warn("a step will fail if it runs with things as they are", "error", c.at(at, err))
	} else if located, found := errors.AsType[*spec.Problem](err); found && located.Path != c.spec.Path {
		c.shared.problems = append(c.shared.problems, err)
	} else if found {
		c.problems.Add(spec.Line{Number: located.Line}, "%w", located.Err)
	} else if err != nil {
		c.problems.Add(at, "%w", err)
	}
}

func (c checker) knowing(names ...string) checker {
	c.later, c.types = maps.Clone(c.later), maps.Clone(c.types)
	for _, name := range names {
		c.later[name] = true
		delete(c.types, name)
	}
	return c
}

func (c checker) names(name string) (*formula.Formula, error) {
	prefix, _, _ := strings.Cut(name, ".")
	value, found, _ := c.find(name) // The scope reports it.
	for _, column := range []string{name, strings.TrimPrefix(name, "row.")} {
		if t, isColumn := c.columns[column]; isColumn {
			return formula.Column(t, &change.Null), nil
		}
	}
	switch t, typed := c.types[name]; {
	case typed && !c.later["row."] && (c.later[name] || c.anyName):
		return formula.Column(t, &change.Null), nil
	case typed && !c.later["row."]:
		return formula.Constant(formula.Text(value.String())), nil
	case c.later[name] || c.later[prefix+"."] || !found && c.anyName && prefix != "steps":
		return formula.Unknown(), nil
	case found && prefix == "steps":
		return formula.Column(change.Type{Kind: value.Kind}, &change.Null), nil
	case found && c.anyName:
		return formula.Unknown(), nil
	case !found && c.columns != nil && prefix != "steps":
		return nil, errNoColumn(name, maps.Keys(c.columns))
	default:
		return c.scope(name)
	}
}

func (c checker) compile(compile func(string, formula.Scope) (*formula.Formula, error), scope formula.Scope, texts ...spec.Text) {
	for _, text := range texts {
		if text.Given() {
			_, err := compile(text.Source, scope)
			c.note(text.Line, err)
		}
	}
}

func (c checker) templates(texts ...spec.Text) {
	for _, text := range texts {
		if c.compile(formula.Template, c.names, text); secret.IsEncrypted(text.Source) {
			_, err := c.text(text)
			c.note(text.Line, err)
		}
	}
}

// known expands a text, if its value does not wait for the run.
func (c checker) known(text spec.Text) (_ string, known bool) {
	waits := false
	_, err := formula.Template(text.Source, watch(c.names, &waits))
	expanded, textErr := c.text(text)
	return expanded, !waits && err == nil && textErr == nil
}

func prefixed(prefix string, columns []change.Column) (names []string) {
	for _, column := range columns {
		names = append(names, prefix+column.Name)
	}
	return names
}

func values[T any](named spec.Named[T]) (all []T) {
	for _, entry := range named {
		all = append(all, entry.Value)
	}
	return all
}

func (c checker) steps(steps []*spec.Step) {
	handled := map[string]bool{}
	for _, step := range steps {
		for _, name := range slices.Concat(step.OnError, step.After) {
			handled[name.Source] = true
		}
	}
	for _, step := range steps {
		c := c
		c.compile(formula.Condition, c.names, step.If, step.While)
		c.tolerant = c.tolerant || handled[step.Name] || step.If.Given() || step.While.Given() || step.MayFail || step.Retry != nil || step.OnError != nil
		inner := c
		if loop := step.ForEach; loop != nil {
			c.templates(append(slices.Clip(loop.In), loop.Files)...)
			if inner = c.knowing(loop.As); loop.Rows != nil {
				inner = c.knowing(loop.As + ".")
				if columns := c.read(loop.Rows, c.names); columns != nil {
					inner = c.knowing(prefixed(loop.As+".", columns)...)
				}
			}
		}
		inner.action(step)
		inner.steps(step.Children())
	}
}

func (c checker) action(step *spec.Step) {
	c.templates(step.Run...)
	c.compile(formula.Compile, c.names, values(step.Set)...)
	c.syntaxOf(step.Transaction)
	for _, name := range step.Release {
		c.cache(name)
	}
	switch {
	case step.Read != nil:
		c.rows(step, nil, c.read(step.Read, c.names), step.Write...)
	case c.ahead != nil && c.foresee(step):
	case step.Copy != nil:
		c.templates(step.Copy.Tables...)
		c = c.knowing("table")
		c.rows(step, nil, c.read(step.Copy.From, c.names), step.Copy.To)
	case step.SQL != nil:
		c.templates(step.SQL.File)
		syntax, known := c.syntaxOf(step.SQL.Database)
		if _, found := c.known(step.SQL.File); known && found {
			_, err := c.scriptOf(step.SQL, syntax, c.names)
			c.note(step.SQL.Line, err)
		}
	case step.Migrate != nil:
		c.syntaxOf(step.Migrate.Database)
		c.templates(step.Migrate.Dir, step.Migrate.To)
		if dir, known := c.known(step.Migrate.Dir); known {
			_, err := listMigrations(c.spec.Resolve(dir))
			c.note(step.Migrate.Dir.Line, err)
		}
	case step.Job != nil:
		c.child(step.Job)
	case step.Warn != nil || step.Fail != nil:
		c.templates(cmp.Or(step.Warn, step.Fail).Message)
	}
}

func (c checker) child(child *spec.Child) {
	c.templates(values(child.Context)...)
	file, err := spec.Load(c.spec.Resolve(child.File.Source))
	if err == nil && slices.Contains(c.parents, file.Path) {
		err = errors.New("the job would run itself")
	}
	if _, located := errors.AsType[*spec.Problem](err); located {
		c.shared.problems = append(c.shared.problems, err)
		return
	} else if c.note(child.File.Line, err); err != nil {
		return
	}
	c = c.knowing()
	c.types = c.childTypes(child, file)
	for _, variable := range file.Context.Variables {
		c.later[variable.Name] = true
	}
	for _, entry := range child.Context {
		c.later[entry.Name] = true
	}
	if err := file.Context.Check(file.Resolve(".")); err != nil {
		c.shared.problems = append(c.shared.problems, &spec.Problem{Path: file.Path, Line: file.Context.Number, Err: err})
	}
	c.anyName = c.anyName || file.Context.Groups != nil || file.Context.Load != nil
	c.frame = &frame{job: newJob(c.run, file, c.context)}
	c.whole()
}

// childTypes knows that a variable is text in a child that does not declare it, whatever it was in the parent.
func (c checker) childTypes(child *spec.Child, file *spec.Job) map[string]change.Type {
	types, text := map[string]change.Type{}, change.Type{Kind: change.Text}
	if file.Context.Groups == nil { // They may declare any name.
		for name := range c.types {
			types[name] = text
		}
		for _, value := range c.context.Values() {
			if value.Origin != "" && len(c.parents) == 1 {
				types[value.Name] = text
			}
		}
		for _, entry := range child.Context {
			types[entry.Name] = text
		}
	}
	for _, variable := range file.Context.Variables {
		if t, err := spelling.ParseType(variable.Type); err == nil {
			types[variable.Name] = t
		}
	}
	return types
}
