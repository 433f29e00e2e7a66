package jobs

import (
	"bytes"
	"container/list"
	"context"
	"fmt"
	"hash/maphash"
	"slices"

	"tailrace/change"
	"tailrace/internal/dialect"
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
	// index is set if the lookup is in memory and is probed with columns of the input.
	index *lookupIndex
	found []change.Row
	nulls change.Row
}

func (m *mapper) openLookup(ctx context.Context, declared *spec.Lookup) (l *lookup, err error) {
	l = &lookup{spec: declared}
	var names []string
	var probes []*formula.Formula
	for _, entry := range declared.On {
		probe, err := m.compile(entry.Value, formula.Compile)
		if err != nil {
			return nil, err
		}
		names, probes = append(names, entry.Name), append(probes, probe)
	}
	var columns []change.Column
	if declared.PerRow() {
		q := &lookupQuery{mapper: m, capacity: declared.CacheSize, answers: map[string]*list.Element{}}
		err = q.open(ctx, declared.Read, names, probes)
		columns, l.find = q.columns, q.find
	} else {
		index := &lookupIndex{probes: probes, seed: maphash.MakeSeed(), match: declared.Match}
		if index.budget, err = m.size(declared.MaxMemory, lookupMemory); err != nil {
			return nil, err
		}
		err = m.read(ctx, declared.Read, func(in *stream) error {
			columns = in.table.Columns
			return index.load(columns, names, in.reader(ctx))
		})
		l.find = index.find
		if !slices.ContainsFunc(probes, func(probe *formula.Formula) bool { return !m.isInput(probe) }) {
			l.index = index
		}
	}
	l.cells, l.nulls = make([]change.Cell, len(columns)), append(change.BeginRow(nil, len(columns)), bytes.Repeat(change.Null, len(columns))...)
	for i, c := range columns {
		m.names[declared.Name+"."+c.Name] = formula.Column(c.Type, &l.cells[i])
	}
	l.nulls.Cells(l.cells)
	return l, err
}

// matches is valid until it is called again.
func (l *lookup) matches(ctx context.Context) (_ []change.Row, err error) {
	switch l.found, err = l.find(ctx, l.found[:0]); {
	case err != nil:
		return nil, fmt.Errorf("lookup %s: %w", l.spec.Name, err)
	case len(l.found) == 0 && l.spec.Join == "inner":
		return nil, errNoMatch(l.spec.Name)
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

// lookupQuery asks a database for each row, unless it remembers the answer.
type lookupQuery struct {
	*mapper
	db      *database
	query   *statement
	columns []change.Column

	capacity int
	answers  map[string]*list.Element
	// recent has an answer in each element, the latest used first.
	recent list.List
}

type answer struct {
	question string
	rows     change.Rows
}

func (q *lookupQuery) open(ctx context.Context, r *spec.Read, names []string, probes []*formula.Formula) (err error) {
	if q.db, err = q.source(r.Database); err != nil {
		return err
	}
	table, err := q.text(r.Table)
	if err != nil {
		return err
	}
	if r.Query.Given() {
		q.query, err = q.fragment(r.Query, q.db.syntax, q.rowScope)
	} else {
		q.query, err = q.selection(q.db, q.db.tableName(table), r, q.rowScope)
	}
	if err != nil {
		return err
	}
	// With a row of NULLs the query shows its columns.
	for i := range q.cells {
		q.cells[i] = change.Null
	}
	bound, err := q.query.bind(q.db)
	if err == nil {
		err = q.ask(ctx, func(s session) (err error) {
			q.columns, err = s.columnsOf(ctx, bound)
			return err
		})
	}
	if err != nil || len(names) == 0 {
		return err
	}
	key, err := positions(columnNames(q.columns), names)
	q.query = plainSQL("SELECT * FROM (").then(q.query).then(plainSQL("\n) AS q WHERE 1 = 1"))
	for i, at := range key {
		q.query.then(plainSQL(" AND q." + q.db.Quote(q.columns[at].Name) + " = ")).then(hole(probes[i]))
	}
	return err
}

func (q *lookupQuery) ask(ctx context.Context, work func(session) error) error {
	return q.db.use(ctx, q.transactionIn(q.db), work)
}

func (q *lookupQuery) find(ctx context.Context, found []change.Row) ([]change.Row, error) {
	bound, err := q.query.bind(q.db)
	if err != nil {
		return nil, rowError{err}
	}
	question := bound.SQL + dialect.Join(bound.Values, "", func(_ int, v dialect.Value) string { return string(v.Kind) + string(v.Cell) })
	if known := q.answers[question]; known != nil {
		q.recent.MoveToFront(known)
		return slices.AppendSeq(found, known.Value.(answer).rows.All()), nil
	}
	var rows change.Rows
	if err := q.ask(ctx, func(s session) error {
		_, err := s.Run(ctx, bound, func(columns []change.Column, read change.RowReader) error {
			return read(func(chunk change.Rows) (err error) {
				rows, err = appendConverted(rows, chunk, columns, q.columns)
				return err
			})
		})
		return err
	}); err != nil {
		return nil, err
	}
	if q.answers[question] = q.recent.PushFront(answer{question, rows}); q.recent.Len() > q.capacity {
		delete(q.answers, q.recent.Remove(q.recent.Back()).(answer).question)
	}
	return slices.AppendSeq(found, rows.All()), nil
}

// appendConverted serves SQLite, whose types can differ from one result to the next.
func appendConverted(dst []byte, rows change.Rows, from, to []change.Column) (_ []byte, err error) {
	for row := range rows.All() {
		dst = change.BeginRow(dst, len(to))
		for i, cell := range row.Cells(nil) {
			if dst, err = appendAs(dst, cell, from[i].Type, to[i].Type); err != nil {
				return nil, rowError{fmt.Errorf("column %s: %w", to[i].Name, err)}
			}
		}
	}
	return dst, nil
}

func appendAs(dst []byte, cell change.Cell, from, to change.Type) ([]byte, error) {
	if formula.Holds(to, from) {
		return append(dst, cell...), nil
	}
	return formula.To(to).Append(dst, formula.Of(from.Kind, cell))
}
