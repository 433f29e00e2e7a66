package daemon

import (
	"tailrace/apply/events"
	"tailrace/capture"
	"tailrace/change"
	"tailrace/config"
	"tailrace/internal/fault"
)

// startOf returns nil for a subscriber without `from`.
func startOf(cfg *config.Subscriber, source capture.Source) (*events.Start, error) {
	if !cfg.From.IsZero() {
		return events.StartAt(cfg.From), nil
	} else if cfg.FromPlace == "" {
		return nil, nil
	}
	const mistake = "from is %q, but must be a time with its zone, such as 2027-01-04T10:15:00Z"
	places, can := source.(capture.Comparable)
	if !can {
		return nil, fault.Usage(mistake, cfg.FromPlace)
	}
	compare, err := places.CompareTo(cfg.FromPlace)
	if err != nil {
		return nil, fault.Usage(mistake+", or %w", cfg.FromPlace, err)
	}
	return &events.Start{Written: cfg.FromPlace, Compare: func(commit change.Checkpoint) int { return compare(commit.Position) }}, nil
}
