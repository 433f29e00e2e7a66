package events

import (
	"context"
	"encoding/json"
	"time"

	"tailrace/internal/fault"
	"tailrace/subscribe"
)

// storeEvery bounds what is sent again after a crash, unless the sink finds its commits urgent.
const storeEvery = 500 * time.Millisecond

func (s *session) flush(ctx context.Context) error {
	if s.written.IsZero() {
		return s.commit(false)
	}
	s.written = time.Time{}
	return s.sink.Flush(ctx, s.commit)
}

func (s *session) commit(urgent bool) (err error) {
	if urgent = urgent || s.altered; !urgent && s.stored == s.changes.Offset() {
		return nil
	}
	if urgent || time.Since(s.storedAt) >= storeEvery {
		fault.Reach(fault.EventsAcknowledged)
		if err := s.storeAll(); err != nil {
			s.flushed = subscribe.Progress{}
			return err
		}
	}
	s.flushed.Place = s.changes.Place()
	s.show(func(v *View) {
		if *v = (View{Ready: true, Started: true, Place: s.flushed.Place, Tables: v.Tables}); s.altered {
			v.Tables, s.altered = s.tableStates(), false
		}
	})
	return nil
}

func (s *session) storeAll() (err error) {
	if s.Receipt, err = s.sink.Receipt(); err != nil {
		return err
	} else if s.flushed.Detail, err = json.Marshal(s.detail); err != nil {
		return err
	}
	s.flushed.Place = s.changes.Place()
	return s.store()
}

func (s *session) store() error {
	if err := s.Home.Store(s.flushed); err != nil {
		return err
	}
	s.stored, s.storedAt = s.flushed.Offset, time.Now()
	return s.Cursor.Move(s.stored)
}
