package sourcemodel

import (
	"regexp"

	"tailrace/internal/tdstest"
)

// beyondGrammar matches the five forms that the grammar lacks, spelt as in Microsoft's reference.
var beyondGrammar = regexp.MustCompile(`^ALTER DATABASE CURRENT SET CHANGE_TRACKING = ON \(CHANGE_RETENTION = \d+ DAYS, AUTO_CLEANUP = ON\)(;|$)|` +
	`\bALTER TABLE ` + userTable + ` (EN|DIS)ABLE CHANGE_TRACKING|` +
	`^GRANT (SELECT ON SCHEMA::cdc|UPDATE ON \[\w+\].\[marks\]|VIEW CHANGE TRACKING ON ` + userTable + `) TO \[\w+\]$`)

func syntaxError(statement string) error {
	return tdstest.SyntaxError(beyondGrammar.ReplaceAllString(statement, "SELECT 1"))
}

// checkSyntax fails the test for each statement so far that is not T-SQL.
func (d *Database) checkSyntax() {
	for _, statement := range d.Statements() {
		if err := syntaxError(statement); err != nil {
			d.t.Errorf("%v\nsent as: %s", err, statement)
		}
	}
}
