package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"sync"
	"time"

	"tailrace/jobs/spec"
)

// node is a step of a list that is running. Its fields are final once ended is closed.
type node struct {
	ended chan struct{}
	// result has no status if the edges kept the step from running.
	result Result
	// err is nil if the step may fail.
	err error
	// tainted says that this step, or one that leads to it, has failed the job.
	tainted bool
}

func (f *frame) runList(ctx context.Context, steps []*spec.Step, sequence bool) error {
	_, err := f.runSteps(ctx, steps, sequence)
	return err
}

// runSteps starts each step as soon as its edges allow. A failure stops only the steps that depend on it.
func (f *frame) runSteps(ctx context.Context, steps []*spec.Step, sequence bool) (sum Counts, err error) {
	nodes := make([]*node, len(steps))
	var running sync.WaitGroup
	for at, step := range steps {
		n := &node{ended: make(chan struct{})}
		nodes[at] = n
		running.Go(func() {
			defer close(n.ended)
			if !n.await(step, spec.Edges(steps, at, sequence), nodes) || ctx.Err() != nil {
				return
			}
			inner := *f
			if inner.step, inner.path = step, path.Join(f.path, step.Name); n.tainted {
				inner.handler = inner.path
				defer f.journal.forget(inner.handler)
			}
			n.result, n.err = inner.runStep(ctx)
			n.tainted = n.tainted || n.err != nil
			f.state.Lock()
			defer f.state.Unlock()
			put(f, f.results, step.Name, n.result)
		})
	}
	running.Wait()
	for _, n := range nodes {
		sum.add(n.result.Counts)
		err = errors.Join(err, n.err)
	}
	return sum, cmp.Or(err, ctx.Err())
}

// await reports whether the step is to run.
func (n *node) await(step *spec.Step, edges []spec.Edge, nodes []*node) bool {
	allowed, triggered := true, step.OnError == nil
	for _, edge := range edges {
		from := nodes[edge.From]
		<-from.ended
		n.tainted = n.tainted || from.tainted
		switch status := from.result.Status; {
		case edge.Kind == spec.OnError:
			triggered = triggered || status == statusFailed
		case edge.Kind == spec.OnOK && len(step.OnOK) > 0:
			allowed = allowed && (status == statusOK || status == statusSkipped)
		case edge.Kind == spec.OnOK:
			allowed = allowed && status != "" && !from.tainted
		}
	}
	return allowed && triggered
}

// runStep obeys the step's condition and loop.
func (f *frame) runStep(ctx context.Context) (total Result, err error) {
	if f.step.If.Given() {
		if holds, err := f.holds(f.step.If); err != nil {
			return failed(total, err), err
		} else if !holds {
			return Result{Status: statusSkipped}, nil
		}
	}
	total.Status = statusOK
	round := func(inner *frame) error {
		result, err := inner.runOnce(ctx)
		total.add(result.Counts)
		total.LastInsertID, total.NoInsertID = cmp.Or(result.LastInsertID, total.LastInsertID), total.NoInsertID || result.NoInsertID
		if total.Status == statusOK {
			total.Status, total.Error, total.Code = result.Status, result.Error, result.Code
		}
		return cmp.Or(err, ctx.Err())
	}
	switch {
	case f.step.ForEach != nil:
		err = f.forEach(ctx, round)
	case f.step.While.Given():
		err = f.while(round)
	default:
		err = round(f)
	}
	return failed(total, err), err
}

func failed(result Result, err error) Result {
	if err != nil {
		result.Status, result.Error, result.Code = statusFailed, err.Error(), Code(err)
	}
	return result
}

func (f *frame) while(round func(*frame) error) error {
	for n := 1; ; n++ {
		if holds, err := f.holds(f.step.While); err != nil || !holds {
			return err
		}
		inner := *f
		inner.path += "[" + strconv.Itoa(n) + "]"
		if err := round(&inner); err != nil || f.preview != nil {
			return err
		}
	}
}

