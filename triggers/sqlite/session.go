package sqlite

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"time"

	direct "zombiezen.com/go/sqlite"

	"tailrace/capture"
	"tailrace/internal/dialect/sqlite"
	"tailrace/triggers"
)

// holdLimit is how long a poll may keep writers out of a file that is not in
// WAL mode. One that needs longer starts again, on a copy.
const holdLimit = 500 * time.Millisecond

// mark names the last change row in the log. That row is never purged: if it is gone
// or has another witness, the file and the log have not had the same history.
type mark struct {
	ID, Witness, SchemaVersion int64
	// Objects and Tables count the application's, and so account for some of its DDL.
	Objects, Tables int64
}

func (m mark) encode() triggers.Mark {
	encoded, _ := binary.Append(nil, binary.BigEndian, m) // The size is fixed.
	return encoded
}

func decodeMark(encoded triggers.Mark) (m mark, err error) {
	if len(encoded) > 0 {
		_, err = binary.Decode(encoded, binary.BigEndian, &m)
	}
	return m, err
}

type session struct {
	*engine
	path string
	file os.FileInfo
	// conn is nil after a snapshot has taken it.
	conn *sqlite.Conn

	// tables is nil until the definitions have been checked.
	tables []tracked
	// installs holds the schema versions before and after each of this session's own changes.
	installs [][2]int64
	// slow says that the last poll ran into holdLimit.
	slow     bool
	purgedAt time.Time
	warned   bool
}

func (e *engine) Connect(context.Context) (triggers.Session, error) {
	s := &session{engine: e}
	return s, s.connect()
}

// connect also notices that another file was moved to the path.
func (s *session) connect() (err error) {
	if s.conn != nil {
		if file, err := os.Stat(s.path); err == nil && os.SameFile(file, s.file) {
			return nil
		}
		s.Close()
		s.tables = nil
	}
	if s.conn, s.path, err = s.open(); err != nil {
		return err
	}
	if s.file, err = os.Stat(s.path); err != nil {
		s.Close()
	}
	return err
}

// Identify lets the host change, as a container's name does. Install refuses another file.
func (s *session) Identify(_ context.Context, feed *capture.Feed) error {
	if feed.FollowsNamesake(identity(s.path)) {
		return nil
	}
	return feed.Identify(identity(s.path))
}

func (s *session) Close() {
	if s.conn != nil {
		_ = s.conn.Close() // Every write has been committed or is unwanted.
		s.conn = nil
	}
}

// view is one state of the file.
type view struct {
	conn     *sqlite.Conn
	from, to mark
}

func (s *session) Poll(ctx context.Context, request triggers.Request) (*triggers.Poll, error) {
	from, err := decodeMark(request.Mark)
	if err != nil {
		return nil, err
	}
	for {
		if err := s.connect(); err != nil {
			return nil, err
		}
		poll, err := s.poll(ctx, request, from)
		if errors.Is(err, errNeedsSetup) {
			if err = s.install(ctx, from.ID); err == nil {
				continue
			}
			s.Close() // It may remember a schema that was rolled back.
		}
		return poll, s.classify(ctx, err)
	}
}

var errNeedsSetup = errors.New("triggers are missing")

func (s *session) classify(ctx context.Context, err error) error {
	switch {
	case err != nil && ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, context.Canceled) || direct.ErrCode(err) == direct.ResultInterrupt:
		s.slow = true
		return triggers.ErrBusy
	case sqlite.IsBusy(err):
		return triggers.ErrBusy
	default:
		return sqlite.Classify(s.path, err)
	}
}

func (s *session) poll(ctx context.Context, request triggers.Request, from mark) (_ *triggers.Poll, err error) {
	v := &view{conn: s.conn, from: from}
	limited, cancel := context.WithCancel(ctx)
	release := func() {
		if v.conn.End(); v.conn != s.conn {
			_ = v.conn.Close() // It is a copy.
		}
		cancel()
	}
	defer func() {
		if err != nil {
			release()
		}
	}()
	if v.to.SchemaVersion, err = s.conn.BeginRead(); err != nil {
		return nil, err
	}
	blocks, err := s.conn.BlocksWriters()
	if err != nil {
		return nil, err
	}
	if blocks && (request.Keep || s.slow) {
		private, err := s.conn.Copy()
		if err != nil {
			return nil, err
		}
		s.conn.End()
		v.conn = private
	} else if blocks {
		time.AfterFunc(holdLimit, cancel)
	}
	v.conn.SetInterrupt(limited.Done())
	poll, err := s.compare(v, request)
	if err != nil {
		return nil, err
	}
	poll.Drain = func(_ context.Context, feed *capture.Feed) (triggers.Mark, error) {
		var err error
		if poll.Lost == "" && from.ID != 0 {
			err = s.drain(limited, v, poll.Definitions, feed)
		}
		s.slow = s.slow && err != nil
		return v.to.encode(), s.classify(ctx, err)
	}
	poll.Release = release
	if request.Keep {
		poll.Tables = &sqlite.Snapshot{Path: s.path, Conn: v.conn, Misfit: s.noteMisfit}
		poll.Release = func() {
			v.conn.SetInterrupt(nil)
			cancel()
		}
		if v.conn == s.conn {
			s.conn = nil
		}
	}
	return poll, nil
}

// compare finds the view's mark, and what besides rows sets it apart from the log.
func (s *session) compare(v *view, request triggers.Request) (*triggers.Poll, error) {
	poll := &triggers.Poll{Redefine: s.tables == nil || v.to.SchemaVersion != v.from.SchemaVersion}
	s.misfits.Range(func(_, _ any) bool { poll.Redefine = true; return false })
	v.to.Objects, v.to.Tables = v.from.Objects, v.from.Tables
	if !poll.Redefine {
		if err := s.readEnds(v, poll); err != nil || poll.Lost == "" {
			return poll, err
		}
	}
	poll.Redefine, s.tables = true, nil
	found, err := s.survey(v.conn, v.from.ID)
	if err != nil {
		return nil, err
	}
	if !found.complete() {
		return nil, errNeedsSetup
	}
	if err := s.readEnds(v, poll); err != nil {
		return nil, err
	}
	if poll.Definitions, err = s.define(v, found.tables, request.Catalog, poll.Lost != ""); err != nil {
		return nil, err
	}
	for _, name := range found.virtual {
		if !s.warned {
			s.options.Logger.Warn(virtualProblem(name).Error())
		}
	}
	s.tables, s.warned = append([]tracked{}, found.tables...), true
	return poll, nil
}

// readEnds looks for the change row that the log ends with, and reads the last one.
func (s *session) readEnds(v *view, poll *triggers.Poll) error {
	query := fmt.Sprintf("SELECT id, witness, (SELECT witness = ? FROM %[1]s WHERE id = ?) FROM %[1]s ORDER BY id DESC LIMIT 1", s.changes())
	err := v.conn.Each(query, func(row *direct.Stmt) error {
		v.to.ID, v.to.Witness = row.ColumnInt64(0), row.ColumnInt64(1)
		if v.from.ID != 0 && !row.ColumnBool(2) {
			poll.Lost = triggers.ReasonLost
		}
		return nil
	}, v.from.Witness, v.from.ID)
	if err == nil && v.to.ID == 0 {
		return errNeedsSetup
	}
	return err
}
