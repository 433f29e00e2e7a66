//go:build sqlserver

package e2e

import (
	"strings"
	"testing"

	"tailrace/internal/testdb"
)

// TestSQLServerCases runs testdata/cases/sqlserver. Subtests are named CASE/CAPTURE.
func TestSQLServerCases(t *testing.T) {
	for _, c := range readCases(t, "sqlserver") {
		for _, capture := range []string{byLog, byTrigger} {
			if c.says("not run", capture) {
				continue
			}
			t.Run(c.name+"/"+capture, func(t *testing.T) {
				source := testdb.SQLServer(t)
				source.Run(t, c.setup)
				p := newPipeline(t, &database{url: source.URL()}, capture, newTargets(t, sqlite, postgres)...)
				p.once()
				for _, round := range c.rounds {
					source.Run(t, round)
					p.once()
				}
				if !strings.HasPrefix(c.name, "ddl-") && !c.says("may reload", capture) {
					p.requireNoReload()
				}
				p.expect(0, "verify")
				p.expect(0, "teardown", "--yes")
				p.requireMention(p.expect(0, "teardown", "--yes"), "nothing at the source")
			})
		}
	}
}
