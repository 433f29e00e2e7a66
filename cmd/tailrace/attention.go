package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"tailrace/config"
	"tailrace/internal/daemon"
	"tailrace/internal/status"
)

// concern is something in a status that waits for a person.
type concern struct {
	text string
	// remedy is a command, if one helps.
	remedy string
	// intended says that it was asked for, and is no failure.
	intended bool
}

// lagLimit is the lag that counts as a failure. One that was given also holds
// for what is otherwise expected to lag: a pull subscriber, or a daemon that does not run.
type lagLimit struct {
	time.Duration
	given bool
}

func (l lagLimit) exceededBy(what string, seconds float64) []concern {
	if l.Duration <= 0 || seconds <= l.Seconds() {
		return nil
	}
	return []concern{{text: fmt.Sprintf("%s lags by %s, more than --max-lag %s", what, lag(seconds), l)}}
}

// markPauses adds to the last report of a daemon what was paused or resumed since.
func (p pipeline) markPauses(report *status.Report, pauses daemon.Pauses) {
	for i, source := range report.Sources {
		if slices.Contains(pauses.Sources, source.Name) {
			report.Sources[i].State = status.Paused
		}
	}
	for i, subscriber := range report.Subscribers {
		if cfg := p.Subscriber(subscriber.Name); cfg != nil && pauses.Holds(cfg) {
			report.Subscribers[i].State = status.Paused
		}
		for j, table := range subscriber.Tables {
			if slices.ContainsFunc(pauses.Tables, func(t daemon.PausedTable) bool { return t.Subscriber == subscriber.Name && t.Name() == table.Name }) {
				subscriber.Tables[j].State = status.Paused
			} else if table.State == status.Paused {
				subscriber.Tables[j].State, subscriber.Tables[j].Reason = status.Stale, "it was paused"
			}
		}
	}
}

func (p pipeline) pauseConcerns(pauses daemon.Pauses) (concerns []concern) {
	add := func(what string, arguments ...string) {
		concerns = append(concerns, concern{what + " is paused", p.command("resume", arguments...), true})
	}
	for _, name := range pauses.Sources {
		if p.Source(name) != nil {
			add("source "+name, name)
		}
	}
	for _, name := range pauses.Subscribers {
		if p.Subscriber(name) != nil {
			add("subscriber "+name, p.naming(name)...)
		}
	}
	for _, table := range pauses.Tables {
		if p.Subscriber(table.Subscriber) != nil {
			add(table.String(), "--subscriber", table.Subscriber, patternFor(table.Name()))
		}
	}
	return concerns
}

// naming returns the arguments by which resume finds a subscriber.
func (p pipeline) naming(subscriber string) []string {
	if p.Source(subscriber) != nil {
		return []string{"--subscriber", subscriber}
	}
	return []string{subscriber}
}

func (p pipeline) concerns(published status.Published, limit lagLimit) (concerns []concern) {
	for _, source := range published.Sources {
		if cfg := p.Source(source.Name); published.Running && source.State == status.Stopped && cfg != nil && cfg.InKafka() {
			concerns = append(concerns, p.unattended("source", source.Name))
		}
	}
	for _, source := range published.Sources {
		if published.Running && source.State != status.Paused {
			concerns = append(concerns, limit.exceededBy("source "+source.Name, source.LagSeconds)...)
		}
	}
	for _, subscriber := range published.Subscribers {
		cfg := p.Subscriber(subscriber.Name)
		if cfg == nil {
			cfg = new(config.Subscriber) // The daemon has another config than the file now holds.
		}
		if subscriber.State == status.Paused {
			continue
		}
		behind, counts := subscriber.LagSeconds, limit.given || published.Running && cfg.Engine() != config.Pull
		if !published.Running {
			behind += time.Since(published.Written).Seconds()
		}
		if source := p.Source(cfg.Source); published.Running && subscriber.State == status.Stopped && subscriber.Holder == "" && source != nil && source.InKafka() {
			concerns = append(concerns, p.unattended("subscriber", subscriber.Name))
		} else if published.Running && subscriber.State == status.Stopped {
			concerns = append(concerns, concern{text: "subscriber " + subscriber.Name + " is stopped", remedy: p.command("resume", p.naming(subscriber.Name)...)})
		} else if counts {
			concerns = append(concerns, limit.exceededBy("subscriber "+subscriber.Name, behind)...)
		}
		for _, table := range subscriber.Tables {
			if table.State == status.Stopped || table.State == status.Stale && cfg.Reload.Manual {
				concerns = append(concerns, concern{
					text:   fmt.Sprintf("table %s of subscriber %s is %s", table.Name, subscriber.Name, table.State),
					remedy: p.command("reload", "--subscriber", subscriber.Name, patternFor(table.Name)),
				})
			}
		}
	}
	return concerns
}

func (p pipeline) unattended(kind, name string) concern {
	return concern{text: kind + " " + name + " has no daemon on any host", remedy: p.command("run", "--only", name)}
}

var globSyntax = regexp.MustCompile(`^[!-]|[*?[\\]`)

// patternFor matches a table's name. A colon would make it an address.
func patternFor(table string) string {
	return strings.ReplaceAll(globSyntax.ReplaceAllString(table, `\$0`), ":", "?")
}
