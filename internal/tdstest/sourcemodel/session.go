package sourcemodel

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"tailrace/internal/tdstest"
)

type session struct {
	open, snapshot, gated bool
	// sees is the last commit in its snapshot, or 0 until it has read a table.
	sees int
	// mark is the change row that its COMMIT will add.
	mark func()
}

// query is a request, and the results that it is getting.
type query struct {
	*Database
	*session
	sql  string
	args []tdstest.Value
	// match holds the groups of the pattern that recognised it.
	match   []string
	results []result
}

type result struct {
	types []string
	rows  []row
}

// answer takes the types with spaces between them.
func (q *query) answer(types string, rows ...row) error {
	q.results = append(q.results, result{strings.Fields(strings.ReplaceAll(types, "name", "nvarchar(4000)")), rows})
	return nil
}

type route struct {
	pattern *regexp.Regexp
	run     func(*query) error
}

func on(pattern string, run func(*query) error) route {
	return route{regexp.MustCompile("(?s)" + pattern), run}
}

var sessionRoutes = []route{
	on(`^SET NOCOUNT ON|^USE |^GRANT `, func(*query) error { return nil }),
	on(`^SET XACT_ABORT ON; BEGIN TRANSACTION$`, func(q *query) error { q.session.open = true; return nil }),
	on(`^SET TRANSACTION ISOLATION LEVEL SNAPSHOT; BEGIN TRANSACTION$`, func(q *query) error {
		if *q.session = (session{open: true, snapshot: true}); !q.settings.AgentStopped {
			q.captured, q.seen = q.seen, q.last()
		}
		return nil
	}),
	on(`^IF @@TRANCOUNT > 0 ROLLBACK`, func(q *query) error { q.end(); return nil }),
	on(`^COMMIT TRANSACTION$`, func(q *query) error { q.mark(); q.end(); return nil }),
	on(`^SELECT @@TRANCOUNT$`, func(q *query) error { return q.answer("int", row{count(q.session.open)}) }),
	on(`sys\.dm_exec_requests`, func(q *query) error { return q.answer("int", row{count(false)}) }),
	on(`TABLOCK, HOLDLOCK`, (*query).lock),
	on(`^UPDATE \[(\w+)\].\[marks\] SET serial`, (*query).raiseMark),
	on(`^SELECT COUNT\(\*\) FROM \(SELECT TOP \(1\) 1 AS one FROM \S+\) AS s$`, func(q *query) error {
		if strings.Contains(q.sql, "["+q.settings.InMemory+"]") {
			return tdstest.Error{Number: 41332, Message: "Memory optimized tables cannot be accessed under SNAPSHOT isolation."}
		} else if strings.Contains(q.sql, "["+q.settings.Disabled+"]") {
			return tdstest.Error{Number: 8655, Message: "The query processor is unable to produce a plan because the index is disabled."}
		}
		return q.fix()
	}),
}

var needsGate = regexp.MustCompile(`TABLOCK|^UPDATE |^EXEC |^(BEGIN TRANSACTION; )?ALTER |sp_cdc_enable_db`)

func (d *Database) handle(request *tdstest.Request, reply *tdstest.Reply) (err error) {
	q := &query{Database: d, sql: request.SQL, args: request.Args}
	var drops bool
	d.locked(func() {
		if d.sessions[request.Session] == nil {
			d.sessions[request.Session] = &session{}
		}
		if q.session = d.sessions[request.Session]; request.Kind == tdstest.Closed {
			q.end()
		}
	})
	if request.Kind == tdstest.Closed {
		return nil
	}
	if needsGate.MatchString(q.sql) && !q.gated {
		select {
		case d.gate <- struct{}{}:
			q.gated = true
		case <-reply.Context().Done():
			return nil
		}
	}
	d.locked(func() {
		if err = q.dispatch(); !q.session.open {
			q.end()
		}
		if drops = d.settings.DropWithin != "" && strings.Contains(q.sql, d.settings.DropWithin); drops {
			d.settings.DropWithin = ""
		}
	})
	for _, r := range q.results {
		columns := make([]tdstest.Column, len(r.types))
		for i := range columns {
			columns[i].Type = r.types[i]
		}
		reply.Columns(columns...)
		for i, values := range r.rows {
			if drops && i == len(r.rows)-1 {
				return tdstest.ErrDrop
			}
			if err := reply.Row(values...); err != nil {
				return err
			}
		}
	}
	return err
}

func (q *query) dispatch() error {
	for _, r := range slices.Concat(sessionRoutes, catalogRoutes, adminRoutes, rowRoutes) {
		if q.match = r.pattern.FindStringSubmatch(q.sql); q.match != nil {
			return r.run(q)
		}
	}
	return fmt.Errorf("%w: %s", errUnmodelled, q.sql)
}

// Administer runs a script of Tailrace's, whose batches end with GO, with all rights.
func (d *Database) Administer(script string) {
	d.t.Helper()
	d.locked(func() {
		defer func(was bool) { d.settings.Unprivileged = was }(d.settings.Unprivileged)
		d.settings.Unprivileged = false
		for batch := range strings.SplitSeq(strings.TrimSuffix(script, "\nGO"), "\nGO\n") {
			d.must(syntaxError(batch))
			d.must((&query{Database: d, session: &session{}, sql: batch}).dispatch())
		}
	})
}

func (q *query) end() {
	if q.gated {
		<-q.gate
	}
	*q.session = session{}
}

// fix starts the snapshot, which BEGIN alone does not.
func (q *query) fix() error {
	if q.snapshot && !q.settings.Snapshots {
		return tdstest.Error{Number: 3952, Message: "Snapshot isolation is not allowed in this database."}
	}
	if q.sees == 0 {
		q.sees = q.last()
	}
	return nil
}

// use ends a snapshot that meets a table's DDL, as the server does.
func (q *query) use(name string) (*table, error) {
	t, err := q.table(name)
	if err == nil {
		err = q.fix()
	}
	if err == nil && t.altered > q.sees {
		q.end()
		return nil, tdstest.Error{Number: 3961, Message: "The object has been modified by a DDL statement in another concurrent transaction."}
	}
	return t, err
}

var (
	errLockTimeout = tdstest.Error{Number: 1222, Message: "Lock request time out period exceeded."}
	lockedTable    = regexp.MustCompile(`FROM \[dbo\].\[(\w+)\] WITH`)
)

func (q *query) lock() error {
	for _, named := range lockedTable.FindAllStringSubmatch(q.sql, -1) {
		if _, err := q.table(named[1]); err != nil {
			return err
		}
		if named[1] == q.settings.Held {
			return errLockTimeout
		}
		_ = q.answer("int", row{1})
	}
	return nil
}

func (q *query) raiseMark() error {
	marks, err := q.instance(q.match[1] + "_marks")
	if err != nil {
		return err
	}
	serial := max(q.serial, q.args[0].(int64)) + 1
	q.mark = func() {
		q.serial, marks.changes = serial, append(marks.changes, changeRow{commit: q.last() + 1, row: row{serial}})
		q.commit()
	}
	if !q.session.open {
		q.mark()
	}
	return q.answer("bigint", row{serial})
}

// zone is where the server stands. Its catalog has local times.
var zone = time.FixedZone("", 2*60*60)
