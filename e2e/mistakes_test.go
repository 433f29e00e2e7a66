package e2e

import (
	"fmt"
	"strings"
	"testing"

	"tailrace/internal/testdb"
)

func TestServerThatIsDownIsExplainedInOneLine(t *testing.T) {
	forEach(t, []string{"postgres", "mysql"}, func(t *testing.T, scheme string) {
		port, err := testdb.FreePort()
		check(t, err)
		p := newPipeline(t, newShop(t, sqliteFile), byLog, newTarget(t, sqlite))
		p.Sources[0].URL = fmt.Sprintf("%s://me@127.0.0.1:%d/shop", scheme, port)
		output := p.expect(1, "run", "--once")
		_, message, _ := strings.Cut(output, "tailrace: ")
		for _, words := range []string{"connection refused", "check that the server is running", "\n"} {
			if strings.Count(message, words) != 1 {
				t.Errorf("%q should appear once in %q", words, message)
			}
		}
	})
}

func TestVerifySuggestsARepairOfWhatItCompared(t *testing.T) {
	t.Parallel()
	source, target := newShop(t, sqliteFile), newTarget(t, sqlite)
	source.run(t, "CREATE TABLE note (id integer PRIMARY KEY)")
	p := newPipeline(t, source, byTrigger, target, newTarget(t, postgres))
	damaged, other := p.Subscribers[0].Name, p.Subscribers[1].Name
	p.Subscribers[1].Tables = "[note]"
	p.expect(0, "run", "--once")
	target.run(t, "UPDATE item SET stock = 0")
	p.requireMention(p.expect(1, "verify", "--subscriber", damaged, "it*"), "--repair --subscriber "+damaged+" 'it*'")
	if output := p.expect(1, "verify", "item"); strings.Contains(output, "subscriber "+other) {
		t.Errorf("a subscriber without the table is listed:\n%s", output)
	}
}

func TestVerifyAndReloadDoNotWaitForASourceThatIsDown(t *testing.T) {
	t.Parallel()
	server := testdb.Postgres.Private(t)
	source := hosted(server.Admin())
	source.run(t, "CREATE TABLE item (id integer PRIMARY KEY)")
	p := newPipeline(t, source, byLog, newTarget(t, sqlite))
	p.start()
	p.awaitTable("item", inState("live"))
	server.Stop()
	for _, command := range []string{"verify", "reload"} {
		p.requireMention(p.expect(1, command, "item"), "check that the server is running")
	}
	check(t, server.Start())
}

func TestFailedRunSaysWhatStaysAtTheSource(t *testing.T) {
	t.Parallel()
	target := newTarget(t, sqlite)
	target.run(t, "CREATE TABLE item (id integer PRIMARY KEY); INSERT INTO item VALUES (9)")
	p := newPipeline(t, newShop(t, testdb.Postgres), byLog, target)
	p.requireMention(p.expect(1, "run", "--once"), "--adopt", "replication slot", "tailrace teardown")
}

func TestVerifyExplainsThatItNeedsASQLTarget(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, newShop(t, sqliteFile), byTrigger, newTarget(t, sqlite))
	p.Subscribers[0].URL = "parquet:" + t.TempDir()
	p.expect(0, "run", "--once")
	p.requireMention(p.expect(2, "verify"), "only SQL targets")
}
