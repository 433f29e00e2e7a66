package kafka

import (
	"context"
	"sync"
)

// monitor is a lock under which goroutines can wait for a condition.
type monitor struct {
	sync.Mutex
	changed chan struct{}
}

// update runs change under the lock, and has the conditions asked again.
func (m *monitor) update(change func()) {
	m.Lock()
	defer m.Unlock()
	if change(); m.changed != nil {
		close(m.changed)
		m.changed = nil
	}
}

// await asks holds under the lock until it is true, or ctx ends.
func (m *monitor) await(ctx context.Context, holds func() bool) error {
	for {
		m.Lock()
		if holds() {
			m.Unlock()
			return nil
		} else if m.changed == nil {
			m.changed = make(chan struct{})
		}
		changed := m.changed
		m.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// within returns a context that also ends, with the same cause, when other does.
func within(ctx, other context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	unhook := context.AfterFunc(other, func() { cancel(context.Cause(other)) })
	return ctx, func(cause error) {
		unhook()
		cancel(cause)
	}
}
