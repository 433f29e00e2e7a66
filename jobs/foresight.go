package jobs

import (
	"context"
	"path"
	"regexp"
	"slices"
	"strings"

	"tailrace/change"
	"tailrace/internal/dialect"
)

// foresight is what the steps so far may do to tables, files and caches. A check
// goes by a table or file as it is now only if none of them may have changed it.
// Each doubt is settled so that a job that would work is never refused.
type foresight struct {
	ctx context.Context
	// anything says that a program, or a step whose subject waits for the run, may have done what it likes.
	anything bool
	// altered has the databases in which any table may have changed, by [database.place].
	altered map[string]bool
	// grown has those that may have gained a table.
	grown map[string]bool
	// defined has the tables that scripts create or drop, and unborn the missing ones that steps write, in any database.
	defined, unborn names
	// made has the columns of those tables, and of the files and caches that steps write, or nil where they are in doubt.
	made map[string][]change.Column
	// unknownFiles says that a step writes a file whose name waits for the run.
	unknownFiles bool
	unreachable  map[*database]bool
}

func newForesight(ctx context.Context) *foresight {
	return &foresight{
		ctx: ctx, altered: map[string]bool{}, grown: map[string]bool{}, defined: names{}, unborn: names{},
		made: map[string][]change.Column{}, unreachable: map[*database]bool{},
	}
}

// names are those of tables, in lower case and without their schemas.
type names map[string]bool

func (n names) add(table string)      { n[strings.ToLower(table)] = true }
func (n names) has(table string) bool { return n[strings.ToLower(table)] }

func (n names) appearIn(sql string) bool {
	sql = strings.ToLower(sql)
	for name := range n {
		if strings.Contains(sql, name) && regexp.MustCompile(`(^|\W)`+regexp.QuoteMeta(name)+`(\W|$)`).MatchString(sql) {
			return true
		}
	}
	return false
}

// place is the same for any two addresses through which one table may be reached, such as by a pooler.
func (db *database) place() string {
	if !db.Traits().Schemas && db.endpoint.Path() == "" {
		return db.endpoint.Engine() // A statement can name another database of its server.
	}
	return db.endpoint.Engine() + ":" + path.Base(db.endpoint.Identity())
}

func (db *database) tableKey(name dialect.Name) string {
	return db.endpoint.URL + "\x00" + name.String()
}

func cacheKey(name string) string { return "\x00" + name }

// mayAppear reports whether a file, a database or a user may be created on the way.
func (f *foresight) mayAppear() bool { return f.anything || len(f.altered) > 0 }

func (f *foresight) knows(db *database) bool {
	return db != nil && !f.anything && !f.altered[db.place()]
}

// opens notes that a step creates a database's file if it is missing.
func (f *foresight) opens(db *database) {
	if db != nil && db.mustExist() != nil {
		f.grown[db.place()] = true
	}
}

// make notes the columns of an output. Of two steps that write it, either may be the one that counts.
func (f *foresight) make(key string, columns []change.Column) {
	if earlier, again := f.made[key]; again && !slices.Equal(columnNames(earlier), columnNames(columns)) {
		columns = nil
	}
	f.made[key] = untyped(columns)
}

// untyped keeps the names, since a sink may give the columns other types.
func untyped(columns []change.Column) (named []change.Column) {
	for _, c := range columns {
		named = append(named, column(c.Name, change.Variant))
	}
	return named
}

var (
	definition = regexp.MustCompile("(?is)^(?:CREATE|DROP)(?:\\s+(?:OR|REPLACE|TEMP|TEMPORARY|UNLOGGED|MATERIALIZED))*\\s+(?:TABLE|VIEW)\\s+" +
		"(?:IF\\s+(?:NOT\\s+)?EXISTS\\s+)?(?:[\\w\"`]+\\.)*(?:(\\w+)|[\"`]([^\"`]+)[\"`])(?:\\s*\\(|\\s+(?:AS|LIKE)\\b|$)")
	rowStatement   = regexp.MustCompile(`^(INSERT|REPLACE|UPDATE|DELETE|MERGE)\b`)
	keepsTables    = regexp.MustCompile(`^(TRUNCATE|ANALYZE|CREATE (UNIQUE )?INDEX|DROP INDEX)\b`)
	reachesFurther = regexp.MustCompile(`^(USE|ATTACH|COPY|EXPORT)\b`)
	fromClause     = regexp.MustCompile(`(?i)\bFROM\b`)
	intoClause     = regexp.MustCompile(`(?i)\bINTO\b`)
)

// runs notes what a statement of a script may do. A query is run for its effects unless its row is wanted.
func (f *foresight) runs(db *database, s *statement, rowIsWanted bool) {
	start, sql := strings.Join(s.words, " "), strings.Join(s.pieces, "?")
	defined := definition.FindStringSubmatch(sql)
	switch {
	case reachesFurther.MatchString(start):
		f.anything = true
	case db.syntax.Batches: // One batch holds any number of statements.
		f.altered[db.place()] = true
	case rowStatement.MatchString(start) || keepsTables.MatchString(start):
	case s.isQuery() && rowIsWanted && fromClause.MatchString(sql) && !intoClause.MatchString(sql):
	case defined != nil:
		f.defined.add(defined[1] + defined[2])
		f.grown[db.place()] = true
	default:
		f.altered[db.place()] = true
	}
}
