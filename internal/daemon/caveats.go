package daemon

import (
	"tailrace/change"
	"tailrace/config"
	"tailrace/internal/preflight"
)

// warnOfSubscriber names what a subscriber will get otherwise than the config suggests.
func warnOfSubscriber(cfg *config.Subscriber, tables []*change.Table, findings *preflight.Findings) {
	for _, table := range takenBy(cfg, tables) {
		if shape, err := cfg.Rules.Shape(table); err == nil && shape.Caveat() != "" {
			findings.Warn("table %s: %s: give it a key before its first load, or a mode of its own", table, shape.Caveat())
		}
	}
}
