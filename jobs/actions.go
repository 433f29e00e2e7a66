package jobs

import (
	"cmp"
	"context"
	"errors"
	"maps"

	"tailrace/jobs/formula"
	"tailrace/jobs/spec"
)

func (a *attempt) act(ctx context.Context) error {
	switch step := a.step; {
	case a.preview != nil && step == a.preview.step:
		return a.show(ctx)
	case a.preview != nil && !a.preview.needs(step):
		return nil
	case step.Read != nil:
		return a.flow(ctx)
	case step.Copy != nil:
		return a.copy(ctx)
	case step.SQL != nil:
		return a.sql(ctx)
	case step.Migrate != nil:
		return a.migrate(ctx)
	case step.Set != nil:
		return a.setAll()
	case step.LoadContext != nil:
		return a.context.Reload(ctx, *step.LoadContext)
	case step.Run != nil:
		return a.runProgram(ctx)
	case step.Job != nil:
		return a.runChild(ctx)
	case step.Release != nil:
		return a.release()
	case step.Warn != nil || step.Fail != nil:
		return a.announce()
	case step.Transaction.Given():
		return a.runInTransaction(ctx)
	default:
		return a.runGroup(ctx, a.frame, step.Children(), step.Steps != nil)
	}
}

func (a *attempt) runGroup(ctx context.Context, within *frame, steps []*spec.Step, sequence bool) (err error) {
	a.result.Counts, err = within.runSteps(ctx, steps, sequence)
	return err
}

func (a *attempt) runInTransaction(ctx context.Context) (err error) {
	if a.shared != nil {
		return errors.New("a transaction cannot stand within that of a parent job")
	}
	db, err := a.database(a.step.Transaction)
	if err != nil {
		return err
	}
	inner := *a.frame
	if a.preview != nil {
		inner.previewed = db
		return a.runGroup(ctx, &inner, a.step.Steps, true)
	} else if inner.shared, err = db.begin(ctx); err != nil {
		return err
	}
	inner.shared.group = a.frame
	if err = a.runGroup(ctx, &inner, a.step.Steps, true); err == nil {
		err = a.caches.requireReleased(inner.shared)
	}
	if err == nil {
		err = a.commit(ctx, &commitment{Steps: inner.shared.steps}, []*transaction{inner.shared}, nil)
	}
	return errors.Join(err, inner.shared.end(err == nil))
}

func (a *attempt) setAll() error {
	for _, entry := range a.step.Set {
		value, err := a.evaluate(entry.Value, formula.Compile)
		if err == nil {
			err = a.set(entry.Name, value)
		}
		if err != nil {
			return a.at(entry.Value.Line, err)
		}
	}
	return nil
}

func (a *attempt) announce() error {
	message := cmp.Or(a.step.Warn, a.step.Fail)
	text, err := a.text(message.Message)
	if text = a.context.Mask(text); err != nil {
		return err
	} else if a.step.Fail != nil {
		return &Failure{Message: text, Code: message.Code}
	}
	a.result.Code, a.result.Error = message.Code, text
	a.Logger.Warn(text, "step", a.path, "code", message.Code)
	return nil
}

func (a *attempt) runChild(ctx context.Context) error {
	file, err := spec.Load(a.spec.Resolve(a.step.Job.File.Source))
	if err != nil {
		return err
	}
	a.state.Lock()
	computed := maps.Clone(a.computed)
	a.state.Unlock()
	given := map[string]string{}
	for _, entry := range a.step.Job.Context {
		if given[entry.Name], err = a.text(entry.Value); err != nil {
			return err
		}
		delete(computed, entry.Name)
	}
	for _, variable := range file.Context.Variables {
		if value, found := computed[variable.Name]; found {
			given[variable.Name] = value.String()
			delete(computed, variable.Name)
		}
	}
	variables, err := a.context.Child(ctx, file.Context.Spec, file.Resolve("."), given)
	if err != nil {
		return err
	}
	child := *a.frame
	child.job, child.items, child.undo = newJob(a.run, file, variables), nil, nil
	child.computed = computed
	return a.runGroup(ctx, &child, file.Steps, true)
}
