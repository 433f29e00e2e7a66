package jobs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/jobs/format"
	"tailrace/jobs/formula"
	"tailrace/jobs/spec"
)

// The methods here look at databases and files, and so need c.ahead. Columns are nil where they cannot be known.

// foresee takes a step's effects into account, and reports whether nothing else of it is left to check.
func (c checker) foresee(step *spec.Step) bool {
	switch {
	case step.Copy != nil:
		c.copied(step)
	case step.SQL != nil:
		c.script(step.SQL)
	case step.Migrate != nil && c.knownDatabase(step.Migrate.Database) != nil:
		c.ahead.altered[c.knownDatabase(step.Migrate.Database).place()] = true
	case step.Migrate != nil || step.Run != nil:
		c.ahead.anything = true
	default:
		return false
	}
	return true
}

// knownDatabase is nil if the address waits for the run.
func (c checker) knownDatabase(name spec.Text) *database {
	wanted, known := c.known(name)
	declared, err := c.declared(name, wanted)
	if !known || err != nil || !c.knowsAll(declared.URL, declared.Password, declared.PasswordFile) {
		return nil
	}
	db, _ := c.database(name)
	return db
}

func (c checker) knowsAll(texts ...spec.Text) bool {
	return !slices.ContainsFunc(texts, func(text spec.Text) bool {
		_, known := c.known(text)
		return !known
	})
}

// look lends a session, if the database is there and its tables are as the step will find them.
func (c checker) look(db *database, at spec.Line, work func(session) error) {
	if !c.ahead.knows(db) || db.mustExist() != nil || c.ahead.unreachable[db] {
		return
	}
	s, err := db.acquire(c.ahead.ctx)
	if err == nil {
		defer s.Release()
		c.note(at, work(s))
	} else if c.ahead.unreachable[db] = true; !c.ahead.mayAppear() {
		c.note(at, err)
	}
}

func (c checker) requireDatabase(db *database, r *spec.Read) {
	if db != nil && !c.ahead.mayAppear() && !c.ahead.grown[db.place()] {
		c.note(r.Database.Line, db.mustExist())
	}
}

// columnsRead returns those of an input.
func (c checker) columnsRead(r *spec.Read, scope formula.Scope) []change.Column {
	switch {
	case r.Cache.Given():
		if name, known := c.known(r.Cache); known && !c.shared.caches[anyCache] {
			return c.ahead.made[cacheKey(name)]
		}
		return nil
	case r.Command != nil:
		c.ahead.anything = true
		return nil
	case r.Inputs != nil:
		return c.columnsOfInputs(r)
	case r.File.Given():
		return c.columnsOfFile(r)
	case r.Changes != nil:
		return nil
	}
	db := c.knownDatabase(r.Database)
	if c.requireDatabase(db, r); r.List != "" {
		return catalogColumns[r.List]
	} else if !c.ahead.knows(db) {
		return nil
	} else if r.Query.Given() {
		return c.columnsOfQuery(db, r.Query.Line, scope, func(scope formula.Scope) (*statement, error) { return c.fragment(r.Query, db.syntax, scope) })
	} else if table, known := c.known(r.Table); known {
		return c.columnsOfTable(db, db.tableName(table), r, scope)
	}
	return nil
}

func (c checker) columnsOfFile(r *spec.Read) []change.Column {
	name, known := c.known(r.File)
	path := c.spec.Resolve(name)
	if _, written := c.ahead.made[path]; written || !known || c.ahead.unknownFiles || c.ahead.mayAppear() {
		return nil // The options of both steps decide what is read.
	}
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || r.IsSurveyed(path) && info.Size() > largestSurveyedTwice) {
		return nil
	}
	file, err := format.Open(path, r.Options)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("there is no file %s, and no earlier step writes it", path)
	}
	if c.note(r.File.Line, err); err != nil {
		return nil
	}
	defer file.Close()
	return untyped(file.Table().Columns)
}

const largestSurveyedTwice = 16 << 20

func (c checker) columnsOfTable(db *database, name dialect.Name, r *spec.Read, scope formula.Scope) []change.Column {
	if c.ahead.defined.has(name.Table) || !c.knowsAll(r.Select...) {
		return nil
	}
	if made, unborn := c.ahead.made[db.tableKey(name)]; unborn {
		if made == nil || r.Select == nil {
			return made
		}
		selected, _ := c.texts(r.Select...)
		_, err := positions(columnNames(made), selected)
		c.note(r.Select[0].Line, err)
		return nil
	}
	line := r.Line
	if r.Table.Given() {
		line = r.Table.Line
	}
	return c.columnsOfQuery(db, line, scope, func(scope formula.Scope) (*statement, error) { return c.selection(db, name, r, scope) })
}

