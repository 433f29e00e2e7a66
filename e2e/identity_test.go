package e2e

import (
	"os"
	"strings"
	"testing"

	"tailrace/internal/testdb"
)

const otherShop = "CREATE TABLE item (id integer PRIMARY KEY, stock int); INSERT INTO item VALUES (5, 5);"

func (p *pipeline) requireRefusalUntilAccepted(t *testing.T, target *database) {
	t.Helper()
	// The first refusal must leave nothing that the second run would take for its own.
	for range 2 {
		p.requireMention(p.expect(1, "run", "--once"), "another database", "--new-source")
	}
	check(t, target.holds("SELECT sum(stock) FROM item", 60)())
	p.expect(0, "reload", "--new-source")
	p.source.run(t, "UPDATE item SET stock = 6")
	p.once()
	check(t, target.holds("SELECT sum(stock) FROM item", 6)())
}

func TestNamesakeOnAnotherServerIsNotTheSource(t *testing.T) {
	t.Parallel()
	// As shipped, all MariaDB servers have the same id, and so the same GTIDs.
	ours, theirs := testdb.MariaDB.Private(t, "server-id=1"), testdb.MariaDB.Private(t, "server-id=1")
	for _, capture := range []string{byLog, byTrigger} {
		db := ours.Database(t)
		namesake := *db
		namesake.Server = theirs
		theirs.Admin().Run(t, "CREATE DATABASE "+db.Name)
		source, stranger, target := hosted(db), hosted(&namesake), newTarget(t, sqlite)
		source.run(t, "CREATE TABLE item (id integer PRIMARY KEY, stock int); INSERT INTO item VALUES (1, 60)")
		stranger.run(t, otherShop+strings.Repeat("UPDATE item SET stock = stock + 1;", 30))
		p := newPipeline(t, source, capture, target)
		p.once()

		rival := newPipeline(t, stranger, capture, target)
		rival.requireMention(rival.expect(1, "run", "--once"), "item", "--adopt")
		rival.expect(0, "teardown", "--yes")

		p.source, p.Sources[0].URL = stranger, stranger.url
		p.requireRefusalUntilAccepted(t, target)
	}
}

func TestAnotherFileAtThePathIsNotTheSource(t *testing.T) {
	t.Parallel()
	source, stranger, target := newShop(t, sqliteFile), newSource(t, sqliteFile), newTarget(t, sqlite)
	stranger.run(t, otherShop)
	p := newPipeline(t, source, byTrigger, target)
	p.once()
	check(t, os.Rename(strings.TrimPrefix(stranger.url, "sqlite:"), strings.TrimPrefix(source.url, "sqlite:")))
	p.requireRefusalUntilAccepted(t, target)
}
