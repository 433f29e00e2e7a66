package config

import (
	"strings"
	"testing"

	"tailrace/subscribe"
)

func TestMistakesInShapingAreReported(t *testing.T) {
	for keys, want := range map[string]string{
		`tables: [{name: t, hash: [c]}]`:                              "hash_key",
		`tables: [{name: t, where: ""}]`:                              "where: is empty",
		`tables: [{name: t, where: "a >"}]`:                           "where:",
		`tables: [{name: t, where: "at > now()"}]`:                    "not allowed",
		`tables: [{name: t, where: "at > today()"}]`:                  "not allowed",
		`tables: [{name: t, include: []}]`:                            "include: is empty",
		`tables: [{name: t, include: }]`:                              "name is empty",
		`tables: [{name: t, where: }]`:                                "where: is empty",
		`tables: [{name: "!t", exclude: [c]}]`:                        "takes no other keys",
		`tables: [{name: "t*", rename: u}]`:                           "matches one table",
		`tables: [{name: t, columns: [{name: c, type: money}]}]`:      "not a type",
		`tables: [{name: t, mode: history, events: [insert]}]`:        "only with mode: changelog",
		`mode: changelog, tables: [{name: t, events: [insert, add]}]`: `is "add"`,
		`mode: scd2`: "soft_delete or history",
	} {
		text := `{sources: [{name: s, url: "sqlite:a"}], subscribers: [{name: w, url: "sqlite:b", ` + keys + `}]}`
		if _, err := load(t, t.TempDir(), text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", keys, err)
		}
	}
}

func TestHistoryHoldsAFullLog(t *testing.T) {
	for mode, reloads := range map[subscribe.Mode]bool{"": true, subscribe.Mirror: true, subscribe.History: false} {
		subscriber := Subscriber{Endpoint: Endpoint{URL: "sqlite:a"}, Rules: subscribe.Rules{Tables: []subscribe.Rule{{Mode: mode}}}}
		if subscriber.ReloadsWhenFull() != reloads {
			t.Errorf("mode %q reloads: %v", mode, !reloads)
		}
	}
}
