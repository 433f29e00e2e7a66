package jobs

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"tailrace/internal/spool"
	"tailrace/jobs/spec"
)

// takeTurns lists the outputs in the job's order, and keeps timing from deciding what they do to one another.
// The rows of a table are held back if its database has an earlier one, to which they may refer, or is asked by a lookup.
func (m *mapper) takeTurns(writes []*spec.Write) (outputs []*output, _ error) {
	outputs = slices.Clone(m.allOutputs())
	slices.SortFunc(outputs[:len(m.outputs)], func(a, b *output) int { return slices.Index(writes, a.spec) - slices.Index(writes, b.spec) })
	for i, o := range outputs {
		t := o.sink.direct
		if t == nil {
			continue
		}
		asked, err := m.isAsked(t)
		if err != nil {
			return nil, err
		}
		follows := slices.ContainsFunc(outputs[:i], func(earlier *output) bool { return earlier.sink.direct != nil && earlier.sink.direct.db == t.db })
		if o.asked = asked; asked || follows {
			o.held = spool.New(m.caches.budget)
			m.cleanups = append(m.cleanups, o.held.Close)
		}
	}
	return outputs, nil
}

// isAsked reports whether a table has to stay as it is until the lookups have ended.
// With commit_every none can, and a rerun would find other rows there.
func (m *mapper) isAsked(t *target) (bool, error) {
	for _, l := range m.lookups {
		if l.query == nil || l.query.db != t.db {
			continue
		} else if m.step.CommitEvery == 0 {
			return true, nil
		}
		name := regexp.MustCompile(`(?i)(^|[^\pL\d_])` + regexp.QuoteMeta(t.table.Name.Table) + `($|[^\pL\d_])`)
		if slices.ContainsFunc(l.query.base.pieces, name.MatchString) {
			return false, fmt.Errorf("the lookup %s names the table %s, which the step writes: with commit_every, look up a copy of it", l.spec.Name, t.table.Name)
		}
	}
	return false, nil
}

// emptyReplaced empties the tables that lookups ask, or the others. Later ones come first, as they may refer to earlier ones.
func emptyReplaced(ctx context.Context, outputs []*output, asked bool) error {
	for _, o := range slices.Backward(outputs) {
		if t := o.sink.direct; t != nil && t.replaces && o.asked == asked {
			if err := t.within(ctx, t.db, func(s session) error { return t.empty(ctx, s, t.table.Name) }); err != nil {
				return o.explain(err)
			}
		}
	}
	return nil
}

// drain takes batches while the rows flow.
func (o *output) drain(ctx context.Context) error {
	if o.held != nil {
		return o.batches(ctx)(o.held.Append)
	}
	return o.sink.drain(ctx, o.batches(ctx))
}

// finish follows the last row, and the earlier outputs.
func (o *output) finish(ctx context.Context) (err error) {
	if o.held != nil {
		err = o.sink.drain(ctx, o.held.Read)
		o.held.Close()
	}
	if err != nil || o.sink.finish == nil {
		return err
	}
	return o.sink.finish(ctx)
}
