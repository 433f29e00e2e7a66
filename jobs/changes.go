package jobs

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"tailrace/change"
	"tailrace/config"
	"tailrace/internal/dialect"
	"tailrace/jobs/spec"
	"tailrace/subscribe"
)

// readChanges passes on a table's changes since its place. If the step writes to one
// database, the new place commits there with the rows, so that no rerun repeats them.
func (d *delivery) readChanges(ctx context.Context, c *spec.Changes, use func(*stream) error) error {
	names, err := d.texts(c.Config, c.Subscriber, c.Table)
	if err != nil {
		return err
	}
	taken := consumption{Config: d.spec.Resolve(cmp.Or(names[0], "tailrace.yaml")), Subscriber: names[1]}
	f, err := d.feed(ctx, taken.Config, taken.Subscriber)
	if err != nil {
		return err
	}
	tables, err := choose(f.wanted, config.Patterns{names[2]})
	if err != nil || len(tables) != 1 {
		return fmt.Errorf("%s is not the name of one table of the subscriber %s", names[2], taken.Subscriber)
	}
	taken.Table, taken.Until = tables[0].String(), f.head
	r := &changeReader{frame: d.frame, spec: c, source: tables[0], after: f.placeOf(taken.Table)}
	if _, r.table, err = f.rules.ProjectFirst(r.source, f.first); err != nil {
		return err
	}
	d.consumed = append(d.consumed, taken)
	if err := d.commitPlace(ctx, taken, &r.after); err != nil {
		return err
	}
	in := newStream(
		append(slices.Clone(r.table.Columns), column("_op", change.Text), column("_offset", change.Int64), column("_committed", change.TimestampTZ)),
		func(emit func(change.Rows) error) error { return r.read(ctx, f, emit) })
	in.table.Key = r.table.Identity
	return use(in)
}

// whileRound is left out of the name of a place, or a loop that reads until nothing is left would never end.
var whileRound = regexp.MustCompile(`\[\d+\]`)

func (d *delivery) commitPlace(ctx context.Context, taken consumption, after *subscribe.Place) error {
	targets, err := d.targets(d.step.Write)
	if targets = slices.Compact(targets); len(targets) != 1 {
		return err
	}
	path, source, tables := whileRound.ReplaceAllString(d.path, ""), []string{taken.Subscriber, taken.Table}, []string{}
	for _, w := range d.step.Write {
		name, err := d.text(w.Table)
		if tables = append(tables, name); err != nil {
			return err
		}
	}
	return d.within(ctx, targets[0], func(s session) error {
		var stored subscribe.Place
		row, err := d.openProgress(ctx, s, &stored, slices.Concat(source, []string{path}, tables)...)
		outputs := slices.DeleteFunc(append(slices.Clone(d.step.Write), d.step.Rejects), func(w *spec.Write) bool { return w == nil })
		if err == nil && d.loops != nil && slices.ContainsFunc(outputs, keepsRows) {
			err = d.mindRounds(ctx, s, path, slices.Concat(source, tables), *after, taken.Until)
		}
		if err != nil {
			return err
		}
		afresh := slices.ContainsFunc(outputs, func(w *spec.Write) bool { return !keepsRows(w) })
		switch d.placed = true; {
		case stored.Log != taken.Until.Log || stored.Offset <= after.Offset:
		case afresh:
			d.delivered = stored.Offset
		default:
			*after = stored
		}
		return row.store(ctx, s, taken.Until)
	})
}

// keepsRows is false for an output that each run makes afresh, and that so needs all changes until the job has succeeded.
func keepsRows(w *spec.Write) bool { return w.Database.Given() && w.Mode != spec.Replace }

// findOffset prepares for [mapper.hasAlready].
func (m *mapper) findOffset() error {
	if m.delivered == 0 || !slices.ContainsFunc(m.allOutputs(), func(o *output) bool { return keepsRows(o.spec) }) {
		return nil
	} else if offset := m.names["_offset"]; offset != nil && offset.Type.Kind == change.Int64 && m.isInput(offset) {
		m.offset, m.splits = offset.Cell, true
		return nil
	}
	return errors.New("a failed run has given some of these changes to the step's tables, and only _offset tells which: have `through` pass it on as an int")
}

// hasAlready reports whether an earlier run has given the current row to an output.
func (m *mapper) hasAlready(o *output) bool {
	return m.offset != nil && keepsRows(o.spec) && m.offset.HasValue() && change.Offset(change.Int(m.offset.Value())) <= m.delivered
}

