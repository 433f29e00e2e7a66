package events

import (
	"context"
	"errors"
	"fmt"
	"time"

	"tailrace/change"
	"tailrace/internal/fault"
	"tailrace/subscribe"
)

const (
	// burst is the number of records after which the loop looks up, at the next commit.
	burst = 4096
	// longestBacklog is how long a sink with no patience goes without a flush while there is more to read.
	longestBacklog = time.Second
	tick           = 100 * time.Millisecond
)

// session is one run of a forwarder. Only its round has goroutines of its own.
type session struct {
	*Forwarder
	detail
	// A finite session loads nothing until it knows its goal, so that it ends with no load half done.
	finite  bool
	goal    change.Offset
	sink    Sink
	changes *subscribe.Changes
	live    *replay
	round   *round

	// written is when the first event since the last flush was.
	written time.Time
	// altered says that the tables' states have to be stored.
	altered bool
	// flushed is the progress that the target has, with the receipt that was last stored. It is stored if it has the offset stored.
	flushed  subscribe.Progress
	stored   change.Offset
	storedAt time.Time
	auditAt  time.Time
}

func (f *Forwarder) run(ctx context.Context, goal <-chan change.Offset) (unsettled, err error) {
	s := &session{Forwarder: f, finite: goal != nil}
	defer func() { err = errors.Join(err, s.close()) }()
	if err := s.resume(ctx); err != nil {
		return nil, err
	}
	s.live = &replay{session: s, changes: s.changes}
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		head, advanced := s.Log.Watch()
		if s.goal > 0 {
			head, advanced = s.goal, nil
		}
		if err := s.live.run(ctx, head, burst); err != nil {
			return nil, err
		}
		behind := s.changes.Offset() < head
		if err := s.maintain(ctx, behind); err != nil {
			return nil, err
		}
		if behind {
			advanced = ready
		} else if s.goal > 0 && s.round == nil {
			s.storedAt = time.Time{}
			return s.unsettled(), s.flush(ctx)
		}
		var deliveries <-chan delivery
		if s.round != nil {
			deliveries = s.round.deliveries
		}
		select {
		case d := <-deliveries:
			if err := s.receive(ctx, d); err != nil {
				return nil, err
			}
		case s.goal = <-goal:
		case <-advanced:
		case <-s.wake:
		case <-ticker.C:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

var ready = func() <-chan struct{} {
	closed := make(chan struct{})
	close(closed)
	return closed
}()

// maintain does what is due between two transactions.
func (s *session) maintain(ctx context.Context, behind bool) error {
	var requests []change.TableID
	var due []*table
	if s.round == nil {
		requests = s.requests()
		for _, id := range requests {
			if t := s.Tables[id]; t != nil {
				s.lose(t, 0, "a reload was asked for")
				t.Due, t.stopped, t.notBefore, s.altered = true, "", time.Time{}, true
			}
		}
		if !s.finite || s.goal > 0 && !behind {
			due = s.choose()
		}
	}
	patience := s.sink.Patience()
	if behind || s.finite || s.round != nil && s.round.streaming {
		patience = max(patience, longestBacklog)
	}
	// A table is stored as stale before its reset is sent.
	if s.altered || s.written.IsZero() || time.Since(s.written) >= patience {
		if err := s.flush(ctx); err != nil {
			return err
		}
	}
	if len(due) > 0 {
		s.startRound(ctx, due)
	} else if !s.finite && s.round == nil && s.written.IsZero() && time.Now().After(s.auditAt) {
		if err := s.audit(ctx); err != nil {
			return err
		}
	}
	if len(requests) > 0 {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, id := range requests {
			delete(s.requested, id)
		}
	}
	return nil
}

// send writes an event of a table that is live or being loaded.
func (s *session) send(ctx context.Context, t *table, event *Event) error {
	if s.written.IsZero() {
		if s.Fence != nil {
			if err := s.Fence(ctx); err != nil {
				return err
			}
		}
		s.written = time.Now()
		s.show(func(v *View) { v.Oldest = event.Committed })
	}
	event.Rejected = t.counters.rejected
	err := s.sink.Write(ctx, event)
	switch {
	case err == nil:
	case errors.Is(err, ErrReload):
		s.lose(t, event.Offset-1, err.Error())
	case fault.IsTable(err):
		s.stop(t, err)
	default:
		return fmt.Errorf("send %s: %w", t.source, err)
	}
	return nil
}

func (s *session) close() (err error) {
	s.show(func(v *View) { v.Ready = false })
	if s.round != nil {
		s.round.end()
	}
	if s.changes != nil {
		s.changes.Close()
	}
	if s.sink != nil {
		s.sink.Close()
	}
	if s.flushed.Offset > s.stored {
		return s.store()
	}
	return nil
}

func (s *session) unsettled() error {
	var failures []error
	for _, state := range s.tableStates() {
		switch t := s.Tables[state.ID]; {
		case !s.lacks(t):
		case t.stopped != "":
			failures = append(failures, fmt.Errorf("table %s cannot be loaded: %s", t.source, t.stopped))
		case t.loads < subscribe.MaxLoadsInARow:
			failures = append(failures, fmt.Errorf("table %s is stale (%s), and the `reload` setting makes it wait: run `tailrace reload %[1]s`", t.source, t.Stale))
		default:
			failures = append(failures, fmt.Errorf("table %s kept changing at the source while it was being loaded: run the command again", t.source))
		}
	}
	return errors.Join(failures...)
}
