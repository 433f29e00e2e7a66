package schema

import (
	"slices"
	"strconv"
	"strings"
)

// Session is what a statement's meaning depends on besides its text.
type Session struct {
	MariaDB bool
	// FoldsNames is lower_case_table_names.
	FoldsNames bool
	SQLMode    uint64
	// Database is the default database.
	Database string
	// Default is the encoding of new tables that state none.
	Default Encoding
}

// Name makes the name by which the server knows a table.
func (s Session) Name(database, table string) Name {
	if s.FoldsNames {
		return Name{strings.ToLower(database), strings.ToLower(table)}
	}
	return Name{database, table}
}

// parser reads tokens. After a failure it sees only the end, so every loop stops.
type parser struct {
	Session
	tokens []token
	failed bool
	// printed says that the server wrote the statement, so what is unknown in it can be passed over.
	printed bool
}

func (p *parser) fail() { p.failed, p.tokens = true, nil }

func (p *parser) peek() token {
	if len(p.tokens) == 0 {
		return token{}
	}
	return p.tokens[0]
}

func (p *parser) next() token {
	next := p.peek()
	if next.kind == end {
		p.fail()
	} else {
		p.tokens = p.tokens[1:]
	}
	return next
}

// match returns how many tokens the first matching phrase covers, or 0.
func (p *parser) match(phrases []string) int {
	for _, phrase := range phrases {
		words := strings.Fields(phrase)
		if len(words) <= len(p.tokens) && slices.EqualFunc(words, p.tokens[:len(words)], func(w string, t token) bool {
			return (t.kind == word || t.kind == symbol) && strings.EqualFold(w, t.text)
		}) {
			return len(words)
		}
	}
	return 0
}

// at reports whether one of the phrases comes next.
func (p *parser) at(phrases ...string) bool { return p.match(phrases) > 0 }

// accept takes the first of the phrases that comes next.
func (p *parser) accept(phrases ...string) bool {
	count := p.match(phrases)
	p.tokens = p.tokens[count:]
	return count > 0
}

func (p *parser) expect(phrases ...string) {
	if !p.accept(phrases...) {
		p.fail()
	}
}

// atItemEnd reports whether an item of a list ends here.
func (p *parser) atItemEnd() bool { return len(p.tokens) == 0 || p.at(",", ")", ";") }

func (p *parser) identifier() string {
	next := p.next()
	if next.kind != word && next.kind != quotedName {
		p.fail()
	}
	return next.text
}

// setting reads the name that follows an option such as ENGINE or COLLATE.
func (p *parser) setting() string {
	p.accept("=")
	return strings.ToLower(p.next().text)
}

func (p *parser) integer() int {
	n, err := strconv.ParseUint(p.next().text, 10, 32)
	if err != nil {
		p.fail()
	}
	return int(n)
}

func (p *parser) tableName() Name { return p.tableNameIn(p.Database) }

func (p *parser) tableNameIn(database string) Name {
	first := p.identifier()
	if p.accept(".") {
		return p.Name(first, p.identifier())
	}
	return p.Name(database, first)
}

// skip passes over one token, or a whole group in parentheses, and returns what it passed.
func (p *parser) skip() []token {
	start := p.tokens
	for depth := 0; !p.failed; {
		switch p.next() {
		case token{symbol, "("}:
			depth++
		case token{symbol, ")"}:
			depth--
		}
		if depth <= 0 {
			break
		}
	}
	return start[:len(start)-len(p.tokens)]
}

func (p *parser) skipItem() {
	for !p.atItemEnd() {
		p.skip()
	}
}

// list calls item for each member of a list in parentheses.
func (p *parser) list(item func()) {
	p.expect("(")
	for more := true; more; more = p.accept(",") {
		item()
	}
	p.expect(")")
}

func (p *parser) skipLockWait() {
	if !p.accept("NOWAIT") && p.accept("WAIT") {
		p.next()
	}
}
