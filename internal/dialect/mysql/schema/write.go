package schema

import (
	"slices"
	"strings"
)

// harmlessCalls are the words that can stand before a bracket without calling a stored function, which could write anywhere.
var harmlessCalls = strings.Fields(`VALUES VALUE IN AND OR NOT WHERE WHEN THEN ELSE BETWEEN
	NOW CURRENT_TIMESTAMP UTC_TIMESTAMP UNIX_TIMESTAMP FROM_UNIXTIME DATE DATE_ADD DATE_SUB
	IF IFNULL NULLIF COALESCE LEAST GREATEST ABS ROUND CONCAT LOWER UPPER TRIM REPLACE UNHEX LAST_INSERT_ID NAME_CONST`)

// soleTarget returns the table that a statement writes, if it is a write that names no other table, view or routine.
func soleTarget(p *parser) *Name {
	var next []string
	switch {
	case p.accept("INSERT", "REPLACE"):
		p.accept("LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED")
		p.accept("IGNORE")
		p.accept("INTO")
		next = []string{"VALUES", "VALUE", "SET", "("}
	case p.accept("UPDATE IGNORE", "UPDATE"):
		next = []string{"SET"}
	case p.accept("DELETE IGNORE FROM", "DELETE FROM"):
		next = []string{"WHERE", "ORDER", "LIMIT"}
	default:
		return nil
	}
	name := p.tableName()
	if p.failed || len(p.tokens) > 0 && !p.accept(next...) {
		return nil
	}
	for i, t := range p.tokens {
		upper := strings.ToUpper(t.text)
		called := i+1 < len(p.tokens) && p.tokens[i+1] == token{symbol, "("}
		qualified := i > 0 && p.tokens[i-1] == token{symbol, "."}
		if t.kind == word && (upper == "SELECT" || upper == "TABLE") ||
			called && (t.kind == quotedName || t.kind == word && (qualified || !slices.Contains(harmlessCalls, upper))) {
			return nil
		}
	}
	return &name
}
