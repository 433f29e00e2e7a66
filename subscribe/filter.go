package subscribe

import (
	"fmt"
	"strings"

	"tailrace/change"
	"tailrace/internal/fault"
	"tailrace/jobs/formula"
)

// verdict says whether a row passes a filter.
type verdict int

const (
	out verdict = iota
	in
	// unknown is the verdict on a row that lacks a cell which the filter reads.
	unknown
)

// filter is a shape's conditions for one definition of its table. A nil filter passes all rows.
type filter struct {
	conditions []*formula.Formula
	inputs     []*input
}

type input struct {
	at   int
	cell change.Cell
}

func (s *Shape) addFilter(where string, table *change.Table) error {
	if s.Where = append(s.Where, where); s.Inputs == nil {
		s.Inputs = make(map[string]change.ColumnID)
	}
	_, err := formula.Condition(where, func(written string) (*formula.Formula, error) {
		name := strings.TrimPrefix(written, "$env.")
		at := find(table, name)
		if at < 0 || table.Columns[at].Withheld {
			return nil, fmt.Errorf("the source sends no column %q", name)
		}
		s.Inputs[written] = table.Columns[at].ID
		return formula.Column(table.Columns[at].Type, &change.Null), nil
	})
	return err
}

func newFilter(source *change.Table, shape *Shape) (*filter, error) {
	if !shape.Filters() {
		return nil, nil
	}
	f := new(filter)
	for _, where := range shape.Where {
		condition, err := formula.Condition(where, func(name string) (*formula.Formula, error) {
			read := &input{at: source.Position(shape.Inputs[name]), cell: change.Null}
			if read.at < 0 || source.Columns[read.at].Withheld {
				return nil, fmt.Errorf("the source sends no column %q", name)
			}
			f.inputs = append(f.inputs, read)
			return formula.Column(source.Columns[read.at].Type, &read.cell), nil
		})
		if err != nil {
			return nil, fault.Table("where: %w", err)
		}
		f.conditions = append(f.conditions, condition)
	}
	return f, nil
}

func (f *filter) judge(cells []change.Cell) (verdict, error) {
	if f == nil {
		return in, nil
	}
	for _, read := range f.inputs {
		if read.cell = cells[read.at]; read.cell.IsAbsent() {
			return unknown, nil
		}
	}
	for _, condition := range f.conditions {
		if holds, err := condition.Holds(); err != nil {
			return out, fault.Table("where: %w", err)
		} else if !holds {
			return out, nil
		}
	}
	return in, nil
}