// changeReader gives all rows the table's latest columns.
type changeReader struct {
	*frame
	spec *spec.Changes
	// table is source as the subscriber's rules shape it.
	source, table *change.Table
	after         subscribe.Place
	batcher       dialect.Batcher
	// before and now are the cells of the current record.
	before, now []change.Cell
	// warned is the last gap that was passed over.
	warned string
}

func (r *changeReader) read(ctx context.Context, f *feed, emit func(change.Rows) error) error {
	r.batcher = dialect.Batcher{Size: dialect.ReadChunk, Emit: emit}
	if r.after.Log != "" && (r.after.Log != f.head.Log || r.after.Offset > f.head.Offset) {
		if err := r.gap("the log is not the one that the job was following"); err != nil {
			return err
		}
		r.after = subscribe.Place{}
	}
	shaper := subscribe.Shaper{Rules: f.rules, Wants: f.tables.Match}
	err := f.readTable(ctx, r.source.ID, func(c *subscribe.Change) error {
		switch {
		case c.Offset <= r.after.Offset && string(c.Old) != change.WholeSource:
			return nil
		case c.Kind == change.Cascade && slices.Contains(c.Catalog.Descendants(c.Table), c.Catalog.Tables[r.source.ID]):
			return r.gap("a foreign key has changed its rows")
		case c.Table != r.source.ID || !concernsRows(c) || !shaper.Shape(c):
			return nil
		case c.Kind == change.Stale:
			return r.gap(c.Text())
		case c.Kind != change.Insert && c.Kind != change.Update && c.Kind != change.Delete:
			return r.gap("it was truncated, or lost a partition")
		default:
			return r.take(c)
		}
	})
	if err != nil {
		return err
	}
	return r.batcher.Flush()
}

func concernsRows(c *subscribe.Change) bool {
	return c.Definition != nil && c.Kind != change.Schema && c.Kind != change.Drop && c.Kind != change.Cascade
}

func (r *changeReader) gap(reason string) error {
	problem := fmt.Sprintf("the changes do not tell all that happened to %s: %s", r.table, reason)
	if r.spec.OnGap != "warn" {
		return errors.New(problem + ": run the job once with on_gap: warn, then copy the table again")
	} else if problem != r.warned {
		r.warn(problem)
	}
	r.warned = problem
	return nil
}

// take makes a delete and an insert of an update that changes the row's identity.
func (r *changeReader) take(c *subscribe.Change) error {
	if r.before = r.before[:0]; len(c.Old) > 0 {
		r.before = change.Row(c.Old).Cells(r.before)
	}
	if c.Kind == change.Delete {
		return r.add(c, "delete", r.before)
	}
	r.now = change.Row(c.New).Cells(r.now)
	for i, cell := range r.now {
		if cell.IsAbsent() && len(r.before) > 0 {
			r.now[i] = r.before[i]
		}
	}
	moved := len(r.before) > 0 && slices.ContainsFunc(c.Definition.Identity, func(at int) bool { return !bytes.Equal(r.before[at], r.now[at]) })
	if at := slices.IndexFunc(r.now, change.Cell.IsAbsent); at >= 0 && (moved || r.wants("update")) {
		return r.gap("an update lacks the unchanged column " + c.Definition.Columns[at].Name +
			" (have the source send whole rows: REPLICA IDENTITY FULL, binlog_row_image=FULL)")
	}
	if c.Kind == change.Update && !moved {
		return r.add(c, "update", r.now)
	} else if moved {
		if err := r.add(c, "delete", r.before); err != nil {
			return err
		}
	}
	return r.add(c, "insert", r.now)
}

func (r *changeReader) wants(operation string) bool {
	return r.spec.Operations == nil || slices.Contains(r.spec.Operations, operation)
}

func (r *changeReader) add(c *subscribe.Change, operation string, cells []change.Cell) (err error) {
	if !r.wants(operation) {
		return nil
	}
	row := change.BeginRow(r.batcher.Rows, len(r.table.Columns)+3)
	for at, column := range r.table.Columns {
		if at >= len(cells) || c.Definition.Columns[at].ID != column.ID {
			at = c.Definition.Position(column.ID)
		}
		switch {
		case at < 0 && len(column.Fill) > 0:
			row = append(row, column.Fill.Body()...)
		case at < 0 || !cells[at].HasValue():
			row = append(row, change.Null...)
		default:
			if row, err = appendAs(row, cells[at], c.Definition.Columns[at].Type, column.Type); err != nil {
				return fmt.Errorf("column %s has changed its type: %w", column.Name, err)
			}
		}
	}
	row = change.AppendInt(change.AppendCell(row, operation), change.Int64, int64(c.Offset))
	r.batcher.Rows = change.AppendInt(row, change.TimestampTZ, c.Committed.UnixMicro()-change.EpochMicros)
	return r.batcher.FlushIfFull()
}
