package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	pg "tailrace/internal/dialect/postgres"
	"tailrace/internal/fault"
)

// slotState is the pipeline's slot, if it exists.
type slotState struct {
	exists, invalid, otherDatabase bool
	user                           int32
	restart, confirmed             LSN
	// head is the end of the server's flushed WAL.
	head LSN
}

const slotSQL = `
SELECT s.slot_name IS NOT NULL,
	coalesce(s.wal_status = 'lost' OR to_jsonb(s)->>'invalidation_reason' IS NOT NULL, false),
	coalesce(s.database <> current_database(), false), coalesce(s.active_pid, 0),
	coalesce(s.restart_lsn, '0/0'), coalesce(s.confirmed_flush_lsn, '0/0'),
	CASE WHEN pg_is_in_recovery() THEN '0/0' ELSE pg_current_wal_flush_lsn() END
FROM (SELECT) one LEFT JOIN pg_replication_slots s ON s.slot_name = $1`

func (src *Source) readSlot(ctx context.Context, conn *pgx.Conn) (slot slotState, err error) {
	err = conn.QueryRow(ctx, slotSQL, src.name).Scan(&slot.exists, &slot.invalid, &slot.otherDatabase, &slot.user, &slot.restart, &slot.confirmed, &slot.head)
	if err != nil {
		return slot, fmt.Errorf("look up the replication slot: %w", pg.Classify(err))
	}
	if slot.otherDatabase {
		return slot, fault.Setting("the replication slot %s belongs to another database: tear that pipeline down, or rename this one's source", src.name)
	}
	return slot, nil
}

// awaitIdleSlot gives the server a moment to notice that the slot's last user has gone.
func (src *Source) awaitIdleSlot(ctx context.Context, conn *pgx.Conn) (slotState, error) {
	for pause := time.Millisecond; ; pause += pause / 2 {
		slot, err := src.readSlot(ctx, conn)
		if err != nil || slot.user == 0 {
			return slot, err
		}
		if pause > time.Second {
			return slot, fmt.Errorf("process %d at the source is using the replication slot %s: stop the other Tailrace that runs this pipeline", slot.user, src.name)
		}
		if err := sleep(ctx, pause); err != nil {
			return slot, err
		}
	}
}

func (src *Source) dropSlot(ctx context.Context, conn *pgx.Conn) error {
	if _, err := conn.Exec(ctx, "SELECT pg_drop_replication_slot($1)", src.name); err != nil {
		return fmt.Errorf("drop the replication slot %s: %w", src.name, pg.Classify(err))
	}
	return nil
}

// openSlot leaves a slot that continues the log.
func (s *session) openSlot(ctx context.Context, lost lostHistory) (slot slotState, err error) {
	s.proven.Store(false)
	if err := s.feed.Sync(); err != nil {
		return slot, err
	}
	if s.at, err = decodePosition(s.feed.Position()); err != nil {
		return slot, err
	}
	slot, err = s.awaitIdleSlot(ctx, s.control)
	if err != nil {
		return slot, err
	}
	switch {
	case lost != "":
	case !slot.exists, s.at.lsn == 0:
		lost = "the replication slot is gone"
	case slot.invalid:
		lost = "the server invalidated the replication slot"
	case slot.confirmed > s.at.lsn:
		lost = "the replication slot is ahead of the log"
	case slot.head < s.at.lsn:
		lost = otherHistory
	}
	if lost != "" {
		if err := s.replaceSlot(ctx, slot.exists, lost); err != nil {
			return slot, err
		}
		slot.confirmed = s.at.lsn
	}
	s.reached, s.acknowledged, s.witnessed = 0, slot.confirmed, slot.confirmed > s.at.witness.lsn
	s.mu.Lock()
	if s.epoch != s.at.epoch {
		s.epoch = s.at.epoch
		clear(s.staleBy)
	}
	s.mu.Unlock()
	s.start.Do(func() { close(s.started) })
	return slot, s.reach(slot.confirmed)
}

// replaceSlot records the gap before there is a new slot, which a crash could
// otherwise pass off as the old one.
func (s *session) replaceSlot(ctx context.Context, exists bool, reason lostHistory) error {
	if s.at.lsn != 0 {
		s.options.Logger.Warn("changes were lost, so all tables will be loaded again", "reason", reason)
	}
	s.at = position{epoch: s.at.epoch + 1}
	if err := errors.Join(s.feed.Gap(s.at.appendTo(nil), string(reason)), s.feed.Sync()); err != nil {
		return err
	}
	s.catchUps.askAgain()
	if exists {
		if err := s.dropSlot(ctx, s.control); err != nil {
			return err
		}
	}
	// The slot reads the publication as of each change, so that comes first.
	found, err := s.publish(ctx, false)
	if err != nil {
		return err
	}
	create := "SELECT lsn FROM pg_create_logical_replication_slot($1, 'pgoutput')"
	if found.version >= failoverVersion {
		create = "SELECT lsn FROM pg_create_logical_replication_slot($1, 'pgoutput', failover => true)"
	}
	var start LSN
	err = s.namingBlockers(ctx, s.control, func() error { return s.control.QueryRow(ctx, create, s.name).Scan(&start) })
	if err != nil {
		return fmt.Errorf("create the replication slot: %w", pg.Classify(err))
	}
	s.at.lsn = start
	return errors.Join(s.feed.Commit(s.at.appendTo(nil), time.Now()), s.feed.Sync())
}

// advanceSlot lets the server forget what the log has on disk.
func (s *session) advanceSlot(ctx context.Context) error {
	synced := s.syncedLSN()
	if synced <= s.acknowledged {
		return nil
	}
	if _, err := s.control.Exec(ctx, "SELECT pg_replication_slot_advance($1, $2)", s.name, synced.String()); err != nil {
		return fmt.Errorf("advance the replication slot: %w", pg.Classify(err))
	}
	s.acknowledged = synced
	fault.Reach(fault.SourceToldOfLog)
	return nil
}

const blockersSQL = `
SELECT coalesce(string_agg(CASE WHEN b.pid = 0 THEN 'a prepared transaction'
	ELSE concat('the transaction of process ', b.pid, ' (user ' || a.usename || ', database ' || a.datname || ')',
		', open since ' || date_trunc('second', a.xact_start)) END, ' and '), '')
FROM unnest(pg_blocking_pids($1)) b (pid) LEFT JOIN pg_stat_activity a ON a.pid = b.pid`

// namingBlockers runs create, which makes a slot on conn. That waits for the
// transactions that are writing in any database, so status says which.
func (src *Source) namingBlockers(ctx context.Context, conn *pgx.Conn, create func() error) error {
	ctx, cancel := context.WithCancel(ctx)
	pid, watched := conn.PgConn().PID(), make(chan struct{})
	go func() {
		defer close(watched)
		if sleep(ctx, time.Second/2) != nil {
			return
		}
		watcher, err := pg.Connect(ctx, src.options.URL, nil)
		if err != nil {
			return // The wait goes on, only without its reason.
		}
		defer pg.Close(watcher)
		defer src.options.Wait("")
		var blockers, reported string
		for watcher.QueryRow(ctx, blockersSQL, pid).Scan(&blockers) == nil {
			if blockers != "" && blockers != reported {
				reported = blockers
				src.options.Wait("a snapshot has to wait for the end of " + blockers)
			}
			_ = sleep(ctx, time.Second) // The next query reports the end.
		}
	}()
	err := create()
	cancel()
	<-watched
	return err
}
