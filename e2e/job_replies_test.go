package e2e

import (
	"regexp"
	"strings"
	"testing"
)

var jobCommit = regexp.MustCompile(`COMMIT(\x00|$)`)

// Each step adds 6 to the table. It is run until one run has fewer commits than the proxy waits for.
func TestJobLosesTheReplyToEachCommit(t *testing.T) {
	const (
		load    = "read: {file: in.csv}, write: {database: db, table: t}"
		add     = "sql: {database: db, script: INSERT INTO t VALUES (6)}"
		changes = "read: {changes: {config: pull.yaml, subscriber: batch, table: a}}, write: {database: db, table: t, map: {n: n}}"
		retry   = "retry: {times: 1, wait: 1ms}, "
		handler = "after: broken, "
	)
	together := "transaction: db, steps: [{name: b, " + add + "}]"
	steps := []string{handler + retry + add, handler + retry + together}
	for _, step := range []string{load, load + ", writers: 2", load + ", commit_every: 2", add, "sql: {database: db, script: SELECT six()}", together, changes} {
		steps = append(steps, step, retry+step)
	}
	functions := map[string]string{
		postgres: "CREATE FUNCTION six() RETURNS int LANGUAGE sql AS 'INSERT INTO t VALUES (6) RETURNING n'",
		mysql:    "DELIMITER //\nCREATE FUNCTION six() RETURNS int DETERMINISTIC BEGIN INSERT INTO t VALUES (6); RETURN 6; END",
	}
	forEach(t, []string{postgres, mysql}, func(t *testing.T, engine string) {
		db, sum := newTarget(t, engine), int64(0)
		db.run(t, "CREATE TABLE t (n int);\n"+functions[engine])
		link := newProxy(t, db)
		for _, step := range steps {
			first, code := "", 0
			if strings.HasPrefix(step, handler) {
				first, code = "\n- {name: broken, fail: broken}", 1
			}
			p, source := newJob(t, &database{url: link.url}, first+"\n- {name: a, "+step+"}"), newTarget(t, sqlite)
			source.run(t, "CREATE TABLE a (id INTEGER PRIMARY KEY, n int)")
			if p.writePullConfig(source); strings.HasSuffix(step, changes) {
				p.expect(0, "job", "run", "job.yaml")
			}
			for nth, lost := 1, true; lost; nth++ {
				source.run(t, "INSERT INTO a (n) VALUES (6)")
				disarm := link.loseReply(jobCommit, nth)
				got := p.awaitExit(p.spawn("job", "run", "job.yaml"))
				if lost = disarm(); !lost && nth == 1 {
					t.Fatalf("%s: nothing commits", step)
				} else if lost && got == 1 && !strings.Contains(step, retry) {
					got = p.awaitExit(p.spawn("job", "run", "job.yaml", "--resume"))
				}
				sum += 6
				if err := db.holds("SELECT coalesce(sum(n), 0) FROM t", sum)(); err != nil || got != code {
					t.Fatalf("%s, commit %d: exit code %d, %v", step, nth, got, err)
				}
			}
			p.requireMention(p.output(), "may have committed")
		}
	})
}
