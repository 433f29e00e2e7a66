package sqlite

import (
	"regexp"
	"strings"

	direct "zombiezen.com/go/sqlite"
)

// Unique is a unique index, or the rowid.
type Unique struct {
	Terms []Term
	// Where is the condition of a partial index.
	Where string
}

// Term is one part of an index.
type Term struct {
	// SQL is a quoted column or an expression.
	SQL          string
	IsExpression bool
	Collation    string
}

func (c *Conn) describeUniques(t *SourceTable, statements map[string]string) error {
	keyIsRowid := len(t.Key) == 1
	const indexes = `SELECT name, origin = 'pk' FROM pragma_index_list(?) WHERE "unique" ORDER BY name`
	err := c.Each(indexes, func(index *direct.Stmt) error {
		keyIsRowid = keyIsRowid && !index.ColumnBool(1)
		written, where := splitIndex(statements[index.ColumnText(0)])
		unique := Unique{Where: where}
		err := c.Each(`SELECT name, coll FROM pragma_index_xinfo(?) WHERE key ORDER BY seqno`, func(row *direct.Stmt) error {
			term := Term{SQL: Quote(row.ColumnText(0)), IsExpression: row.ColumnIsNull(0), Collation: row.ColumnText(1)}
			if term.IsExpression {
				term.SQL = written[len(unique.Terms)]
			}
			unique.Terms = append(unique.Terms, term)
			return nil
		}, index.ColumnText(0))
		t.Uniques = append(t.Uniques, unique)
		return err
	}, t.Name)
	rowid := t.Rowid
	if keyIsRowid {
		rowid = Quote(t.Columns[t.Key[0]].Name)
	}
	if rowid != "" {
		t.Uniques = append(t.Uniques, Unique{Terms: []Term{{SQL: rowid, Collation: "BINARY"}}})
	}
	return err
}

var (
	// indexToken matches a comment, something quoted, or one character.
	indexToken = regexp.MustCompile("(?s)--[^\n]*|/\\*.*?(?:\\*/|$)|'[^']*'|\"[^\"]*\"|`[^`]*`|\\[[^\\]]*\\]|.")
	sortOrder  = regexp.MustCompile(`(?i)\b(ASC|DESC)\s*$`)
	whereWord  = regexp.MustCompile(`(?i)^\s*WHERE\b`)
)

// splitIndex takes the terms and the condition out of a CREATE INDEX statement.
func splitIndex(statement string) (terms []string, where string) {
	var part strings.Builder
	depth, closed := 0, false
	for _, token := range indexToken.FindAllString(statement, -1) {
		switch {
		case strings.HasPrefix(token, "--") || strings.HasPrefix(token, "/*"):
			token = " "
		case closed:
		case token == "(":
			if depth++; depth == 1 {
				part.Reset()
				continue
			}
		case depth == 1 && (token == "," || token == ")"):
			terms, closed = append(terms, strings.TrimSpace(sortOrder.ReplaceAllString(part.String(), ""))), token == ")"
			part.Reset()
			continue
		case token == ")":
			depth--
		}
		part.WriteString(token)
	}
	return terms, strings.TrimSpace(whereWord.ReplaceAllString(part.String(), ""))
}
