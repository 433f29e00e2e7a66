package daemon

import (
	"context"
	"errors"
	"slices"

	"tailrace/apply/staged"
)

const supersededReason = "capture rests, since another Tailrace process has taken over all of its targets"

// superseded reports whether every subscriber is fenced out. Capture then serves no one, and
// may be a copy's: it would keep the slot or the change tables from the daemon that took over.
func (p *pipeline) superseded() bool {
	members := p.current()
	return p.supervisor.tenure == nil && len(members) > 0 && !slices.ContainsFunc(members, func(m *member) bool {
		s, applies := m.follower.(*subscriber)
		return !applies || !errors.Is(context.Cause(s.alive), staged.ErrFenced)
	})
}

// restIfSuperseded does not wait, because its caller's unit may be one that a change is stopping.
func (p *pipeline) restIfSuperseded() {
	if s := p.supervisor; p.superseded() {
		go func() {
			if err := s.change(s.running, func() error { return s.arrange(s.inForce.Load()) }); err != nil && s.running.Err() == nil {
				s.fail(err)
			}
		}()
	}
}
