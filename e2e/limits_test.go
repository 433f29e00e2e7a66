package e2e

import (
	"fmt"
	"strings"
	"testing"
)

// excess is a SQLite table, named odd, that is past a limit of a target.
type excess struct{ name, target, table, cause string }

func (e excess) String() string { return e.target + "-" + e.name }

// numbered repeats a format for 1 to count.
func numbered(count int, format string) string {
	parts := make([]string, count)
	for i := range parts {
		parts[i] = fmt.Sprintf(format, i+1)
	}
	return strings.Join(parts, ", ")
}

func TestTablePastATargetsLimitStopsAloneWithTheRemedy(t *testing.T) {
	wide := func(columns int, declaration string) string {
		return "CREATE TABLE odd (id integer PRIMARY KEY, " + numbered(columns-1, "c%d "+declaration) + "); INSERT INTO odd (id) VALUES (1);"
	}
	forEach(t, []excess{
		{"columns", postgres, wide(1601, "integer"), "at most 1600 columns"},
		{"row", postgres, wide(1100, "integer DEFAULT 1"), "row is too big"},
		{"key", postgres, "CREATE TABLE odd (k text NOT NULL PRIMARY KEY); INSERT INTO odd VALUES (hex(randomblob(4000)));", "index row size"},
		{"columns", mysql, wide(1018, "integer"), "too many columns"},
		{"row", mysql, wide(400, "text"), "too wide"},
	}, func(t *testing.T, e excess) {
		source := newShop(t, sqliteFile)
		source.run(t, e.table)
		p := newPipeline(t, source, byTrigger, newTarget(t, e.target))
		p.requireMention(p.expect(1, "run", "--once"), "table odd", e.cause, "leave columns out")
		check(t, p.targets[0].holds("SELECT count(*) FROM item", 3)())
		p.Subscribers[0].Tables = "[item]"
		source.run(t, sell)
		p.expect(0, "run", "--once")
		check(t, p.targets[0].holds("SELECT count(*) FROM item", 4)())
	})
}
