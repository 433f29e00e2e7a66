package jobs

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/jobs/formula"
	"tailrace/jobs/spec"
)

// lookupQuery asks a database for each row, unless it has the answer.
type lookupQuery struct {
	*mapper
	spec *spec.Lookup
	db   *database
	// base is the lookup's read, and query picks from it by the key's columns, whose names are quoted.
	base, query *statement
	key         []string
	columns     []change.Column
	// usesRow says that the base depends on the row.
	usesRow bool

	answers map[string]*list.Element
	// recent has an answer in each element, the latest used first.
	recent list.List
	window lookupWindow
}

type answer struct {
	question string
	rows     change.Rows
}

var orderBy = regexp.MustCompile(`(?i)\bORDER\s+BY\b`)

func (q *lookupQuery) open(ctx context.Context, names []string, probes []*formula.Formula) (err error) {
	r, scope := q.spec.Read, watch(q.rowScope, &q.usesRow)
	if q.db, err = q.source(r.Database); err != nil {
		return err
	}
	table, err := q.text(r.Table)
	if err != nil {
		return err
	}
	if r.Query.Given() {
		q.base, err = q.fragment(r.Query, q.db.syntax, scope)
	} else {
		q.base, err = q.selection(q.db, q.db.tableName(table), r, scope)
	}
	if err != nil {
		return err
	}
	// With a row of NULLs the query shows its columns.
	for i := range q.cells {
		q.cells[i] = change.Null
	}
	bound, err := q.base.bind(q.db)
	if err == nil {
		err = q.use(ctx, func(s session, covered bool) error { return q.findColumns(ctx, s, covered, bound) })
	}
	if q.query = q.base; err != nil || len(names) == 0 {
		return err
	} else if q.db.syntax.UnordersSubqueries && (q.spec.Match == "first" || q.spec.Match == "last") && orderBy.MatchString(r.Query.Source) {
		return errors.New("with `on`, this database passes over the query's ORDER BY: write the condition in the query, as in WHERE id = ${customer}")
	}
	key, err := positions(columnNames(q.columns), names)
	for _, at := range key {
		q.key = append(q.key, "q."+q.db.Quote(q.columns[at].Name))
	}
	q.query = q.matching("SELECT *", probes)
	return err
}

// use lends a session, and says whether a transaction covers it.
func (q *lookupQuery) use(ctx context.Context, work func(s session, covered bool) error) error {
	if q.previewed == q.db && q.mayCall() {
		return q.atomically(ctx, q.db, func(s session) error { return work(s, true) })
	}
	open := q.transactionIn(q.db)
	return q.db.use(ctx, open, func(s session) error { return work(s, open != nil) })
}

// findColumns leaves nothing of a function that MySQL calls while it plans.
func (q *lookupQuery) findColumns(ctx context.Context, s session, covered bool, bound dialect.Statement) (err error) {
	undoes := covered && s.Traits().CommitsDDL
	if undoes {
		if _, err := s.Exec(ctx, "SAVEPOINT _tailrace_plan"); err != nil {
			return err
		}
	}
	bound.OnlyReads = !covered
	if q.columns, err = s.columnsOf(ctx, bound); err == nil && undoes {
		_, err = s.Exec(ctx, "ROLLBACK TO SAVEPOINT _tailrace_plan")
	}
	return explainWrites(err)
}

// matching selects from the rows whose key has the values.
func (q *lookupQuery) matching(selection string, values []*formula.Formula) *statement {
	query := plainSQL(selection + " FROM (").then(q.base).then(plainSQL("\n) AS q WHERE 1 = 1"))
	for i, column := range q.key {
		query.then(plainSQL(" AND " + column + " = ")).then(hole(values[i]))
	}
	return query
}

func questionOf(bound dialect.Statement) string {
	return bound.SQL + dialect.Join(bound.Values, "", func(_ int, v dialect.Value) string { return string(v.Kind) + string(v.Cell) })
}

func (q *lookupQuery) find(ctx context.Context, found []change.Row) ([]change.Row, error) {
	bound, err := q.query.bind(q.db)
	if err != nil {
		return nil, rowError{err}
	}
	question := questionOf(bound)
	if known := q.answers[question]; known != nil {
		q.recent.MoveToFront(known)
		return slices.AppendSeq(found, known.Value.(answer).rows.All()), nil
	}
	rows, answered := q.window.answers[question]
	if !answered {
		if err := q.ask(ctx, bound, func(columns []change.Column, cells []change.Cell) (err error) {
			rows, err = q.appendAnswer(rows, columns, cells)
			return err
		}); err != nil {
			return nil, err
		}
	}
	if q.answers[question] = q.recent.PushFront(answer{question, rows}); q.recent.Len() > q.spec.CacheSize {
		delete(q.answers, q.recent.Remove(q.recent.Back()).(answer).question)
	}
	return slices.AppendSeq(found, rows.All()), nil
}

func (q *lookupQuery) mayCall() bool {
	return strings.Contains(q.spec.Read.Query.Source+q.spec.Read.Where.Source, "(")
}

func (q *lookupQuery) ask(ctx context.Context, bound dialect.Statement, take func([]change.Column, []change.Cell) error) error {
	receive := func(columns []change.Column, read change.RowReader) error {
		var cells []change.Cell
		return read(func(chunk change.Rows) error {
			for row := range chunk.All() {
				cells = row.Cells(cells)
				if err := take(columns, cells); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return q.use(ctx, func(s session, covered bool) error {
		// The guard costs round trips. A query that has run as a subquery can change data only through a function.
		if !covered && q.mayCall() {
			return s.runReadOnly(ctx, q.query, bound, receive)
		}
		_, err := s.Run(ctx, bound, receive)
		return err
	})
}

// appendAnswer converts a row, since SQLite's types can differ from one result to the next.
func (q *lookupQuery) appendAnswer(dst []byte, columns []change.Column, cells []change.Cell) (_ []byte, err error) {
	dst = change.BeginRow(dst, len(q.columns))
	for i, cell := range cells {
		if dst, err = appendAs(dst, cell, columns[i].Type, q.columns[i].Type); err != nil {
			return nil, rowError{fmt.Errorf("column %s: %w", q.columns[i].Name, err)}
		}
	}
	return dst, nil
}
