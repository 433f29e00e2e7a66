package daemon

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"tailrace/internal/status"
)

func TestPulseFailsWhileAUnitDoesNotEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := (&Daemon{Board: new(status.Board)}).Supervisor()
		s.running = t.Context()
		hung := make(chan error)
		go s.startUnit(func(_ context.Context, group *errgroup.Group) { group.Go(func() error { return <-hung }) }).stop()
		expect := func(after time.Duration, alive bool) {
			time.Sleep(after)
			if _, err := s.Pulse(); (err == nil) != alive {
				t.Errorf("the pulse gives %v, want alive %v", err, alive)
			}
		}
		expect(stopPatience/2, true)
		expect(stopPatience, false)
		close(hung)
		expect(time.Second, true)
	})
}
