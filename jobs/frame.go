package jobs

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"

	"tailrace/change"
	"tailrace/config/contexts"
	"tailrace/config/secret"
	"tailrace/jobs/formula"
	"tailrace/jobs/spec"
)

// job is one execution of a job file.
type job struct {
	*run
	spec    *spec.Job
	context *contexts.Context

	state sync.Mutex
	// computed has the variables that steps have set and the context does not have.
	computed map[string]formula.Value
	results  map[string]Result
}

func newJob(shared *run, file *spec.Job, variables *contexts.Context) *job {
	j := &job{run: shared, spec: file, context: variables, computed: map[string]formula.Value{}, results: map[string]Result{}}
	for step := range spec.All(file.Steps) {
		j.results[step.Name] = Result{Status: statusPending}
	}
	return j
}

// frame is a place in a running job. It is copied on the way down.
type frame struct {
	*job
	step *spec.Step
	// path tells this execution of the step from all others, and is the same in the next run.
	path string
	// items has the variables of the enclosing loops.
	items map[string]formula.Value
	// loops has the paths of the enclosing ones with a for_each, also those of parent jobs, if a step within reads changes.
	loops []string
	// shared is the transaction of an enclosing group, which holds a slot for all of its steps.
	shared *transaction
	// previewed is the database of an enclosing group's transaction, which a preview does not begin.
	previewed *database
	// own has the transactions that the step itself has open.
	own map[*database]*transaction
	// opened has the [stamp] of each file that the step has read.
	opened map[string]bool
	// taken says that the step has read rows that no rerun would find once it has committed.
	taken *atomic.Bool
	// snapshot is where a copy reads its tables.
	snapshot *transaction
	// handler is the path of the innermost step, this one included, that runs although an earlier one has failed the job.
	handler string
	// undo takes back what the innermost step with a retry has done to variables and results. The job's state guards it.
	undo *[]func()
}

func (f *frame) with(items map[string]formula.Value) *frame {
	inner := *f
	inner.items = make(map[string]formula.Value, len(f.items)+len(items))
	maps.Copy(inner.items, f.items)
	maps.Copy(inner.items, items)
	return &inner
}

// at gives an error a line of the job's file, unless it has one.
func (j *job) at(line spec.Line, err error) error {
	if _, located := errors.AsType[*spec.Problem](err); located || err == nil {
		return err
	}
	return &spec.Problem{Path: j.spec.Path, Line: line.Number, Err: err}
}

// find returns a variable, or a result of a step.
func (f *frame) find(name string) (_ formula.Value, found bool, _ error) {
	if value, found := f.items[name]; found {
		return value, true, nil
	}
	f.state.Lock()
	defer f.state.Unlock()
	if value, found := f.computed[name]; found {
		return value, true, nil
	}
	if rest, found := strings.CutPrefix(name, "steps."); found {
		step, field, _ := strings.Cut(rest, ".")
		result, exists := f.results[step]
		value, known := result.fields()[field]
		return value, exists && known, nil
	}
	variable, found, err := f.context.Lookup(name)
	if !found || err != nil {
		return formula.Value{}, found, err
	}
	return formula.Of(variable.Type.Kind, variable.Cell()), true, nil
}

// scope is a [formula.Scope] of the variables as they are now.
func (f *frame) scope(name string) (*formula.Formula, error) {
	value, found, err := f.find(name)
	switch {
	case err != nil:
		return nil, err
	case !found && strings.HasPrefix(name, "steps.") && strings.HasSuffix(name, ".last_insert_id"):
		return nil, fmt.Errorf("there is no %s: only MySQL and SQLite report one, so take the id with RETURNING or OUTPUT, and into", name)
	case !found && strings.HasPrefix(name, "steps."):
		return nil, fmt.Errorf("there is no %s: after a step's name comes read, inserted, updated, deleted, rejected, status, error, code or last_insert_id", name)
	case !found && !f.spec.Context.Relaxed:
		return nil, fmt.Errorf("there is no variable %s", name)
	}
	return formula.Constant(value), nil
}

// assignment is a variable's new value, as the journal keeps it.
type assignment struct {
	Name string      `json:"name"`
	Kind change.Kind `json:"kind,omitempty"`
	Cell change.Cell `json:"cell"`
}

func (f *frame) assign(a assignment) error {
	value := formula.Of(a.Kind, a.Cell)
	f.state.Lock()
	defer f.state.Unlock()
	if f.context.Has(a.Name) {
		earlier, _, err := f.context.Lookup(a.Name)
		f.onRetry(func() { f.context.Restore(earlier) })
		return errors.Join(err, f.context.Set(a.Name, value.String()))
	}
	put(f, f.computed, a.Name, value)
	return nil
}

func (f *frame) onRetry(undo ...func()) {
	if f.undo != nil {
		*f.undo = append(*f.undo, undo...)
	}
}

// put sets a variable or result until a retry.
func put[V formula.Value | Result](f *frame, values map[string]V, name string, value V) {
	earlier, had := values[name]
	values[name] = value
	f.onRetry(func() {
		if values[name] = earlier; !had {
			delete(values, name)
		}
	})
}

func (f *frame) assignAll(assignments []assignment) error {
	for _, a := range assignments {
		if err := f.assign(a); err != nil {
			return err
		}
	}
	return nil
}

// maskedError has a text in which secrets are masked.
type maskedError struct {
	error
	text string
}

func (e maskedError) Error() string { return e.text }
func (e maskedError) Unwrap() error { return e.error }

func (j *job) masked(err error) error {
	if err == nil {
		return nil
	} else if text := j.context.Mask(err.Error()); text != err.Error() {
		return maskedError{err, text}
	}
	return err
}

func (f *frame) evaluate(text spec.Text, compile func(string, formula.Scope) (*formula.Formula, error)) (formula.Value, error) {
	compiled, err := compile(text.Source, f.scope)
	if err != nil {
		return formula.Value{}, f.at(text.Line, err)
	}
	value, err := compiled.Eval()
	return value, f.at(text.Line, err)
}

func (f *frame) holds(condition spec.Text) (bool, error) {
	compiled, err := formula.Condition(condition.Source, f.scope)
	if err != nil {
		return false, f.at(condition.Line, err)
	}
	holds, err := compiled.Holds()
	return holds, f.at(condition.Line, err)
}

// text decrypts or expands a text.
func (f *frame) text(text spec.Text) (string, error) {
	if secret.IsEncrypted(text.Source) {
		plain, err := f.context.Expand(text.Source)
		return plain, f.at(text.Line, err)
	}
	value, err := f.evaluate(text, formula.Template)
	return value.String(), err
}

func (f *frame) texts(texts ...spec.Text) ([]string, error) {
	expanded := make([]string, len(texts))
	for i, text := range texts {
		var err error
		if expanded[i], err = f.text(text); err != nil {
			return nil, err
		}
	}
	return expanded, nil
}

func (f *frame) filePath(text spec.Text) (string, error) {
	path, err := f.text(text)
	return f.spec.Resolve(path), err
}
