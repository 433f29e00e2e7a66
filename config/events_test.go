package config

import (
	"testing"

	"tailrace/subscribe"
)

func TestOnlyMirrorsFallOffAFullLog(t *testing.T) {
	file, broker := Endpoint{URL: "sqlite:/copy.db"}, Endpoint{URL: "kafka://broker"}
	for name, c := range map[string]struct {
		Subscriber
		reloads bool
	}{
		"mirror":        {Subscriber{Endpoint: file}, true},
		"ClickHouse":    {Subscriber{Endpoint: Endpoint{URL: "clickhouse://host"}}, true},
		"held mirror":   {Subscriber{Endpoint: file, OnFull: Hold}, false},
		"changelog":     {Subscriber{Endpoint: file, Rules: subscribe.Rules{Mode: subscribe.Changelog}}, false},
		"one history":   {Subscriber{Endpoint: file, Rules: subscribe.Rules{Tables: []subscribe.Rule{{Mode: subscribe.History}}}}, false},
		"Kafka":         {Subscriber{Endpoint: broker}, false},
		"lenient Kafka": {Subscriber{Endpoint: broker, OnFull: Reload}, true},
	} {
		if got := c.ReloadsWhenFull(); got != c.reloads {
			t.Errorf("%s: reloads is %t", name, got)
		}
	}
}
