package mysql

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"tailrace/capture"
	"tailrace/capture/mysql/binlog"
	"tailrace/change"
	"tailrace/internal/dialect/mysql/client"
	"tailrace/internal/dialect/mysql/schema"
)

const (
	batchCount = 4
	// progressPeriod is how often the position is saved while only other tables change.
	progressPeriod = 10 * time.Second
	// auditPeriod is how soon DDL that was kept out of the binlog is noticed.
	auditPeriod = time.Minute
	// auditRounds bounds how long a stream of DDL can hold up a catch-up.
	auditRounds = 4
)

// stream is one connection's worth of capture. All that outlives it is in the log.
type stream struct {
	entry   entry
	source  *Source
	feed    *capture.Feed
	control *client.Conn

	// at is the end of the last whole group, and offset that of the last event.
	at      position
	offset  uint64
	encoded change.Position
	group   group
	held    heldTransactions

	// schema holds the definitions as of the last event, and published those in the log.
	schema    schema.Schema
	published map[change.TableID]*schema.Table
	bindings  map[uint64]*binding
	charsets  binlog.Charsets
	images    images

	goal                  *goal
	requests              []capture.CatchUp
	progressAt, auditedAt time.Time
}

// goal is a place that the binlog had reached, with what is due once the stream has too.
type goal struct {
	place
	requests []capture.CatchUp
	audit    *audit
	round    int
}

// Stream implements [capture.Source].
func (s *Source) Stream(ctx context.Context, feed *capture.Feed) error {
	control, err := s.dial(ctx)
	if err != nil {
		return err
	}
	defer control.Close()
	if problems, err := s.serverProblems(ctx, control); err != nil || len(problems) > 0 {
		return errors.Join(append(problems, err)...)
	}
	// Whether a namesake is the same database shows in its binlog.
	if identity := control.Server.Identity(); !feed.FollowsNamesake(identity) {
		if err := feed.Identify(identity); err != nil {
			return err
		}
	}
	st := &stream{source: s, feed: feed, control: control, bindings: map[uint64]*binding{}, progressAt: time.Now()}
	st.charsets.Convert = func(charset string, character []byte) (string, error) {
		row, err := control.QueryRow(ctx, fmt.Sprintf("SELECT CONVERT(_%s x'%x' USING utf8mb4)", charset, character))
		if err != nil {
			return "", conversionError(charset, err)
		}
		return row[0], nil
	}
	if err := st.recall(); err != nil {
		return err
	}
	d, err := st.resume(ctx)
	if err != nil {
		return err
	}
	defer d.conn.Close()
	st.offset = st.at.offset
	s.following.Store(&following{server: st.at.Server, epoch: st.at.epoch})
	s.doubt.Store(true)
	defer s.Reach(0)
	if err = st.run(ctx, d); refused(err) || errors.Is(err, binlog.ErrChecksum) {
		s.noteRefusal(feed.Position())
	}
	return err
}

func (s *Source) noteRefusal(stored change.Position) {
	at, _ := parsePosition(stored)
	if s.refusedAt != at.place() {
		s.refusedAt, s.refusals = at.place(), 0
	}
	s.refusals++
}

func (s *stream) run(ctx context.Context, d *dump) error {
	empty, full := make(chan []byte, batchCount), make(chan []byte, batchCount)
	for range batchCount {
		empty <- nil
	}
	pumping, stop := context.WithCancel(ctx)
	var pump errgroup.Group
	pump.Go(func() error { return d.pump(pumping, empty, full) })
	defer func() { stop(); _ = pump.Wait() }()
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	err := s.tick(ctx)
	for err == nil {
		select {
		case batch, open := <-full:
			if !open {
				return errors.Join(fmt.Errorf("read the binlog after %s: %w", s.at.place(), pump.Wait()), s.progress())
			}
			if err = s.consume(ctx, &d.parser, batch); err == nil && len(full) == 0 {
				err = s.feed.Flush()
			}
			s.source.Reach(s.at.place().mark())
			if cap(batch) > 4*batchSize {
				batch = nil
			}
			empty <- batch[:0]
		case request := <-s.feed.CatchUps():
			s.requests = append(s.requests, request)
			err = s.pursue(ctx)
		case <-ticker.C:
			err = s.tick(ctx)
		}
	}
	return err
}

func (s *stream) consume(ctx context.Context, parser *binlog.Parser, batch []byte) (err error) {
	var event binlog.Event
	for len(batch) > 0 {
		if batch, err = parser.Parse(batch, &event); err == nil {
			s.offset = event.Advance(s.offset)
			s.entry = entry{offset: s.offset - event.Size(), server: event.Server}
			err = s.frame(ctx, &event)
		}
		if err != nil {
			return fmt.Errorf("follow the binlog after %s: %w", s.at.place(), err)
		}
		if s.goal != nil && !s.group.open {
			if err := s.pursue(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *stream) tick(ctx context.Context) error {
	if time.Since(s.auditedAt) > auditPeriod {
		s.source.doubt.Store(true)
	}
	if time.Since(s.progressAt) > progressPeriod {
		if err := errors.Join(s.progress(), s.feed.Flush()); err != nil {
			return err
		}
	}
	if s.goal == nil && s.source.doubt.Load() {
		if err := s.setGoal(ctx, 1); err != nil {
			return err
		}
	}
	return s.pursue(ctx)
}

// pursue settles the goal if the stream has reached it, and sets the next if one is needed.
func (s *stream) pursue(ctx context.Context) error {
	for {
		reached := s.goal
		switch {
		case reached == nil && len(s.requests) > 0:
			if err := s.setGoal(ctx, 1); err != nil {
				return err
			}
			continue
		case reached == nil || s.group.open || !s.at.place().reached(reached.place):
			return nil
		}
		if s.goal = nil; s.at.Seeking {
			s.at.Seeking, s.at.rest = false, nil
		}
		if err := s.settle(ctx, reached); err != nil {
			return err
		}
	}
}

func (s *stream) setGoal(ctx context.Context, round int) (err error) {
	next := &goal{requests: s.requests, round: round}
	if s.source.doubt.Swap(false) {
		s.auditedAt = time.Now()
		if next.audit, err = s.beginAudit(ctx); err != nil {
			return err
		}
	}
	s.goal, s.requests = next, nil
	next.place, err = binlogEnd(ctx, s.control)
	return err
}

func (s *stream) settle(ctx context.Context, reached *goal) error {
	if reached.audit != nil {
		if err := s.finishAudit(reached.audit); err != nil {
			return err
		}
	}
	if len(reached.requests) == 0 {
		return s.feed.Flush()
	}
	if s.source.doubt.Load() && reached.round < auditRounds {
		s.requests = append(s.requests, reached.requests...)
		return s.setGoal(ctx, reached.round+1)
	}
	if err := s.progress(); err != nil {
		return err
	}
	return s.feed.CaughtUp(reached.requests...)
}

// position is valid until the next call.
func (s *stream) position() change.Position {
	s.encoded = s.at.appendTo(s.encoded[:0])
	return s.encoded
}

// progress saves the position, so that purging files that held nothing of ours is no gap.
func (s *stream) progress() error {
	if s.group.open || bytes.Equal(s.position(), s.feed.Position()) {
		return nil
	}
	s.progressAt = time.Now()
	return s.feed.Commit(s.position(), s.progressAt)
}
