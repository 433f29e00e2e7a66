package main

import (
	"strings"
	"testing"
	"time"

	"tailrace/config"
	"tailrace/internal/status"
)

func TestPatternMatchesItsTable(t *testing.T) {
	for _, name := range []string{"plain", "a*b", "!a", "-a", "a[1]?", `a\b`, "a:b"} {
		pattern := patternFor(name)
		if patterns := (config.Patterns{pattern}); !patterns.Match("", name) || patterns.Match("", "a12b") || strings.Contains(pattern, ":") || pattern[0] == '-' {
			t.Errorf("%s gives %s", name, pattern)
		}
	}
}

func TestWhichLagIsAProblem(t *testing.T) {
	found := pipeline{Config: &config.Config{Subscribers: []config.Subscriber{{Name: "reader", Endpoint: config.Endpoint{URL: "pull:"}}}}}
	for name, c := range map[string]struct {
		subscriber              status.Subscriber
		running, given, problem bool
	}{
		"behind":             {status.Subscriber{LagSeconds: 61}, true, false, true},
		"within":             {status.Subscriber{LagSeconds: 59}, true, false, false},
		"paused":             {status.Subscriber{LagSeconds: 61, State: status.Paused}, true, true, false},
		"pull":               {status.Subscriber{LagSeconds: 61, Name: "reader"}, true, false, false},
		"pull, asked":        {status.Subscriber{LagSeconds: 61, Name: "reader"}, true, true, true},
		"not running":        {status.Subscriber{State: status.Stopped}, false, false, false},
		"not running, asked": {status.Subscriber{State: status.Stopped}, false, true, true},
	} {
		published := status.Published{Running: c.running, Written: time.Now().Add(-time.Hour), Report: status.Report{Subscribers: []status.Subscriber{c.subscriber}}}
		if concerns := found.concerns(published, lagLimit{time.Minute, c.given}); len(concerns) > 0 != c.problem {
			t.Errorf("%s gives %v", name, concerns)
		}
	}
}
