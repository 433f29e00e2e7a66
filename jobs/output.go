package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"tailrace/change"
	"tailrace/internal/spelling"
	"tailrace/internal/spool"
	"tailrace/jobs/formula"
	"tailrace/jobs/spec"
)

const (
	defaultBatch  = 10_000
	maxBatchBytes = 2 << 20
)

// output makes the rows of one write, and hands them to its sink in batches.
type output struct {
	spec             *spec.Write
	sink             *sink
	when, deleteWhen *formula.Formula
	columns          []outputColumn
	// plain says that rows pass as they were read.
	plain bool
	// held, if set, keeps the batches until all rows are read. asked says that a lookup is the reason.
	held  *spool.Spool
	asked bool

	batch       []byte
	rows, limit int
	total       int64
	// markedBytes and markedRows are the batch before the current row.
	markedBytes, markedRows int
	full, free              chan []byte
}

type outputColumn struct {
	name    string
	formula *formula.Formula
	// convert is nil if the formula's cell passes as it is.
	convert  *formula.Converter
	fits     func([]byte) bool
	required bool
}

func (m *mapper) openOutputs(ctx context.Context, in *stream, writes []*spec.Write) (err error) {
	var read []outputColumn
	for i, c := range in.table.Columns {
		read = append(read, outputColumn{name: c.Name, formula: formula.Column(c.Type, &m.cells[i])})
	}
	m.splits = m.lookups != nil || m.lets != nil || m.step.Rejects != nil
	// The rows that no condition has chosen are known last.
	first := slices.DeleteFunc(slices.Clone(writes), func(w *spec.Write) bool { return w.Otherwise })
	for _, w := range append(first, slices.DeleteFunc(slices.Clone(writes), func(w *spec.Write) bool { return !w.Otherwise })...) {
		o, err := m.openOutput(ctx, w, in.table, read)
		if err != nil {
			return err
		}
		m.outputs, m.splits = append(m.outputs, o), m.splits || !o.plain || o.when != nil
	}
	if m.step.Rejects == nil {
		return nil
	}
	text := change.Type{Kind: change.Text}
	m.names["reject_reason"], m.names["reject_record"] = formula.Column(text, &m.reason), formula.Column(text, &m.record)
	if read = append(read, outputColumn{name: "reject_reason", formula: m.names["reject_reason"]}); in.file != nil {
		read = append(read, outputColumn{name: "reject_record", formula: m.names["reject_record"]})
	}
	if m.rejects, err = m.openOutput(ctx, m.step.Rejects, &change.Table{Name: in.table.Name}, read); err == nil {
		m.rejects.plain = false
	}
	return err
}

func (m *mapper) openOutput(ctx context.Context, w *spec.Write, source *change.Table, read []outputColumn) (o *output, err error) {
	o = &output{spec: w, limit: min(cmp.Or(m.step.Batch, defaultBatch), cmp.Or(m.step.CommitEvery, m.step.Batch, defaultBatch))}
	if w.When.Given() {
		o.when, err = m.compile(w.When, formula.Condition)
	}
	if w.DeleteWhen.Given() && err == nil {
		o.deleteWhen, err = m.compile(w.DeleteWhen, formula.Condition)
	}
	if err != nil {
		return nil, err
	}
	table, err := m.shape(o, source, read)
	if err != nil {
		return nil, err
	}
	if o.sink, err = m.sink(ctx, w, table); err != nil {
		return nil, o.explain(err)
	}
	o.full, o.free = make(chan []byte, 1), make(chan []byte, o.sink.writers+2)
	o.plain = w.Map == nil && w.Add == nil && o.deleteWhen == nil
	for i := range o.columns {
		c, to := &o.columns[i], o.sink.columns[i].Type
		if c.formula.Cell == nil || !formula.Holds(to, c.formula.Type) {
			c.convert = formula.To(to)
		}
		if o.sink.fits != nil {
			c.fits = o.sink.fits(i)
		}
		// The source's own key has no NULL, and need not be looked at.
		c.required = slices.Contains(o.sink.key, i) && (w.Maps() || !slices.Contains(source.Key, i) || w.Mode == spec.Upsert)
		o.plain = o.plain && c.convert == nil && c.fits == nil && !c.required
	}
	return o, nil
}

