package daemon

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// unit is a part of the daemon that starts and stops by itself: a source's capture, a subscriber or a task.
type unit struct {
	supervisor *Supervisor
	cancel     context.CancelFunc
	ended      chan struct{}
}

// startUnit has start put the unit's goroutines in a group. An error from one of them ends the daemon.
func (s *Supervisor) startUnit(start func(context.Context, *errgroup.Group)) *unit {
	ctx, cancel := context.WithCancel(s.running)
	u := &unit{supervisor: s, cancel: cancel, ended: make(chan struct{})}
	group, ctx := errgroup.WithContext(ctx)
	start(ctx, group)
	go func() {
		defer close(u.ended)
		if err := group.Wait(); err != nil {
			s.fail(err)
		}
	}()
	return u
}

// stop returns when the unit has ended. A nil unit has.
func (u *unit) stop() {
	if u == nil {
		return
	}
	defer u.supervisor.watchStop()()
	u.cancel()
	<-u.ended
}
