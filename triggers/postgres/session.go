package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"tailrace/capture"
	"tailrace/internal/dialect/postgres"
	"tailrace/triggers"
)

const (
	purgeBatch    = 1_000_000
	setupsPerPoll = 3
	// beforeAll is a snapshot that sees no transaction.
	beforeAll = "1:1:"
)

var (
	// A bookmark has to be on disk, with all that came before it, when the log names it.
	writerSettings = map[string]string{"lock_timeout": "200ms", "synchronous_commit": "on", "idle_in_transaction_session_timeout": postgres.LockLease}
	// The change table's statistics are never right, and most of its pages hold purged rows.
	readerSettings = map[string]string{"max_parallel_workers_per_gather": "0", "enable_seqscan": "off"}
)

// stampSQL changes with anything in the catalog that bears on a table or its triggers.
const stampSQL = `
SELECT concat_ws(' ', count(*), sum(hashtext(xmin::text))) FROM (
	SELECT xmin FROM pg_class WHERE oid >= 16384 AND relpersistence <> 't' AND relkind IN ('r', 'p', 'f')
	UNION ALL SELECT a.xmin FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid
		WHERE a.attrelid >= 16384 AND a.attnum > 0 AND c.relpersistence <> 't' AND c.relkind IN ('r', 'p', 'f', 'c')
	UNION ALL SELECT xmin FROM pg_constraint WHERE contype = 'p' AND oid >= 16384
	UNION ALL SELECT xmin FROM pg_trigger UNION ALL SELECT xmin FROM pg_enum UNION ALL SELECT xmin FROM pg_inherits
	UNION ALL SELECT xmin FROM pg_namespace UNION ALL SELECT xmin FROM pg_publication) versions`

type session struct {
	*engine
	identity string
	// reader is nil after a snapshot has taken it.
	reader, writer *pgx.Conn

	// snapshot and stamp are those of the last complete poll.
	snapshot, stamp string
	layouts         map[uint32]*layout
	// obstacles says, by table, why the last try left it without triggers.
	obstacles map[uint32]string
	retry     triggers.Retry
	// purged is the snapshot of the last complete purge.
	purged string
}

func (e *engine) Connect(ctx context.Context) (triggers.Session, error) {
	writer, err := postgres.Connect(ctx, e.options.URL, writerSettings)
	if err != nil {
		return nil, err
	}
	s := &session{engine: e, writer: writer, purged: beforeAll}
	if s.identity, err = postgres.DatabaseIdentity(ctx, writer); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *session) Identify(_ context.Context, feed *capture.Feed) error {
	return feed.Identify(s.identity)
}

func (s *session) Close() {
	if s.reader != nil {
		postgres.Close(s.reader)
	}
	postgres.Close(s.writer)
}

// view is one state of the database.
type view struct {
	conn            *pgx.Conn
	from            mark
	snapshot, stamp string
	// found is set if the catalog has changed.
	found *survey
	// mustAdvance says that a new mark is needed even with no change row.
	mustAdvance bool
	departed    []triggers.Departure
}

func (s *session) Poll(ctx context.Context, request triggers.Request) (*triggers.Poll, error) {
	from, err := triggers.DecodeMark[mark](request.Mark)
	if err != nil {
		return nil, err
	}
	v, err := s.look(ctx, from)
	// A table may be made while another gets its triggers.
	for tries := 0; err == nil && v.found != nil && tries < setupsPerPoll && s.needsSetup(v.found); tries++ {
		if err = run(ctx, s.reader, "ROLLBACK"); err == nil {
			err = s.install(ctx, v.found, request.Catalog)
		}
		if err == nil {
			v, err = s.look(ctx, from)
		}
	}
	if err != nil {
		return nil, err
	}
	// A connection that fails here fails the next poll too.
	poll := &triggers.Poll{Release: func() { _ = run(ctx, v.conn, "ROLLBACK") }}
	if v.snapshot != s.snapshot || v.found != nil {
		if err := s.compare(ctx, v, request, poll); err != nil {
			return nil, err
		}
	}
	if request.Keep {
		s.reader, poll.Release = nil, nil
		held, err := postgres.Hold(ctx, s.options, v.conn)
		if err != nil {
			return nil, err
		}
		poll.Tables = postgres.Netted{Snapshot: held}
	}
	return poll, nil
}

// look opens the reader's transaction.
func (s *session) look(ctx context.Context, from mark) (v *view, err error) {
	if s.reader == nil {
		if s.reader, err = postgres.Connect(ctx, s.options.URL, readerSettings); err != nil {
			return nil, err
		}
	}
	v = &view{conn: s.reader, from: from, stamp: s.stamp}
	if err = run(ctx, v.conn, postgres.BeginSnapshot); err == nil {
		err = v.conn.QueryRow(ctx, "SELECT pg_current_snapshot()::text").Scan(&v.snapshot)
	}
	if err == nil && v.snapshot != s.snapshot {
		err = v.conn.QueryRow(ctx, stampSQL).Scan(&v.stamp)
	}
	if err == nil && (v.stamp != s.stamp || len(s.obstacles) > 0 && !s.retry.Waiting()) {
		v.found, err = s.survey(ctx, v.conn)
	}
	return v, postgres.Classify(err)
}

// compare fills in the poll.
func (s *session) compare(ctx context.Context, v *view, request triggers.Request, poll *triggers.Poll) error {
	if v.from.Token != "" {
		query := "SELECT FROM " + s.changes() + " WHERE xid = $1::text::xid8 AND relation = 0 AND new_row = $2"
		if err := v.conn.QueryRow(ctx, query, v.from.XID, v.from.Token).Scan(); errors.Is(err, pgx.ErrNoRows) {
			poll.Lost = triggers.ReasonLost
		} else if err != nil {
			return postgres.Classify(err)
		}
	}
	var err error
	if v.found == nil && poll.Lost != "" {
		v.found, err = s.survey(ctx, v.conn)
	}
	if poll.Redefine = v.found != nil; poll.Redefine && err == nil {
		poll.Definitions, err = s.define(ctx, v, request.Catalog)
		poll.Departed = v.departed
	}
	poll.Drain = func(ctx context.Context, feed *capture.Feed) (encoded triggers.Mark, err error) {
		advance := v.mustAdvance || poll.Lost != "" || v.from.Token == ""
		if poll.Lost == "" && v.from.Token != "" {
			read, err := s.drain(ctx, v, poll.Definitions, feed)
			if err != nil {
				return nil, fmt.Errorf("read the change table: %w", err)
			}
			advance = advance || read
		}
		if s.snapshot, s.stamp = v.snapshot, v.stamp; !advance {
			return request.Mark, nil
		}
		return s.bookmark(ctx, v, poll.Lost != "" || v.from.Token == "")
	}
	return err
}
