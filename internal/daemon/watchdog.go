package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tailrace/internal/stall"
	"tailrace/internal/status"
)

// stopPatience is far more than a unit needs to end, even if its database does not answer.
const stopPatience = 2 * time.Minute

// Pulse returns a report, unless the daemon is stuck. It takes the locks of all logs, cursors and
// subscribers, so it does not return while one of those is held for good. It waits for no database.
// One goroutine calls it.
func (s *Supervisor) Pulse() (status.Report, error) {
	if s.overdue.Load() > 0 {
		return status.Report{}, errors.New("a source, subscriber or job does not end, although it was told to")
	}
	report := s.inForce.Load().Board.Report()
	for _, loop := range s.lookout.Hanging() {
		// Until it streams, a subscriber may be waiting for its source.
		starts := func(s status.Subscriber) bool { return s.State != status.Streaming && "subscriber "+s.Name == loop }
		if !slices.ContainsFunc(report.Subscribers, starts) {
			return report, fmt.Errorf("%s has stood still for minutes, and waits for no database", loop)
		}
	}
	return report, nil
}

// watched has the pulse fail while a source's or subscriber's loop hangs.
func watched(kind, name string, loop func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error { return stall.Watch(ctx, kind+" "+name, loop) }
}

// watchStop has the pulse fail while a stop that began with the call is overdue.
func (s *Supervisor) watchStop() (stopped func()) {
	timer := time.AfterFunc(stopPatience, func() { s.overdue.Add(1) })
	return func() {
		if !timer.Stop() {
			s.overdue.Add(-1)
		}
	}
}
