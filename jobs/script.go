package jobs

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"tailrace/internal/dialect"
	"tailrace/jobs/formula"
	"tailrace/jobs/spec"
)

// statement is SQL with holes, each of which follows the piece of the same position.
type statement struct {
	line   spec.Line
	pieces []string
	holes  []*formula.Formula
	// words are the first few, in upper case.
	words []string
	// changing and taking say that a word outside quotes and comments changes rows, or changes those that are there.
	changing, taking bool
}

func plainSQL(sql string) *statement { return &statement{pieces: []string{sql}} }

// then appends SQL and holes.
func (s *statement) then(next *statement) *statement {
	s.pieces[len(s.pieces)-1] += next.pieces[0]
	s.pieces, s.holes = append(s.pieces, next.pieces[1:]...), append(s.holes, next.holes...)
	return s
}

func hole(f *formula.Formula) *statement {
	return &statement{pieces: []string{"", ""}, holes: []*formula.Formula{f}}
}

// bind evaluates the holes. No value becomes SQL, but for a name, which is quoted.
func (s *statement) bind(db *database) (bound dialect.Statement, _ error) {
	sql := []byte(s.pieces[0])
	for i, hole := range s.holes {
		value, err := hole.Eval()
		if err != nil {
			return bound, err
		}
		if value.Kind == formula.Identifier {
			sql = append(sql, db.tableName(value.String()).SQL(db)...)
		} else {
			bound.Values = append(bound.Values, dialect.Value{Kind: value.Kind, Cell: value.Cell()})
			sql = append(sql, db.syntax.Parameter(len(bound.Values), bound.Values[len(bound.Values)-1])...)
		}
		sql = append(sql, s.pieces[i+1]...)
	}
	bound.SQL = string(sql)
	return bound, nil
}

var (
	sqlWord       = regexp.MustCompile(`^[\pL\d_@.]+(\$[\pL\d_]+)*`)
	dollarQuote   = regexp.MustCompile(`^\$([\pL_][\pL\d_]*)?\$`)
	delimiterLine = regexp.MustCompile(`^(?i)DELIMITER[ \t]+(\S+)`)
	batchEnd      = regexp.MustCompile(`^(?i)\n[ \t]*GO[ \t\r]*(\n|$)`)
	blockEnd      = regexp.MustCompile(`^(?i)END(\s+(IF|LOOP|WHILE|REPEAT|CASE|FOR)\b)?`)
	routineStart  = regexp.MustCompile(`^(CREATE .*\b(TRIGGER|PROCEDURE|FUNCTION|EVENT)\b|BEGIN NOT ATOMIC)`)
	errQuotedHole = errors.New("a ${...} is a bound value, so it cannot stand between quotes: remove them, or write $${ for the characters themselves")
)

// splitter cuts a script into statements.
type splitter struct {
	syntax    dialect.JobSyntax
	scope     formula.Scope
	rest      string
	line      spec.Line
	delimiter string
	// depth counts the open blocks of a routine's body.
	depth int
	// last is the word before, in upper case.
	last       string
	current    *statement
	piece      strings.Builder
	statements []*statement
}

// splitScript returns the line of its error.
func splitScript(script spec.Text, syntax dialect.JobSyntax, scope formula.Scope) ([]*statement, spec.Line, error) {
	s := splitter{syntax: syntax, scope: scope, rest: script.Source, line: script.Line, delimiter: ";"}
	for s.rest != "" {
		if err := s.next(); err != nil {
			return nil, s.line, err
		}
	}
	s.endStatement()
	for _, statement := range s.statements {
		if start := strings.Join(statement.words, " "); !syntax.Batches && transactionControl.MatchString(start) {
			return nil, statement.line, fmt.Errorf("remove %s: a script runs in one transaction, and steps can share one with `transaction`", statement.words[0])
		}
	}
	return s.statements, s.line, nil
}

var transactionControl = regexp.MustCompile(`^((BEGIN|START|COMMIT|END|ROLLBACK)( (DEFERRED|IMMEDIATE|EXCLUSIVE))?( (TRANSACTION|WORK))?$|(BEGIN|START TRANSACTION) (ISOLATION|READ))`)

func (s *splitter) skip(length int) (text string) {
	text, s.rest = s.rest[:length], s.rest[length:]
	s.line.Number += strings.Count(text, "\n")
	return text
}

// keep adds text to the statement, which it begins if need be.
func (s *splitter) keep(text string) {
	if s.current == nil {
		s.current = &statement{line: s.line}
	}
	s.piece.WriteString(text)
}

func (s *splitter) endStatement() {
	if s.current != nil {
		s.current.pieces = append(s.current.pieces, strings.TrimRight(s.piece.String(), " \t\r\n"))
		s.statements = append(s.statements, s.current)
	}
	s.current, s.depth = nil, 0
	s.piece.Reset()
}

