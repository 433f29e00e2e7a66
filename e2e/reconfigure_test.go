package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"tailrace/internal/rig"
	"tailrace/internal/testdb"
)

const (
	accepted = "the new config is in force"
	refused  = "the old one stays in force"
	// captureStarted is logged each time that capture starts.
	captureStarted = "capture has caught up"
)

func (p *pipeline) awaitLogged(words string, times int) {
	p.t.Helper()
	p.eventually(func() error {
		if got := strings.Count(p.daemon.Output(), words); got != times {
			return fmt.Errorf("%q is logged %d times, want %d", words, got, times)
		}
		return nil
	})
}

// hangUp writes the config, sends SIGHUP, and returns what the daemon logs up to its verdict.
func (p *pipeline) hangUp(verdict string) string {
	p.t.Helper()
	p.expect(0, "version")
	before := p.daemon.Output()
	p.daemon.Signal(syscall.SIGHUP)
	p.awaitLogged(verdict, strings.Count(before, verdict)+1)
	return p.daemon.Output()[len(before):]
}

func (p *pipeline) awaitStates(want string) {
	p.t.Helper()
	p.eventually(func() error {
		status, err := p.Status()
		all := status.Sources
		for _, subscriber := range status.Subscribers {
			all = append(all, subscriber.Health)
		}
		var states []string
		for _, health := range all {
			states = append(states, health.Name+":"+health.State)
		}
		if slices.Sort(states); strings.Join(states, " ") != want {
			return errors.Join(err, fmt.Errorf("the states are %v, want %s", states, want))
		}
		return nil
	})
}

func TestHangUpChangesOnlyWhatDiffers(t *testing.T) {
	t.Parallel()
	source, first := newShop(t, testdb.Postgres), newTarget(t, postgres)
	p := newPipeline(t, source, byLog, first)
	p.Subscribers[0].Tables = "[{name: item, hash: []}]"
	p.start()
	p.converge()
	p.awaitLogged(captureStarted, 1)
	// An applier that starts writes a new token.
	owner := func() (token string) {
		check(t, first.scan("SELECT owner FROM _tailrace._tailrace_subscribers WHERE name = 'postgres'", &token))
		return token
	}
	firstOwner := owner()

	second := newTarget(t, duckDB)
	p.subscribe(second)
	p.hangUp(accepted)
	source.run(t, sell)
	p.converge()

	p.Subscribers[1].Tables = "[{name: item, exclude: [stock]}]"
	p.hangUp(accepted)
	p.eventually(second.holds("SELECT count(*) FROM information_schema.columns WHERE table_name = 'item'", 1))

	p.Subscribers, p.targets = p.Subscribers[:1], p.targets[:1]
	p.hangUp(accepted)
	p.awaitStates("postgres:streaming source:streaming")
	source.run(t, sell)
	p.converge()
	check(t, second.holds("SELECT count(*) FROM public.item", 4)())
	p.awaitLogged(captureStarted, 1)

	// A changelog needs whole rows, which only a new start of capture asks for.
	log := newTarget(t, postgres)
	p.Subscribers = append(p.Subscribers, rig.Subscriber{Name: "log", Source: "source", URL: log.url, More: map[string]string{"mode": "changelog"}})
	p.hangUp(accepted)
	p.awaitLogged(captureStarted, 2)
	p.eventually(log.holds("SELECT count(*) FROM item", 5))
	source.run(t, "UPDATE item SET stock = 21 WHERE id = 2")
	p.eventually(log.holds("SELECT count(*) FROM item WHERE stock = 21 AND _op = 'update'", 1))

	other := newShop(t, sqliteFile)
	p.Sources = append(p.Sources, rig.Source{Name: "other", URL: other.url})
	p.Subscribers = append(p.Subscribers, rig.Subscriber{Name: "copy", Source: "other", URL: newTarget(t, sqlite).url})
	p.hangUp(accepted)
	p.awaitStates("copy:streaming log:streaming other:streaming postgres:streaming source:streaming")
	p.Sources, p.Subscribers = p.Sources[:1], p.Subscribers[:2]
	p.hangUp(accepted)
	p.awaitStates("log:streaming postgres:streaming source:streaming")
	if p.converge(); owner() != firstOwner {
		t.Fatal("the unchanged subscriber was started again")
	}

	p.Sources[0].More = map[string]string{"connections": "2"}
	p.hangUp(accepted)
	source.run(t, sell)
	p.converge()
	p.stop()
}

func TestWrongConfigLeavesTheOldInForce(t *testing.T) {
	t.Parallel()
	source, target := newShop(t, testdb.Postgres), newTarget(t, postgres)
	p := newPipeline(t, source, byLog, target)
	p.start()
	p.converge()
	p.awaitStates("postgres:streaming source:streaming")
	for words, spoil := range map[string]func(){
		"colour":     func() { p.Sources[0].More = map[string]string{"colour": "blue"} },
		"itme":       func() { p.Subscribers[0].Tables = "[itme]" },
		"stokc":      func() { p.Subscribers[0].Tables = "[{name: item, exclude: [stokc]}]" },
		"state_dir":  func() { p.StateDir += "2" },
		"teardown":   func() { p.Sources[0].Capture = byTrigger },
		"both go to": func() { p.Subscribe("twin", target.url) },
		"nowhere":    func() { p.Subscribe("lost", "sqlite:"+filepath.Join(p.Dir, "nowhere", "copy.db")) },
		"new-source": func() { p.Sources[0].URL = newShop(t, testdb.Postgres).url },
	} {
		right := p.Config
		p.Sources, p.Subscribers = slices.Clone(p.Sources), slices.Clone(p.Subscribers)
		spoil()
		p.requireMention(p.hangUp(refused), words)
		p.Config = right
		source.run(t, sell)
		p.converge()
	}
	p.requireNoReload()
}

func TestHangUpFollowsScheduledJobs(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, newShop(t, sqliteFile), byTrigger, newTarget(t, sqlite))
	write := func(name, text string) { check(t, os.WriteFile(filepath.Join(p.Dir, name), []byte(text), 0o600)) }
	schedule := func(job string) {
		write("jobs.yaml", fmt.Sprintf("state_dir: state\njobs: [{file: %s.yaml, schedule: '@every 1s'}]", job))
	}
	write("old.yaml", "steps: [{name: say, warn: the old job}]")
	write("new.yaml", "steps: [{name: say, warn: the new job}]")
	write("wrong.yaml", "steps: [{name: say, wran: typo}]")
	awaitRuns := func(job string, more int) {
		want := strings.Count(p.daemon.Output(), job) + more
		p.eventually(func() error {
			if strings.Count(p.daemon.Output(), job) < want {
				return errors.New(job + " has not run")
			}
			return nil
		})
	}
	schedule("old")
	p.daemon = p.spawn("run", "-c", "jobs.yaml")
	awaitRuns("the old job", 1)
	schedule("wrong")
	p.requireMention(p.hangUp(refused), "wran")
	awaitRuns("the old job", 1)
	schedule("new")
	p.hangUp(accepted)
	oldRuns := strings.Count(p.daemon.Output(), "the old job")
	awaitRuns("the new job", 2)
	p.awaitLogged("the old job", oldRuns)
}
