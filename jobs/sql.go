package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/textfile"
	"tailrace/jobs/formula"
	"tailrace/jobs/spec"
)

// script is statements and the file that they stand in.
type script struct {
	path       string
	statements []*statement
	// onlyReads has it fail with [dialect.ErrWrites] in place of a change.
	onlyReads bool
}

func compileScript(path string, text spec.Text, syntax dialect.JobSyntax, scope formula.Scope) (script, error) {
	statements, line, err := splitScript(text, syntax, scope)
	if err != nil {
		return script{}, &spec.Problem{Path: path, Line: line.Number, Err: err}
	}
	return script{path: path, statements: statements}, nil
}

func loadScript(path string, syntax dialect.JobSyntax, scope formula.Scope) (script, error) {
	content, err := textfile.Read(path, "")
	if err != nil {
		return script{}, err
	}
	return compileScript(path, spec.Text{Line: spec.Line{Number: 1}, Source: string(content)}, syntax, scope)
}

// fragment compiles a query or condition.
func (f *frame) fragment(text spec.Text, syntax dialect.JobSyntax, scope formula.Scope) (*statement, error) {
	compiled, err := compileScript(f.spec.Path, text, syntax, scope)
	if err != nil {
		return nil, err
	} else if len(compiled.statements) != 1 {
		return nil, f.at(text.Line, errors.New("exactly one statement is needed here"))
	}
	return compiled.statements[0], nil
}

func (f *frame) scriptOf(step *spec.SQL, syntax dialect.JobSyntax, scope formula.Scope) (script, error) {
	if step.Script.Given() {
		return compileScript(f.spec.Path, step.Script, syntax, scope)
	}
	path, err := f.filePath(step.File)
	if err != nil {
		return script{}, err
	}
	return loadScript(path, syntax, scope)
}

func (a *attempt) sql(ctx context.Context) error {
	step := a.step.SQL
	db, err := a.database(step.Database)
	if err != nil {
		return err
	}
	a.result.NoInsertID = !db.syntax.InsertIDs
	compiled, err := a.scriptOf(step, db.syntax, a.scope)
	if err != nil {
		return err
	}
	if a.preview != nil && (db.mustExist() != nil || slices.ContainsFunc(compiled.statements, func(s *statement) bool { return !s.isQuery() })) {
		return nil
	}
	work := func(s session) error { return a.execute(ctx, s, compiled, step.Into) }
	if step.Autocommit && a.preview == nil {
		return db.use(ctx, a.shared, work)
	}
	onlyQueries := db.syntax.TransactionID == "" && !slices.ContainsFunc(compiled.statements, (*statement).writes)
	if a.preview != nil || a.shared.covers(db) || onlyQueries && !db.Traits().CommitsDDL {
		return a.atomically(ctx, db, work)
	} else if onlyQueries {
		// A function may write in MySQL. Only then is a receipt worth its table.
		reads := script{path: compiled.path, statements: compiled.statements, onlyReads: true}
		if err := db.use(ctx, nil, func(s session) error { return a.execute(ctx, s, reads, step.Into) }); !errors.Is(err, dialect.ErrWrites) {
			return err
		}
	}
	return a.deliver(ctx, func(d *delivery) error {
		if onlyQueries || slices.ContainsFunc(compiled.statements, (*statement).adds) {
			d.addsTo = append(d.addsTo, db)
		}
		return d.within(ctx, db, work)
	})
}

func (s *statement) verb() string {
	if len(s.words) == 0 {
		return ""
	}
	return s.words[0]
}

func (s *statement) isQuery() bool { return s.verb() == "SELECT" || s.verb() == "WITH" }

func (s *statement) changesRows() bool {
	return slices.Contains(writingVerbs, s.verb()) || s.verb() == "WITH" && s.changing
}

// takesRows is true for what may not return its rows a second time.
func (s *statement) takesRows() bool {
	return s.changesRows() && s.verb() != "INSERT" && (s.verb() != "WITH" || s.taking)
}

// writes is false for a plain query, which leaves nothing in its database.
func (s *statement) writes() bool { return !s.isQuery() && s.verb() != "SHOW" || s.changesRows() }

