package events

import (
	"context"
	"time"

	"tailrace/change"
	"tailrace/internal/fault"
)

const (
	auditEvery = time.Minute
	// idleRatio keeps the audits of many tables to a small share of the time.
	idleRatio = 100
)

// audit has the tables loaded again that the target no longer has as they were sent.
func (s *session) audit(ctx context.Context) error {
	var live []*change.Table
	for _, t := range s.Tables {
		if t.Stale == "" {
			live = append(live, t.Placed)
		}
	}
	began := time.Now()
	flaws, err := s.sink.Audit(ctx, live)
	for id, flaw := range flaws {
		s.lose(s.Tables[id], 0, flaw)
	}
	s.auditAt = time.Now().Add(fault.Patience(max(auditEvery, idleRatio*time.Since(began))))
	return err
}
