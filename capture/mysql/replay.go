package mysql

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"tailrace/capture/mysql/binlog"
)

// The rows of an XA transaction are logged before its outcome is known, and rows
// that a savepoint undid can stand in the binlog. Both kinds of transaction are
// applied at their end: from memory if they are there, and otherwise by asking
// the server for them again.

const (
	heldLimit     = 16 << 20
	eventOverhead = 64
)

// heldTransactions keeps the events of XA transactions while they fit.
type heldTransactions struct {
	current    []binlog.Event
	overflowed bool
	prepared   map[string][]binlog.Event
	size       int
}

func (h *heldTransactions) add(event *binlog.Event) {
	if h.overflowed || h.size+len(event.Body)+eventOverhead > heldLimit {
		h.take()
		h.overflowed = true
		return
	}
	held := *event
	held.Body = bytes.Clone(event.Body)
	h.current, h.size = append(h.current, held), h.size+len(event.Body)+eventOverhead
}

// take gives up the current transaction's events. They are nil if they did not fit.
func (h *heldTransactions) take() []binlog.Event {
	events := h.current
	for i := range events {
		h.size -= len(events[i].Body) + eventOverhead
	}
	h.current, h.overflowed = nil, false
	return events
}

func (s *stream) prepare(ctx context.Context, event *binlog.Event) error {
	xid, onePhase, err := event.Prepared()
	if err != nil {
		return err
	}
	if onePhase {
		return s.commit(ctx, event)
	}
	if s.held.prepared == nil {
		s.held.prepared = map[string][]binlog.Event{}
	}
	if s.at.Prepared == nil {
		s.at.Prepared = map[string]place{}
	}
	s.held.prepared[xid], s.held.current = s.held.current, nil
	s.at.Prepared[xid], s.at.rest = s.group.start, nil
	return s.end(event)
}

// decide follows an XA COMMIT or XA ROLLBACK.
func (s *stream) decide(ctx context.Context, event *binlog.Event, xid string, commits bool) (err error) {
	start, known := s.at.Prepared[xid]
	s.held.current = s.held.prepared[xid]
	events := s.held.take()
	switch {
	case commits && known:
		err = s.replay(ctx, start, events)
	case commits:
		err = s.staleAll("an XA transaction that was prepared before Tailrace read this binlog has committed")
	}
	if err != nil {
		return err
	}
	delete(s.held.prepared, xid)
	delete(s.at.Prepared, xid)
	s.at.rest = nil
	return s.end(event)
}

type visitor func(*binlog.Event) error

// replay applies the transaction that begins at start, in place of what the group has written.
func (s *stream) replay(ctx context.Context, start place, held []binlog.Event) error {
	each := func(visit visitor) error {
		if held == nil {
			return s.reread(ctx, start, visit)
		}
		for i := range held {
			if err := visit(&held[i]); err != nil {
				return err
			}
		}
		return nil
	}
	// Older servers let an XA COMMIT show out of the binlog's order.
	if s.group.wrote || !s.control.Server.AtLeast(8, 1) {
		s.group.witness.spoil()
	}
	if s.group.wrote {
		if err := s.feed.Rollback(); err != nil {
			return err
		}
		s.group.wrote, s.group.stale = false, nil
	}
	undone, err := undoneRanges(each)
	if err == nil {
		count := 0
		err = each(func(event *binlog.Event) error {
			for count++; len(undone) > 0 && undone[0].last < count; {
				undone = undone[1:]
			}
			return s.apply(ctx, event, len(undone) > 0 && undone[0].first <= count)
		})
	}
	if refused(err) {
		return s.staleAll("the binlog that held a prepared XA transaction was purged before it committed")
	}
	return err
}

// eventRange counts a transaction's events from 1.
type eventRange struct{ first, last int }

func undoneRanges(each func(visitor) error) (undone []eventRange, err error) {
	savepoints, count := map[string]int{}, 0
	err = each(func(event *binlog.Event) error {
		count++
		v, argument := verbOf(event)
		name := strings.ToLower(strings.Trim(string(argument), "`\""))
		if v == verbSavepoint {
			savepoints[name] = count
		}
		if v == verbRollbackTo || v == verbRollback {
			// A savepoint that was not logged lies before the first event.
			first := savepoints[name]
			for len(undone) > 0 && undone[len(undone)-1].first >= first {
				undone = undone[:len(undone)-1]
			}
			undone = append(undone, eventRange{first, count})
		}
		return nil
	})
	return undone, err
}

var errGroupEnded = errors.New("the transaction has ended")

// reread passes on the content of one transaction.
func (s *stream) reread(ctx context.Context, start place, visit visitor) error {
	d, err := s.source.openDump(ctx, dumpRequest{server: s.at.Server, from: start})
	if err != nil {
		return err
	}
	defer d.conn.Close()
	defer context.AfterFunc(ctx, d.conn.Close)()
	var frame visitor
	frame = func(event *binlog.Event) error {
		switch event.Type {
		case binlog.Begin, binlog.Idle:
			return nil
		case binlog.Payload:
			return event.Unpack(frame)
		case binlog.Commit, binlog.Prepare:
			return errGroupEnded
		default:
		}
		if err := visit(event); err != nil {
			return err
		}
		if v, _ := verbOf(event); v == verbCommit || v == verbRollback {
			return errGroupEnded
		}
		return nil
	}
	for event := new(binlog.Event); err == nil; {
		if err = d.next(event); err == nil {
			err = frame(event)
		}
	}
	if errors.Is(err, errGroupEnded) {
		return nil
	}
	return fmt.Errorf("read the transaction at %s again: %w", start, err)
}
