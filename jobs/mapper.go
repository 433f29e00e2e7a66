package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"tailrace/change"
	"tailrace/jobs/format"
	"tailrace/jobs/formula"
	"tailrace/jobs/spec"
)

// mapper takes one row at a time.
type mapper struct {
	*delivery
	// names has what expressions can use of the row.
	names map[string]*formula.Formula
	// row is the current one, and cells its cells, at which formulas point.
	row    change.Row
	cells  []change.Cell
	coming []change.Row
	// offset is the cell of _offset, if some rows are only for some outputs.
	offset *change.Cell
	// splits says that the cells are needed.
	splits  bool
	lookups []*lookup
	lets    []*let
	outputs []*output
	rejects *output
	// reason and record are the further cells of a rejected row.
	reason, record change.Cell
	counts         Counts
	// cutShort says that a preview has left rows unread.
	cutShort bool
}

type let struct {
	name    string
	formula *formula.Formula
	value   formula.Value
}

// rowError is a fault of one row.
type rowError struct{ error }

func (d *delivery) newMapper(ctx context.Context, in *stream) (*mapper, error) {
	m := &mapper{delivery: d, names: map[string]*formula.Formula{}, cells: make([]change.Cell, len(in.table.Columns))}
	for i, c := range in.table.Columns {
		if m.names[c.Name] != nil {
			return nil, fmt.Errorf("two columns are named %s", c.Name)
		}
		m.names[c.Name] = formula.Column(c.Type, &m.cells[i])
	}
	for _, declared := range d.step.Lookups {
		l, err := m.openLookup(ctx, declared)
		if err != nil {
			return nil, d.at(declared.Line, fmt.Errorf("lookup %s: %w", declared.Name, err))
		}
		m.lookups = append(m.lookups, l)
	}
	for _, entry := range d.step.Let {
		compiled, err := m.compile(entry.Value, formula.Compile)
		if err != nil {
			return nil, err
		}
		l := &let{name: entry.Name, formula: compiled}
		m.lets = append(m.lets, l)
		m.names[l.name] = &formula.Formula{Type: compiled.Type, Eval: func() (formula.Value, error) { return l.value, nil }}
	}
	return m, nil
}

// rowScope finds a column before a variable. row["a b"] is a column whose name is no word.
func (m *mapper) rowScope(name string) (*formula.Formula, error) {
	if found := cmp.Or(m.names[name], m.names[strings.TrimPrefix(name, "row.")]); found != nil {
		return found, nil
	} else if _, found, _ := m.find(name); found {
		return m.scope(name)
	}
	return nil, errNoColumn(name, maps.Keys(m.names))
}

func errNoColumn(name string, columns iter.Seq[string]) error {
	return fmt.Errorf("there is no column or variable %s: the columns are %s", name, strings.Join(slices.Sorted(columns), ", "))
}

func (m *mapper) compile(text spec.Text, compile func(string, formula.Scope) (*formula.Formula, error)) (*formula.Formula, error) {
	compiled, err := compile(text.Source, m.rowScope)
	return compiled, m.at(text.Line, err)
}

func (m *mapper) allOutputs() []*output {
	if m.rejects == nil {
		return m.outputs
	}
	return append(slices.Clip(m.outputs), m.rejects)
}

// feed ends the outputs' batches only if it has passed on all rows.
func (m *mapper) feed(ctx context.Context, in *stream, readers int) error {
	if in.file != nil && m.rejects != nil {
		in.file.OnReject = func(reject *format.Reject) error {
			for i := range m.cells {
				m.cells[i] = change.Null
			}
			m.counts.Read++
			m.forget(m.lookups, m.lets)
			return m.reject(ctx, reject, change.AppendCell(nil, strings.ToValidUTF8(strings.ReplaceAll(reject.Record, "\x00", "\uFFFD"), "\uFFFD")))
		}
	}
	var turn sync.Mutex
	group, reading := errgroup.WithContext(ctx)
	group.SetLimit(readers)
	for _, part := range in.parts {
		group.Go(func() error {
			return part.Read(reading, func(rows change.Rows) error {
				turn.Lock()
				defer turn.Unlock()
				if err := reading.Err(); err != nil {
					return err
				}
				return m.take(reading, rows)
			})
		})
	}
	err := group.Wait()
	if m.cutShort = errors.Is(err, errEnough); err != nil && !m.cutShort {
		return err
	}
	for _, o := range m.allOutputs() {
		if err := o.send(ctx); err != nil {
			return err
		}
		close(o.full)
	}
	return nil
}