// adds is true for what may have twice the effect if it runs twice.
func (s *statement) adds() bool {
	return s.changesRows() && s.verb() != "DELETE" || slices.Contains([]string{"CALL", "EXEC", "EXECUTE", "LOAD", "COPY"}, s.verb())
}

var (
	committingStart = regexp.MustCompile(`^((ALTER|ANALYZE|CHECK|COMMIT|CREATE|DROP|FLUSH|GRANT|LOCK|OPTIMIZE|RENAME|REPAIR|RESET|REVOKE|START|TRUNCATE|UNLOCK) |SET .*AUTOCOMMIT)`)
	temporaryStart  = regexp.MustCompile(`^(CREATE|DROP) (OR REPLACE )?TEMPORARY `)
)

// mindImplicitCommit tells the journal if MySQL is about to commit the rows that the transaction has so far.
func (a *attempt) mindImplicitCommit(db *database, next *statement) error {
	t := a.transactionIn(db)
	if t == nil || !db.Traits().CommitsDDL {
		return nil
	} else if next.adds() {
		t.added.Store(true)
	} else if start := strings.Join(next.words, " ") + " "; committingStart.MatchString(start) && !temporaryStart.MatchString(start) && t.added.Load() {
		return a.expectPart(db.endpoint.String())
	}
	return nil
}

// sets takes a statement with no verb for one of those that MySQL's dumps have in comments.
func (s *statement) sets() bool {
	return slices.Contains([]string{"SET", "RESET", "USE", "LOCK", ""}, s.verb()) || strings.Contains(strings.ToLower(s.pieces[0]), "set_config")
}

// execute gives the variables the row that the last statement returns.
func (a *attempt) execute(ctx context.Context, s session, compiled script, into []string) error {
	var returned []formula.Value
	first := true
	for i, statement := range compiled.statements {
		if err := a.mindImplicitCommit(s.database, statement); err != nil {
			return err
		}
		var receive dialect.Receiver
		if len(into) > 0 && i == len(compiled.statements)-1 {
			receive = func(columns []change.Column, rows change.RowReader) (err error) {
				returned, err = onlyRow(columns, rows)
				return err
			}
		}
		var outcome dialect.Outcome
		bound, err := statement.bind(s.database)
		if bound.Sets, bound.OnlyReads = statement.sets(), compiled.onlyReads; err == nil {
			outcome, err = a.runWatching(ctx, s, statement, bound, receive, first)
		}
		if err != nil {
			return &spec.Problem{Path: compiled.path, Line: statement.line.Number, Err: fmt.Errorf("step %s: %w", a.step.Name, err)}
		}
		first = first && (statement.verb() == "SET" || statement.verb() == "PREPARE")
		switch statement.verb() {
		case "INSERT", "REPLACE":
			a.result.Inserted, a.result.LastInsertID = a.result.Inserted+outcome.Changed, cmp.Or(outcome.LastInsertID, a.result.LastInsertID)
		case "USE", "ATTACH", "LOCK":
			s.redirected.Store(true)
		case "DELETE":
			a.result.Deleted += outcome.Changed
		case "UPDATE", "MERGE":
			a.result.Updated += outcome.Changed
		}
	}
	if len(returned) != len(into) {
		return fmt.Errorf("into names %d variables, and the last statement returns %d columns", len(into), len(returned))
	}
	for i, name := range into {
		if err := a.set(name, returned[i]); err != nil {
			return err
		}
	}
	return nil
}

// onlyRow returns NULLs if there is no row.
func onlyRow(columns []change.Column, rows change.RowReader) ([]formula.Value, error) {
	values, seen := make([]formula.Value, len(columns)), false
	return values, rows(func(chunk change.Rows) error {
		for row := range chunk.All() {
			if seen {
				return errors.New("into takes one row, and the statement returns several")
			}
			seen = true
			for i, cell := range slices.Clone(row).Cells(nil) {
				values[i] = formula.Of(columns[i].Type.Kind, cell)
			}
		}
		return nil
	})
}
