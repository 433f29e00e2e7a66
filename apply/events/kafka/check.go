package kafka

import (
	"context"

	"tailrace/change"
	"tailrace/internal/preflight"
)

// Check leaves out the rights on topics, which only a write puts to the test.
func (t *target) Check(context.Context, []*change.Table) (preflight.Findings, error) {
	return t.settings.Inspect()
}
