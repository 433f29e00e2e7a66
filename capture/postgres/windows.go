package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"tailrace/change"
	pg "tailrace/internal/dialect/postgres"
)

// A WAL sender makes a system call for each message, which SQL does not. But the
// server buffers a window before it sends any of it, and reads the WAL from the
// slot's restart_lsn each time. The sizes are in bytes of WAL.
const (
	leastBacklog = 2 << 20
	// firstWindow is small, so that subscribers start early.
	firstWindow   = 16 << 20
	largestWindow = 256 << 20
)

// windowEnd returns where a window from the given place should end, or 0 if streaming is better.
func windowEnd(slot slotState, from LSN, size int64) LSN {
	backlog, reread := int64(slot.head-from), int64(from-slot.restart)
	if backlog < leastBacklog || reread > firstWindow+4*min(backlog, largestWindow) {
		return 0
	}
	if size = min(max(size, reread), largestWindow); backlog < size+size/2 {
		return slot.head
	}
	return from + LSN(size)
}

// readWindows returns near the head, or where windows are of no use.
func (s *session) readWindows(ctx context.Context) error {
	var conn *pgx.Conn
	var skipped bool
	for size := int64(firstWindow); ; size = min(4*size, largestWindow) {
		s.reading = false
		s.catchUps.poll(s.feed)
		if err := s.betweenTransactions(ctx); err != nil {
			return err
		}
		slot, err := s.readSlot(ctx, s.control)
		if err != nil {
			return err
		}
		end := windowEnd(slot, s.at.lsn, size)
		if end == 0 || s.windowsFail {
			return nil
		}
		if conn == nil {
			config, err := pg.Config(s.options.URL, map[string]string{"work_mem": "64MB"})
			if err != nil {
				return err
			}
			config.OnNotice = func(_ *pgconn.PgConn, notice *pgconn.Notice) { skipped = skipped || notice.Code == missingPublication }
			if conn, err = pg.ConnectConfig(ctx, config); err != nil {
				return err
			}
			defer pg.Close(conn)
		}
		before := s.transactions
		if err := s.readWindow(ctx, conn, end, &skipped); err != nil {
			return err
		}
		// Inside one huge transaction, each further window would decode its start again.
		if s.transactions == before {
			return nil
		}
	}
}

func (s *session) readWindow(ctx context.Context, conn *pgx.Conn, end LSN, skipped *bool) error {
	if err := s.feed.Sync(); err != nil {
		return err
	}
	if err := s.advanceSlot(ctx); err != nil {
		return err
	}
	var options strings.Builder
	for _, option := range s.beginReading() {
		options.WriteString(", " + pg.Literal(option[0]) + ", " + pg.Literal(option[1]))
	}
	query := fmt.Sprintf("SELECT data FROM pg_logical_slot_peek_binary_changes(%s, '%s', NULL%s)", pg.Literal(s.name), end, &options)
	var failure error
	err := pg.CopyOut(ctx, conn, query, func(rows change.Rows) error {
		if *skipped {
			return errSkipped
		}
		failure = s.receiveRows(ctx, rows)
		return failure
	})
	switch _, refused := errors.AsType[*pg.ServerError](err); {
	case *skipped:
		return errSkipped
	case failure != nil:
		return failure
	case refused: // Such as for want of temporary space. The stream will report what is not about windows.
		s.options.Logger.Warn("catching up by streaming, which is slower", "reason", err)
		s.windowsFail = true
		return errStartAgain
	case err != nil:
		return decodingError(err)
	}
	if err := s.reach(end); err != nil {
		return err
	}
	if err := s.commitProgress(ctx); err != nil {
		return err
	}
	return s.out.flush(ctx)
}

func (s *session) receiveRows(ctx context.Context, rows change.Rows) error {
	for in := (cursor{rest: rows}); len(in.rest) > 0; {
		in.uint16() // Each row is one cell.
		if err := s.receive(ctx, in.counted()); err != nil {
			return err
		}
	}
	return s.out.flush(ctx)
}