func (s *splitter) next() error {
	starts := func(prefix string) bool { return strings.HasPrefix(s.rest, prefix) }
	quote := strings.IndexByte(s.syntax.Quotes, s.rest[0])
	switch {
	case s.syntax.Batches && batchEnd.MatchString(s.rest):
		s.skip(len(strings.TrimSuffix(batchEnd.FindString(s.rest), "\n")))
		s.endStatement()
	case !s.syntax.Batches && starts(s.delimiter) && (s.depth <= 0 || s.delimiter != ";"):
		s.skip(len(s.delimiter))
		s.endStatement()
	case s.current == nil && delimiterLine.MatchString(s.rest):
		s.delimiter = delimiterLine.FindStringSubmatch(s.rest)[1]
		s.skip(len(delimiterLine.FindString(s.rest)))
	case starts("--") && (!s.syntax.HashComments || len(s.rest) == 2 || s.rest[2] <= ' '), starts("#") && s.syntax.HashComments:
		line, _, _ := strings.Cut(s.rest, "\n")
		s.blank(len(line))
	case starts("/*"):
		return s.comment()
	case s.rest[0] <= ' ':
		s.blank(1)
	case starts("${"):
		return s.hole()
	case quote >= 0 && quote%2 == 0:
		return s.quoted(1, s.syntax.Quotes[quote+1:quote+2], s.syntax.BackslashEscapes && s.rest[0] != '`')
	case s.syntax.DollarQuotes && (starts("E'") || starts("e'")):
		return s.quoted(2, "'", true)
	case s.syntax.DollarQuotes && dollarQuote.MatchString(s.rest):
		tag := dollarQuote.FindString(s.rest)
		return s.quoted(len(tag), tag, false)
	default:
		s.word()
	}
	return nil
}

// blank passes over what begins no statement.
func (s *splitter) blank(length int) {
	if text := s.skip(length); s.current != nil {
		s.keep(text)
	}
}

// comment passes over a /* */, within which PostgreSQL, DuckDB and SQL Server can have further ones.
func (s *splitter) comment() error {
	if strings.HasPrefix(s.rest, "/*!") { // MySQL runs what this holds.
		s.keep("")
	}
	for at, depth := len("/*"), 1; at < len(s.rest); at++ {
		if strings.HasPrefix(s.rest[at:], "*/") {
			at, depth = at+1, depth-1
		} else if strings.HasPrefix(s.rest[at:], "/*") && (s.syntax.DollarQuotes || s.syntax.Batches) {
			at, depth = at+1, depth+1
		}
		if depth == 0 {
			s.blank(at + 1)
			return nil
		}
	}
	return errors.New("a comment is not closed")
}

func (s *splitter) hole() error {
	source, length, err := formula.Placeholder(s.rest)
	if err != nil {
		return err
	}
	compiled, err := formula.Embedded(source, s.scope)
	s.keep("")
	s.current.pieces, s.current.holes = append(s.current.pieces, s.piece.String()), append(s.current.holes, compiled)
	s.piece.Reset()
	s.skip(length)
	return err
}

func (s *splitter) quoted(opening int, closing string, escapes bool) error {
	for at := opening; at < len(s.rest); at++ {
		switch rest := s.rest[at:]; {
		case escapes && rest[0] == '\\':
			at++
		case strings.HasPrefix(rest, closing):
			s.keep(strings.ReplaceAll(s.rest[:at], "$${", "${") + closing)
			s.skip(at + len(closing))
			return nil
		case strings.HasPrefix(rest, "$${"):
			at += len("$$")
		case strings.HasPrefix(rest, "${"):
			return errQuotedHole
		}
	}
	return errors.New("a quote is not closed")
}

func (s *splitter) word() {
	const wordsKept = 8
	word := sqlWord.FindString(s.rest)
	upper := strings.ToUpper(word)
	s.keep("")
	if word != "" && len(s.current.words) < wordsKept {
		s.current.words = append(s.current.words, upper)
	}
	s.noteVerb(upper, s.rest[len(word):])
	switch {
	case word == "":
		word = s.rest[:1]
	case upper == "ATOMIC" && slices.Equal(s.current.words, []string{"BEGIN", "NOT", "ATOMIC"}):
		s.depth++
	case upper != "BEGIN" && upper != "CASE" && upper != "END", !routineStart.MatchString(strings.Join(s.current.words, " ")):
	case upper != "END":
		s.depth++
	default:
		end := blockEnd.FindStringSubmatch(s.rest)
		if word = end[0]; end[2] == "" || strings.EqualFold(end[2], "CASE") {
			s.depth--
		}
	}
	s.keep(s.skip(len(word)))
}

var (
	writingVerbs = []string{"INSERT", "UPDATE", "DELETE", "MERGE"}
	afterName    = regexp.MustCompile(`^\s*[(),=]`)
)

// noteVerb tells a verb that takes rows from a lock, an upsert's clause and a name.
func (s *splitter) noteVerb(word, following string) {
	if slices.Contains(writingVerbs, word) {
		isName := afterName.MatchString(following)
		s.current.changing = true
		s.current.taking = s.current.taking || word != "INSERT" && !isName && !slices.Contains([]string{"FOR", "KEY", "DO", "AS"}, s.last)
	}
	s.last = word
}
