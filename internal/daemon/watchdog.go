package daemon

import (
	"errors"
	"time"

	"tailrace/internal/status"
)

// stopPatience is far more than a unit needs to end, even if its database does not answer.
const stopPatience = 2 * time.Minute

// Pulse returns a report, unless the daemon is stuck. It takes the locks of all logs, cursors and
// subscribers, so it does not return while one of those is held for good. It waits for no database.
func (s *Supervisor) Pulse() (status.Report, error) {
	if s.overdue.Load() > 0 {
		return status.Report{}, errors.New("a source, subscriber or job does not end, although it was told to")
	}
	return s.inForce.Load().Board.Report(), nil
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