func (m *mapper) isInput(f *formula.Formula) bool {
	for i := range m.cells {
		if f.Cell == &m.cells[i] {
			return true
		}
	}
	return false
}

// take lets the lookups prepare for the rows: a database for all, and an index for as many as the processor's cache holds.
func (m *mapper) take(ctx context.Context, rows change.Rows) error {
	const windowSize = 64
	m.coming = slices.AppendSeq(m.coming[:0], rows.All())
	for _, l := range m.lookups {
		if l.ahead != nil {
			if err := l.ahead(ctx, m.coming); err != nil {
				return err
			}
		}
	}
	for window := range slices.Chunk(m.coming, windowSize) {
		if err := m.takeWindow(ctx, window); err != nil {
			return err
		}
	}
	return nil
}

func (m *mapper) takeWindow(ctx context.Context, rows []change.Row) error {
	for _, l := range m.lookups {
		if l.index != nil {
			l.index.warm(rows, m.cells)
		}
	}
	for _, m.row = range rows {
		if m.counts.Read++; m.splits {
			m.row.Cells(m.cells)
		}
		for _, o := range m.outputs {
			o.markedBytes, o.markedRows = len(o.batch), o.rows
		}
		if err := m.join(ctx, m.lookups); err != nil {
			if err := m.setAside(ctx, err); err != nil {
				return err
			}
		}
		for _, o := range m.outputs {
			if m.hasAlready(o) { // It was evaluated all the same, so that the same rows are rejected.
				o.batch, o.rows = o.batch[:o.markedBytes], o.markedRows
			} else if err := o.sendIfFull(ctx); err != nil {
				return err
			}
		}
		if m.preview != nil && m.preview.hasEnough(m) {
			return errEnough
		}
	}
	return nil
}

// setAside takes the current row out of all outputs and rejects it, if the error allows that.
func (m *mapper) setAside(ctx context.Context, err error) error {
	if _, ofRow := errors.AsType[rowError](err); !ofRow {
		return err
	} else if m.rejects == nil {
		return fmt.Errorf("row %d: %w (a rejects output would take such rows)", m.counts.Read, err)
	}
	for _, o := range m.outputs {
		o.batch, o.rows = o.batch[:o.markedBytes], o.markedRows
	}
	return m.reject(ctx, err, change.Null)
}

func (m *mapper) reject(ctx context.Context, reason error, record change.Cell) error {
	if m.counts.Rejected++; m.rejects == nil || m.hasAlready(m.rejects) {
		return nil
	}
	m.reason, m.record = change.AppendCell(m.reason[:0], reason.Error()), record
	if err := m.rejects.append(nil); err != nil {
		return fmt.Errorf("row %d cannot be written to the rejects: %w", m.counts.Read, err)
	}
	return m.rejects.sendIfFull(ctx)
}

// forget keeps a rejected row from showing an earlier row's values, where it has come to none of its own.
func (m *mapper) forget(lookups []*lookup, lets []*let) {
	for _, l := range lookups {
		l.nulls.Cells(l.cells)
	}
	for _, l := range lets {
		l.value = formula.Value{}
	}
}

// join routes the row once for each combination of its matches. One that misses an inner lookup takes no other with it.
func (m *mapper) join(ctx context.Context, lookups []*lookup) error {
	if len(lookups) == 0 {
		return m.route()
	}
	l := lookups[0]
	matches, err := l.matches(ctx)
	if len(matches) == 0 {
		if m.forget(lookups, m.lets); err != nil {
			return err
		}
		return m.reject(ctx, l.miss, change.Null)
	}
	for _, match := range matches {
		match.Cells(l.cells)
		if err := m.join(ctx, lookups[1:]); err != nil {
			return err
		}
	}
	return nil
}

func (m *mapper) route() (err error) {
	for i, l := range m.lets {
		if l.value, err = l.formula.Eval(); err != nil {
			m.forget(nil, m.lets[i:])
			return rowError{fmt.Errorf("%s: %w", l.name, err)}
		}
	}
	chosen := false
	for _, o := range m.outputs {
		takes := !o.spec.Otherwise || !chosen
		if o.when != nil {
			if takes, err = o.when.Holds(); err != nil {
				return rowError{fmt.Errorf("the condition on line %d: %w", o.spec.When.Number, err)}
			}
			chosen = chosen || takes
		}
		if takes {
			if err := o.append(m.row); err != nil {
				return rowError{err}
			}
		}
	}
	return nil
}