// columnsOfQuery has the database plan a query, with NULL for each value that waits for the run.
func (c checker) columnsOfQuery(db *database, at spec.Line, scope formula.Scope, compile func(formula.Scope) (*statement, error)) (columns []change.Column) {
	waits := false
	query, err := compile(watch(scope, &waits))
	if err != nil || query.words != nil && query.writes() {
		return nil
	}
	c.ask(db, query, at, waits, func(s session, bound dialect.Statement) (err error) {
		columns, err = s.columnsOf(c.ahead.ctx, bound)
		return err
	})
	if waits || db.syntax.Untyped {
		return untyped(columns)
	}
	return columns
}

// watch notices a name whose value waits for the run.
func watch(scope formula.Scope, waits *bool) formula.Scope {
	return func(name string) (*formula.Formula, error) {
		found, err := scope(name)
		*waits = *waits || err != nil || found.Cell != nil
		return found, err
	}
}

// ask reports only a missing table or column. Any other error may come of the way of asking.
func (c checker) ask(db *database, query *statement, at spec.Line, waits bool, ask func(session, dialect.Statement) error) {
	bound, err := query.bind(db)
	if err != nil || c.ahead.defined.appearIn(bound.SQL) ||
		waits && slices.ContainsFunc(query.holes, func(hole *formula.Formula) bool { return hole.Type.Kind == formula.Identifier }) {
		return
	}
	c.look(db, at, func(s session) error {
		if db.Traits().CommitsDDL { // MySQL may call a function while it plans. The release rolls that back.
			if err := s.Begin(c.ahead.ctx); err != nil {
				return err
			}
		}
		err := ask(s, bound)
		if err == nil || db.syntax.Undefined == nil || !db.syntax.Undefined(err) {
			return nil
		}
		// The error names a table that is reached through a view.
		if named, _, _ := strings.Cut(err.Error(), "Did you mean"); c.ahead.unborn.appearIn(bound.SQL+" "+named) || c.ahead.defined.appearIn(named) {
			return nil
		}
		return err
	})
}

// columnsOfInputs plans the query over empty tables.
func (c checker) columnsOfInputs(r *spec.Read) (columns []change.Column) {
	var inputs []*change.Table
	for _, input := range r.Inputs {
		inputs = append(inputs, &change.Table{Name: input.Name, Columns: c.columnsRead(input.Value, c.names)})
	}
	if slices.ContainsFunc(inputs, func(t *change.Table) bool { return t.Columns == nil }) {
		return nil
	}
	c.ahead = newForesight(c.ahead.ctx)
	_ = c.withScratch(func(db *database) error { // The step reports what keeps it from its inputs.
		for _, input := range inputs {
			if err := db.use(c.ahead.ctx, nil, func(s session) error {
				return c.loadInput(c.ahead.ctx, s, input.Name, newStream(input.Columns, change.Rows{}.Reader()))
			}); err != nil {
				return err
			}
		}
		columns = c.columnsOfQuery(db, r.Query.Line, c.names, func(scope formula.Scope) (*statement, error) { return c.fragment(r.Query, db.syntax, scope) })
		return nil
	})
	return untyped(columns)
}

func (c checker) existingTable(db *database, name dialect.Name, at spec.Line) (table *dialect.Table) {
	c.look(db, at, func(s session) (err error) {
		table, err = s.Describe(c.ahead.ctx, name)
		return err
	})
	return table
}

// script has the database plan each statement that only reads or writes rows.
func (c checker) script(step *spec.SQL) {
	db, waits := c.knownDatabase(step.Database), false
	if _, written := c.ahead.made[c.spec.Resolve(step.File.Source)]; db == nil || written || !c.knowsAll(step.File) {
		c.ahead.anything = true
		return
	}
	c.ahead.opens(db)
	compiled, _ := c.scriptOf(step, db.syntax, watch(c.names, &waits)) // Its faults have been reported.
	for i, s := range compiled.statements {
		if db.syntax.Explain != "" && (s.isQuery() || rowStatement.MatchString(s.verb())) {
			c.ask(db, s, s.line, waits, func(session session, bound dialect.Statement) error {
				bound.SQL = db.syntax.Explain + bound.SQL
				if _, err := session.Run(c.ahead.ctx, bound, nil); err != nil {
					return &spec.Problem{Path: compiled.path, Line: s.line.Number, Err: err}
				}
				return nil
			})
		}
		c.ahead.runs(db, s, step.Into != nil && i == len(compiled.statements)-1)
	}
}