// shape compiles the output's columns, and returns the table that they make.
func (m *mapper) shape(o *output, source *change.Table, read []outputColumn) (*change.Table, error) {
	if o.spec.Map == nil {
		o.columns = slices.Clone(read)
	}
	for _, entry := range slices.Concat(o.spec.Map, o.spec.Add) {
		compiled, err := m.compile(entry.Value, formula.Compile)
		if err != nil {
			return nil, err
		}
		if at := slices.IndexFunc(o.columns, func(c outputColumn) bool { return c.name == entry.Name }); at >= 0 {
			o.columns[at].formula = compiled
		} else {
			o.columns = append(o.columns, outputColumn{name: entry.Name, formula: compiled})
		}
	}
	table := &change.Table{Schema: source.Schema, Name: source.Name, InDefaultSchema: source.InDefaultSchema}
	var key []string
	for i, c := range o.columns {
		t := c.formula.Type
		if t.Kind == "" || t.Kind == formula.Identifier {
			t = change.Type{Kind: change.Text}
		}
		table.Columns = append(table.Columns, change.Column{ID: change.ColumnID(i + 1), Name: c.name, Type: t})
	}
	for _, at := range source.Key {
		key = append(key, source.Columns[at].Name)
	}
	table.Key = keyAmong(table.Columns, key)
	for _, entry := range o.spec.Types {
		at, err := positions(columnNames(table.Columns), []string{entry.Name})
		if err == nil {
			table.Columns[at[0]].Type, err = spelling.ParseType(entry.Value.Source)
		}
		if err != nil {
			return nil, m.at(entry.Value.Line, err)
		}
	}
	return table, nil
}

func (o *output) explain(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	return fmt.Errorf("write %s: %w", o.spec.Label(), err)
}

var (
	errMisfit  = errors.New("the target cannot hold the value exactly")
	errNullKey = errors.New("a key cannot be NULL")
)

// append leaves part of a row in the batch if it fails.
func (o *output) append(row change.Row) error {
	if o.rows++; o.plain {
		o.batch = append(o.batch, row...)
		return nil
	}
	count := len(o.columns)
	if o.deleteWhen != nil {
		count++
	}
	o.batch = change.BeginRow(o.batch, count)
	for i := range o.columns {
		if err := o.appendCell(&o.columns[i]); err != nil {
			return fmt.Errorf("column %s: %w", o.columns[i].name, err)
		}
	}
	if o.deleteWhen == nil {
		return nil
	}
	deletes, err := o.deleteWhen.Holds()
	o.batch = append(o.batch, formula.Bool(deletes).Cell()...)
	return err
}

func (o *output) appendCell(c *outputColumn) error {
	start := len(o.batch)
	if c.convert == nil {
		o.batch = append(o.batch, *c.formula.Cell...)
	} else if value, err := c.formula.Eval(); err != nil {
		return err
	} else if o.batch, err = c.convert.Append(o.batch, value); err != nil {
		return err
	}
	return c.check(o.batch[start:])
}

func (c *outputColumn) check(cell change.Cell) error {
	switch {
	case c.required && !cell.HasValue():
		return errNullKey
	case c.fits != nil && cell.HasValue() && !c.fits(cell.Value()):
		return errMisfit
	default:
		return nil
	}
}

func (o *output) sendIfFull(ctx context.Context) error {
	if o.rows < o.limit && len(o.batch) < maxBatchBytes {
		return nil
	}
	return o.send(ctx)
}

func (o *output) send(ctx context.Context) error {
	if o.rows == 0 {
		return nil
	}
	select {
	case o.full <- o.batch:
	case <-ctx.Done():
		return ctx.Err()
	}
	o.total, o.rows = o.total+int64(o.rows), 0
	select {
	case o.batch = <-o.free:
	default:
		o.batch = make([]byte, 0, len(o.batch))
	}
	return nil
}

// batches gives each batch to one of the sink's writers.
func (o *output) batches(ctx context.Context) change.RowReader {
	return func(emit func(change.Rows) error) error {
		for {
			select {
			case batch, more := <-o.full:
				if !more {
					return nil
				} else if err := emit(batch); err != nil {
					return err
				}
				select {
				case o.free <- batch[:0]:
				default:
				}
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}
