package postgres

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"tailrace/capture"
	pg "tailrace/internal/dialect/postgres"
)

// catchUps are served in rounds. A round surveys the catalog, scans the tables that
// are not streamed, commits a marker, and ends when the stream has passed that.
type catchUps struct {
	waiting, serving []capture.CatchUp
	// scanned is set during a round, and delivers what becomes marked.
	scanned chan *scan
	marked  *scan
}

// poll takes what has arrived.
func (c *catchUps) poll(feed *capture.Feed) {
	for {
		select {
		case request := <-feed.CatchUps():
			c.waiting = append(c.waiting, request)
		case c.marked = <-c.scanned:
		default:
			return
		}
	}
}

// askAgain gives up the round, whose marker a new slot would never deliver.
func (c *catchUps) askAgain() {
	c.waiting, c.serving, c.scanned, c.marked = append(c.waiting, c.serving...), nil, nil, nil
}

func (s *session) serveCatchUps(ctx context.Context) error {
	c := &s.catchUps
	if c.marked != nil && (c.marked.err != nil || s.reached >= c.marked.marker) {
		if err := s.endRound(ctx); err != nil {
			return err
		}
	}
	if c.scanned == nil && (len(c.waiting) > 0 || time.Now().After(s.scanDue) && len(s.unstreamedTables()) > 0) {
		if err := s.beginRound(ctx); err != nil {
			return err
		}
	}
	s.due = c.marked != nil
	return nil
}

func (s *session) beginRound(ctx context.Context) error {
	if err := s.refresh(ctx, len(s.catchUps.waiting) > 0); err != nil {
		return err
	}
	c, scanned := &s.catchUps, make(chan *scan, 1)
	c.waiting, c.serving, c.scanned = nil, c.waiting, scanned
	s.mu.Lock()
	tables, doubts := slices.Clone(s.unstreamed), maps.Clone(s.doubts)
	s.mu.Unlock()
	if len(tables) > 0 {
		s.background.Go(func() { scanned <- s.scanTables(ctx, tables, doubts) })
		return nil
	}
	marker, err := s.emitMarker(ctx, s.control, "")
	c.marked = &scan{marker: marker}
	return err
}

func (s *session) endRound(ctx context.Context) error {
	c := &s.catchUps
	scanned := c.marked
	if scanned.err != nil {
		return scanned.err
	}
	if len(scanned.contents) > 0 {
		if err := s.define(ctx, scanned); err != nil {
			return err
		}
		s.settleDoubts(scanned.doubts)
	}
	if err := s.out.drain(ctx); err != nil {
		return err
	}
	served := c.serving
	c.serving, c.scanned, c.marked = nil, nil, nil
	s.scanDue = time.Now().Add(max(shortestScanPause, idleShare*scanned.cost))
	return s.feed.CaughtUp(served...)
}

// emitMarker writes a message that the stream delivers with its transaction. Its
// commit flushes the WAL, asynchronous commits before it included.
func (src *Source) emitMarker(ctx context.Context, conn *pgx.Conn, content string) (lsn LSN, err error) {
	if err := conn.QueryRow(ctx, "SELECT pg_logical_emit_message(true, $1, $2::text)", src.name, content).Scan(&lsn); err != nil {
		return 0, fmt.Errorf("write a marker to the source's log: %w", pg.Classify(err))
	}
	return lsn, nil
}
