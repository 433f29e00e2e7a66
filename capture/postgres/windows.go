package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"tailrace/change"
	pg "tailrace/internal/dialect/postgres"
)

// A WAL sender makes a system call for each message, which SQL does not. But the
// server buffers a window before it sends any of it, and reads the WAL from the
// slot's restart_lsn each time.
const (
	// These are in bytes of WAL.
	leastBacklog  = 2 << 20
	smallWindow   = 16 << 20
	largestWindow = 256 << 20

	// Each window holds about as many messages as the server can decode while
	// subscribers apply the last, and the first few, so that they start early.
	firstMessages = 100_000
	mostMessages  = 4 << 20
	windowGrowth  = 3
	// firstCells makes the first window smaller where rows may be wide.
	firstCells = 2_000_000
	// tableMessages makes it larger where there are many tables, each of which costs subscribers once a window.
	tableMessages = 300
	// Messages that average largeMessage bytes are worth a system call each, and a stream holds none back.
	largeMessage = 1 << 10
)

// windowEnd returns where a window from the given place should end, or 0 if streaming is better.
func windowEnd(slot slotState, from LSN) LSN {
	backlog, reread := int64(slot.head-from), int64(from-slot.restart)
	if backlog < leastBacklog || reread > smallWindow+4*min(backlog, largestWindow) {
		return 0
	}
	if backlog < largestWindow+largestWindow/2 {
		return slot.head
	}
	return from + largestWindow
}

// windowReader is a connection that reads windows.
type windowReader struct {
	connecting sync.Once
	conn       *pgx.Conn
	failure    error
	// skipped says that the server warned of changes that it left out.
	skipped bool
	// limit bounds a window in messages, received counts them, and size their bytes.
	limit, received, size int
}

// connect may be called again, from any goroutine.
func (r *windowReader) connect(ctx context.Context, url func() (string, error)) error {
	r.connecting.Do(func() {
		var config *pgx.ConnConfig
		if config, r.failure = pg.Config(url, map[string]string{"work_mem": "64MB"}); r.failure != nil {
			return
		}
		config.OnNotice = func(_ *pgconn.PgConn, notice *pgconn.Notice) {
			r.skipped = r.skipped || notice.Code == missingPublication
		}
		r.conn, r.failure = pg.ConnectConfig(ctx, config)
	})
	return r.failure
}

func (r *windowReader) close() {
	r.connecting.Do(func() { r.failure = net.ErrClosed })
	if r.conn != nil {
		pg.Close(r.conn)
	}
}

func (s *session) firstLimit() int {
	limit := min(max(firstMessages, tableMessages*len(s.tables)), mostMessages)
	for _, known := range s.tables {
		limit = min(limit, firstCells/max(len(known.table.Columns), 1))
	}
	return limit
}

// readWindows returns near the head, or where windows are of no use. It is given a recent state of the slot.
func (s *session) readWindows(ctx context.Context, slot slotState, starting bool) (err error) {
	reader := new(windowReader)
	defer reader.close()
	if !s.windowsFail && windowEnd(slot, s.at.lsn) != 0 {
		s.background.Go(func() { _ = reader.connect(ctx, s.options.URL) }) // The catalog is read meanwhile.
	}
	for useful := !s.windowsFail; ; starting = false {
		s.reading = false
		s.catchUps.poll(s.feed)
		if err := s.betweenTransactions(ctx); err != nil {
			return err
		}
		if reader.limit != 0 {
			if err := s.followWithSlot(ctx); err != nil {
				return err
			}
		}
		if slot, err = s.readSlot(ctx, s.control); err != nil {
			return err
		}
		end := windowEnd(slot, s.at.lsn)
		// A long backlog may be one transaction, which a window would decode in vain. If it is not, the stream soon hands back.
		if end == 0 || !useful || starting && end < slot.head {
			return nil
		}
		if end == slot.head && end-slot.restart > smallWindow && s.restartPoint == 0 {
			end = max(end, s.markRestartPoint(ctx))
		}
		if err := reader.connect(ctx, s.options.URL); err != nil {
			return err
		}
		reader.limit = cmp.Or(min(windowGrowth*reader.limit, mostMessages), s.firstLimit())
		before := s.transactions
		if err := s.readWindow(ctx, reader, end); err != nil {
			return err
		}
		// Inside one huge transaction, each further window would decode its start again.
		useful = s.transactions > before && reader.size < largeMessage*reader.received
	}
}

