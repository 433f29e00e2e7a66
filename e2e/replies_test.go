package e2e

import (
	"fmt"
	"regexp"
	"testing"
)

// lasting matches the requests whose effect may outlive their connection.
var lasting = regexp.MustCompile(`(?i)COMMIT\b|\b(CREATE|ALTER|DROP|RENAME) (TABLE|TRIGGER|PUBLICATION)\b|_replication_slot`)

// sweepReplies takes one table after another through its life, and loses for each the reply to a later request.
// The tables only grow, so a change that lands twice shows in any mode.
func (p *pipeline) sweepReplies(link *proxy, source, target *database, key string) {
	p.t.Helper()
	p.catchUp()
	const grow = "INSERT INTO %[1]s (n) SELECT count(*) FROM %[1]s"
	stages := []struct {
		before  string
		reloads bool
	}{
		{before: "CREATE TABLE %[1]s (n integer " + key + ");"},
		{},
		{before: "ALTER TABLE %[1]s ADD more integer;"},
		{reloads: true},
	}
	for nth, lost := 1, true; lost; nth++ {
		table := fmt.Sprint("hit", nth)
		lost = false
		for i, stage := range stages {
			command := []string{"run", "--once"}
			if stage.reloads {
				command = []string{"reload", table}
			}
			source.run(p.t, fmt.Sprintf(stage.before+grow, table))
			disarm := link.loseReply(lasting, nth)
			code := p.awaitExit(p.spawn(command...))
			if disarm() {
				if lost = true; code != 0 { // At the start, a lost connection ends the run.
					p.catchUp()
				}
			} else if nth == 1 || code != 0 {
				p.t.Fatalf("stage %d lost no reply, and exited with %d", i, code)
			}
			if err := target.holds("SELECT count(n) FROM "+table, int64(i+1))(); err != nil {
				p.t.Fatalf("after stage %d and the loss of reply %d: %v", i, nth, err)
			}
		}
	}
}

func TestTargetLosesEachReply(t *testing.T) {
	type trial struct{ engine, mode, key string }
	trials := []trial{{mysql, "changelog", ""}}
	if *long {
		trials = append(trials, []trial{
			{mysql, "mirror", ""}, {mysql, "history", "PRIMARY KEY"}, {mysql, "soft_delete", "PRIMARY KEY"},
			{postgres, "mirror", ""}, {postgres, "changelog", ""}, {postgres, "history", "PRIMARY KEY"},
		}...)
	}
	forEach(t, trials, func(t *testing.T, trial trial) {
		source, target := newShop(t, sqliteFile), newTarget(t, trial.engine)
		link := newProxy(t, target)
		p := newPipeline(t, source, byTrigger)
		p.Subscribe(target.engine, link.url)
		p.shape("", "mode", trial.mode)
		p.sweepReplies(link, source, target, trial.key)
		p.requireMention(p.output(), "the server has gone")
	})
}

func TestSourceLosesEachReply(t *testing.T) {
	kinds := []sourceKind{postgresTrigger}
	if *long {
		kinds = append(kinds, postgresLog, mariaDBTrigger)
	}
	forEach(t, kinds, func(t *testing.T, kind sourceKind) {
		source, target := newShop(t, kind.flavor), newTarget(t, sqlite)
		link := newProxy(t, source)
		p := newPipeline(t, &database{url: link.url}, kind.capture, target)
		p.shape("", "mode", "changelog")
		p.sweepReplies(link, source, target, "PRIMARY KEY")
	})
}
