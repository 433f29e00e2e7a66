package jobs

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/jobs/formula"
)

// maxWindowBytes bounds the answers that wait for their rows.
const maxWindowBytes = 32 << 20

// lookupWindow has the answers for the coming rows. Asking for them together saves round trips, or scans.
type lookupWindow struct {
	answers map[string]change.Rows
	// size is the number of questions in a statement. It grows while their answers are small.
	size int
	// refused says that each row has to ask for itself.
	refused bool
}

// takesWindows is false where the answers could differ from those to single questions.
func (q *lookupQuery) takesWindows() bool {
	mayBeOrdered := q.spec.Read.Query.Given() && q.choosesByOrder() && !q.db.syntax.Scans
	// A function may do something, or give something new, at each call. With a cache the job says that it does not.
	mayCall := q.spec.CacheSize == 0 && q.mayCall()
	return q.db.syntax.LookupWindow > 0 && q.key != nil && !q.usesRow && !mayBeOrdered && !mayCall
}

func (q *lookupQuery) choosesByOrder() bool { return q.spec.Match != "" && q.spec.Match != "one" }

func (q *lookupQuery) askAhead(ctx context.Context, rows []change.Row) error {
	w, inTransaction := &q.window, q.transactionIn(q.db) != nil
	// A value that an inner lookup keeps from being asked must not fail a transaction.
	earlier := q.lookups[:slices.IndexFunc(q.lookups, func(l *lookup) bool { return l.spec == q.spec })]
	if w.answers = map[string]change.Rows{}; w.refused || inTransaction && slices.ContainsFunc(earlier, func(l *lookup) bool { return l.spec.Join == "inner" }) {
		return nil
	}
	room, alike := maxWindowBytes, q.questionsOf(rows)
	for _, types := range slices.Sorted(maps.Keys(alike)) {
		for questions := alike[types]; len(questions) > 0 && room > 0; {
			w.size = min(max(4*w.size, 4), q.db.syntax.LookupWindow)
			count := min(w.size, len(questions))
			answers, size, err := q.askTogether(ctx, questions[:count], room)
			if w.refused = err != nil; w.refused && inTransaction {
				return fmt.Errorf("lookup %s: %w", q.spec.Name, err)
			} else if w.refused {
				return nil // The row that is at fault will tell.
			}
			for i := 0; i < count && size <= room; i++ {
				w.answers[questions[i].text] = answers[i]
			}
			if size > maxWindowBytes/8 {
				w.size = count / 8
			}
			questions, room = questions[count:], room-size
		}
	}
	return nil
}

type question struct {
	text string
	key  []*formula.Formula
}

// questionsOf lists what the rows will ask and the cache does not know, by the types of the values.
// Those of different types must not share a statement, where the database would round them to one.
func (q *lookupQuery) questionsOf(rows []change.Row) map[string][]question {
	alike, listed := map[string][]question{}, map[string]bool{}
	for _, row := range rows {
		row.Cells(q.cells)
		bound, err := q.query.bind(q.db)
		asked := question{text: questionOf(bound)}
		if err != nil || len(bound.Values) < len(q.key) || listed[asked.text] || q.answers[asked.text] != nil {
			continue
		}
		values, types := bound.Values[len(bound.Values)-len(q.key):], bound.SQL
		if slices.ContainsFunc(values, func(v dialect.Value) bool { return v.Kind == "" }) {
			q.window.answers[asked.text] = nil
			continue
		}
		for _, value := range values {
			asked.key, types = append(asked.key, formula.Constant(formula.Of(value.Kind, value.Cell))), types+" "+string(value.Kind)
		}
		alike[types], listed[asked.text] = append(alike[types], asked), true
	}
	return alike
}

// askTogether leaves the answers unfinished if their size is more than the room.
func (q *lookupQuery) askTogether(ctx context.Context, questions []question, room int) (answers []change.Rows, size int, _ error) {
	compose := q.united
	if q.db.syntax.Scans {
		compose = q.joined
	}
	bound, err := compose(questions).bind(q.db)
	if err != nil {
		return nil, 0, err
	}
	answers = make([]change.Rows, len(questions))
	err = q.ask(ctx, bound, func(columns []change.Column, cells []change.Cell) (err error) {
		if rows := &answers[change.Int(cells[0].Value())]; size <= room {
			before := len(*rows)
			*rows, err = q.appendAnswer(*rows, columns[1:], cells[1:])
			size += len(*rows) - before
		}
		return err
	})
	return answers, size, err
}

// united selects each key's position and matches, by the very query that would ask for it alone.
func (q *lookupQuery) united(questions []question) *statement {
	query := q.matching("SELECT 0 AS _tailrace_key, q.*", questions[0].key)
	for i := 1; i < len(questions); i++ {
		query.then(q.matching(fmt.Sprintf(" UNION ALL SELECT %d, q.*", i), questions[i].key))
	}
	return query
}

// joined selects the same in one pass over the table.
func (q *lookupQuery) joined(questions []question) *statement {
	numbered, order := "*", ""
	if q.choosesByOrder() {
		numbered, order = "*, row_number() OVER () AS _tailrace_place", " ORDER BY _tailrace_place"
	}
	columns := dialect.Join(q.columns, ", ", func(_ int, c change.Column) string { return "q." + q.db.Quote(c.Name) })
	query := plainSQL("SELECT k.col0, " + columns + " FROM (SELECT " + numbered + " FROM (").then(q.base).then(plainSQL("\n)) AS q JOIN (VALUES "))
	for i, asked := range questions {
		query.then(plainSQL(fmt.Sprintf("%s(%d", ", "[:2*min(i, 1)], i)))
		for _, value := range asked.key {
			query.then(plainSQL(", ")).then(hole(value))
		}
		query.then(plainSQL(")"))
	}
	on := dialect.Join(q.key, " AND ", func(i int, column string) string { return fmt.Sprintf("%s = k.col%d", column, i+1) })
	return query.then(plainSQL(") AS k ON " + on + order))
}