// markRestartPoint spares whatever follows the last window from decoding it again.
// A slot can restart only where the server has listed its running transactions,
// which it does every 15 seconds, and for a new slot. The result is past that place, or 0.
func (s *session) markRestartPoint(ctx context.Context) (past LSN) {
	name := pg.Literal(s.temporarySlotName())
	_, err := s.control.Exec(ctx, "SET LOCAL lock_timeout = '50ms'; SELECT pg_create_logical_replication_slot("+name+", 'pgoutput', true); SELECT pg_drop_replication_slot("+name+")")
	if err == nil || pg.IsBusy(err) { // The list is written before the wait for those on it.
		err = s.control.QueryRow(ctx, "SELECT pg_current_wal_flush_lsn()").Scan(&past)
	}
	if err != nil {
		s.options.Logger.Debug("no new restart point for the slot", "error", pg.Classify(err))
	}
	s.restartPoint = past
	return past
}

// followWithSlot moves the slot past a window.
func (s *session) followWithSlot(ctx context.Context) error {
	if err := s.feed.Sync(); err != nil {
		return err
	}
	if err := s.advanceSlot(ctx); err != nil || s.restartPoint == 0 || s.reached < s.restartPoint {
		return err
	}
	marked := s.restartPoint
	s.restartPoint = 0
	slot, err := s.readSlot(ctx, s.control)
	if err != nil || slot.restart+leastBacklog > marked {
		return err
	}
	// One advance takes only the first restart point that it passes. Another takes them all.
	s.acknowledged = 0
	return s.advanceSlot(ctx)
}

func (s *session) readWindow(ctx context.Context, reader *windowReader, end LSN) error {
	// A stream or an earlier run may have left the slot behind the log.
	if err := errors.Join(s.feed.Sync(), s.advanceSlot(ctx)); err != nil {
		return err
	}
	var options strings.Builder
	for _, option := range s.beginReading() {
		options.WriteString(", " + pg.Literal(option[0]) + ", " + pg.Literal(option[1]))
	}
	columns := "data"
	if s.out.marks {
		columns += ", lsn"
	}
	query := fmt.Sprintf("SELECT %s FROM pg_logical_slot_peek_binary_changes(%s, '%s', %d%s)", columns, pg.Literal(s.name), end, reader.limit, &options)
	var failure error
	reader.received, reader.size = 0, 0
	err := pg.CopyOut(ctx, reader.conn, query, func(rows change.Rows) error {
		if reader.skipped {
			return errSkipped
		}
		failure = s.receiveRows(ctx, reader, rows)
		return failure
	})
	switch _, refused := errors.AsType[*pg.ServerError](err); {
	case reader.skipped:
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
	// A window that is full has ended at its last commit.
	if reader.received < reader.limit {
		if err := s.reach(end); err != nil {
			return err
		}
	}
	if err := s.commitProgress(ctx); err != nil {
		return err
	}
	return s.out.flush(ctx)
}

func (s *session) receiveRows(ctx context.Context, reader *windowReader, rows change.Rows) error {
	reader.size += len(rows)
	for in := (cursor{rest: rows}); len(in.rest) > 0; reader.received++ {
		var lsn LSN
		cells, data := in.uint16(), in.counted()
		if cells > 1 {
			lsn = LSN(change.Int(in.counted()))
		}
		if err := s.receive(ctx, data, lsn); err != nil {
			return err
		}
	}
	return s.out.flush(ctx)
}
