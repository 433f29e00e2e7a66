package jobs

import (
	"bytes"
	"container/list"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"

	"tailrace/change"
	"tailrace/jobs/formula"
	"tailrace/jobs/spec"
)

const lookupMemory = "1GiB"

// lookup finds the rows that match the current one.
type lookup struct {
	spec *spec.Lookup
	// cells are those of the current match, at which formulas point.
	cells []change.Cell
	// find appends the matches to found, in the order of the input.
	find func(ctx context.Context, found []change.Row) ([]change.Row, error)
	// ahead, if set, prepares for the coming rows.
	ahead func(ctx context.Context, rows []change.Row) error
	// index is set if the lookup is in memory and is probed with columns of the input.
	index *lookupIndex
	// query is set if the lookup asks a database for each row.
	query *lookupQuery
	found []change.Row
	nulls change.Row
	// miss is the reason to reject a row that has no match.
	miss error
}

func (m *mapper) openLookup(ctx context.Context, declared *spec.Lookup) (l *lookup, err error) {
	l = &lookup{spec: declared, miss: errors.New("no match in the lookup " + declared.Name)}
	var names []string
	var probes []*formula.Formula
	// early says that the probes need no other lookup.
	early := true
	for _, entry := range declared.On {
		probe, err := formula.Compile(entry.Value.Source, func(name string) (*formula.Formula, error) {
			found, err := m.rowScope(name)
			early = early && err == nil && (found.Cell == nil || m.isInput(found))
			return found, err
		})
		if err != nil {
			return nil, m.at(entry.Value.Line, err)
		}
		names, probes = append(names, entry.Name), append(probes, probe)
	}
	var columns []change.Column
	if declared.PerRow() {
		q := &lookupQuery{mapper: m, spec: declared, answers: map[string]*list.Element{}}
		err = q.open(ctx, names, probes)
		if columns, l.find, l.query = q.columns, q.find, q; err == nil && early && q.takesWindows() {
			l.ahead = q.askAhead
		}
	} else {
		index := &lookupIndex{probes: probes, seed: maphash.MakeSeed(), match: declared.Match}
		if index.budget, err = m.size(declared.MaxMemory, lookupMemory); err != nil {
			return nil, err
		}
		m.cleanups = append(m.cleanups, index.overflow.close)
		err = m.read(ctx, declared.Read, func(in *stream) error {
			columns = in.table.Columns
			return index.load(columns, names, in.reader(ctx))
		})
		if l.find = index.find; !slices.ContainsFunc(probes, func(probe *formula.Formula) bool { return !m.isInput(probe) }) {
			l.index = index
		}
		if index.overflow.count > 0 {
			m.Logger.Info("a lookup is larger than its max_memory, and is in part on disk", "step", m.path, "lookup", declared.Name, "rows", index.overflow.count)
		}
	}
	l.cells, l.nulls = make([]change.Cell, len(columns)), append(change.BeginRow(nil, len(columns)), bytes.Repeat(change.Null, len(columns))...)
	for i, c := range columns {
		m.names[declared.Name+"."+c.Name] = formula.Column(c.Type, &l.cells[i])
	}
	l.nulls.Cells(l.cells)
	return l, err
}

// matches is valid until it is called again. Only an inner join can have none.
func (l *lookup) matches(ctx context.Context) (_ []change.Row, err error) {
	switch l.found, err = l.find(ctx, l.found[:0]); {
	case err != nil:
		return nil, fmt.Errorf("lookup %s: %w", l.spec.Name, err)
	case len(l.found) == 0 && l.spec.Join == "inner":
		return nil, nil
	case len(l.found) == 0:
		l.found = append(l.found, l.nulls)
		return l.found, nil
	case len(l.found) == 1 || l.spec.Match == "all":
		return l.found, nil
	case l.spec.Match == "first":
		return l.found[:1], nil
	case l.spec.Match == "last":
		return l.found[len(l.found)-1:], nil
	default:
		return nil, rowError{fmt.Errorf("several matches in the lookup %s: set its match to first, last or all", l.spec.Name)}
	}
}