// runOnce does the step, unless this run has done it before it was resumed or a group was retried.
func (f *frame) runOnce(ctx context.Context) (Result, error) {
	if done := f.journal.find(f.path); done != nil {
		return done.Result, f.assignAll(done.Assigned)
	}
	began := time.Now()
	a, err := f.retry(ctx)
	a.result.Status = statusOK
	if a.result = failed(a.result, err); err != nil && f.step.MayFail && ctx.Err() == nil && f.shared == nil && f.preview == nil {
		f.Logger.Warn("step failed, and the job goes on", "step", f.path, "error", err)
		if err = nil; a.consumed == nil && readsChanges(f.spec, []*spec.Step{f.step}) {
			f.feeds.missed.Store(true)
		}
	}
	if f.step.Children() != nil || f.step.Job != nil || f.preview != nil {
		return a.result, err
	}
	return a.result, errors.Join(err, a.record(began, err == nil))
}

func (a *attempt) entry(ok bool) *StepRecord {
	return &StepRecord{
		Path: a.path, Result: a.result, Assigned: a.assigned, UsedCaches: a.usedCaches, Consumed: a.consumed,
		Done: ok && a.step.LoadContext == nil,
	}
}

// record tells the log and the journal, once the step's work is committed.
func (a *attempt) record(began time.Time, ok bool) error {
	entry := a.entry(ok)
	if entry.Took = time.Since(began); a.shared != nil {
		a.shared.turn.Lock()
		a.shared.steps = append(a.shared.steps, new(*entry))
		a.shared.turn.Unlock()
	}
	if a.result.Status == statusOK && a.step.Warn == nil {
		details := []any{"step", a.path}
		for _, name := range []string{"read", "inserted", "updated", "deleted", "rejected"} {
			if count := a.result.fields()[name].String(); count != "0" {
				details = append(details, name, count)
			}
		}
		a.Logger.Info("step done", append(details, "took", entry.Took.Round(time.Millisecond))...)
	}
	return a.whenSettled(func(committed bool) error {
		if !committed && ok {
			entry.Status, entry.Done = "rolled back", false
		}
		return a.journal.add(entry, a.handler)
	})
}

func (f *frame) retry(ctx context.Context) (*attempt, error) {
	inner := *f
	var undo []func()
	if f.step.Retry != nil {
		inner.undo = &undo
		defer func() {
			f.state.Lock()
			defer f.state.Unlock()
			f.onRetry(undo...)
		}()
	}
	for tries := 1; ; tries++ {
		a := &attempt{frame: &inner}
		err := a.perform(ctx)
		if err == nil || f.step.Retry == nil || tries > f.step.Retry.Times || ctx.Err() != nil || f.shared != nil || f.preview != nil {
			return a, err
		}
		f.Logger.Warn("step failed, and will be tried again", "step", f.path, "error", err)
		select {
		case <-time.After(cmp.Or(f.step.Retry.Wait, time.Second)):
		case <-ctx.Done():
			return a, err
		}
		f.state.Lock()
		for _, takeBack := range slices.Backward(undo) {
			takeBack()
		}
		undo = nil
		f.state.Unlock()
	}
}

func (a *attempt) perform(ctx context.Context) error {
	onlyWaits := a.step.Children() != nil && !a.step.Transaction.Given() || a.step.Job != nil
	if a.shared == nil && !onlyWaits && a.preview == nil {
		a.slots <- struct{}{}
		defer func() { <-a.slots }()
	}
	done, err := a.recover(ctx)
	if err = cmp.Or(err, ctx.Err()); err == nil && !done {
		err = a.masked(a.act(ctx))
	}
	if _, located := errors.AsType[*spec.Problem](err); located || err == nil {
		return err
	}
	return a.at(a.step.Line, fmt.Errorf("step %s: %w", a.step.Name, err))
}
