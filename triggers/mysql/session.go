package mysql

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tailrace/capture"
	"tailrace/internal/dialect/mysql"
	"tailrace/internal/dialect/mysql/client"
	"tailrace/internal/fault"
	"tailrace/triggers"
)

const (
	// idleSurvey is how often the definitions are read while no row changes.
	idleSurvey = time.Second
	// surveysPerPoll bounds the tries at a snapshot during which no definition changed.
	surveysPerPoll = 4
)

type session struct {
	*engine
	// reader is nil after a snapshot has taken it.
	reader, writer *client.Conn

	// found is the last survey, and defined says that the log has it.
	found      *survey
	defined    bool
	surveyedAt time.Time
	followed   map[int64]*followed
	// obstacles says, by table, why the last try left it without triggers.
	obstacles map[string]string
	retry     triggers.Retry
	// purged is the token of the last mark whose rows are gone.
	purged string
}

func (e *engine) Connect(ctx context.Context) (triggers.Session, error) {
	writer, err := e.dial(ctx)
	if err != nil {
		return nil, err
	}
	if err := refuseReplica(ctx, writer); err != nil {
		writer.Close()
		return nil, err
	}
	return &session{engine: e, writer: writer}, nil
}

func refuseReplica(ctx context.Context, conn *client.Conn) error {
	readOnly, err := conn.QueryRow(ctx, "SELECT @@read_only")
	if err == nil && readOnly[0] != "0" && readOnly[0] != "OFF" {
		return fault.Setting("the server is read-only, and replicated rows fire no triggers: use the primary")
	}
	return err
}

// Identify takes a namesake for the same database if a replication or a backup has brought this pipeline's objects there.
func (s *session) Identify(ctx context.Context, feed *capture.Feed) error {
	identity := s.writer.Server.Identity()
	if feed.FollowsNamesake(identity) {
		if own, err := s.readInstalled(ctx, s.writer); err != nil || own.hasChanges || len(own.triggers) > 0 {
			return err
		}
	}
	return feed.Identify(identity)
}

// redial opens one more connection to the server that was identified.
func (s *session) redial(ctx context.Context) (*client.Conn, error) {
	conn, err := s.dial(ctx)
	if err == nil && conn.Server.Instance != s.writer.Server.Instance {
		conn.Close()
		return nil, client.ErrOtherServer
	}
	return conn, err
}

func (s *session) Close() {
	if s.reader != nil {
		s.reader.Close()
	}
	s.writer.Close()
}

// orBusy turns the errors of a definition that is changing into [triggers.ErrBusy].
func orBusy(err error) error {
	changing := []uint16{wire.ER_TABLE_DEF_CHANGED, wire.ER_NO_SUCH_TABLE, wire.ER_BAD_FIELD_ERROR}
	if client.IsBusy(err) || errors.Is(err, capture.ErrTableChanged) || slices.Contains(changing, mysql.ErrorNumber(err)) {
		return triggers.ErrBusy
	}
	return err
}

func (s *session) Poll(ctx context.Context, request triggers.Request) (poll *triggers.Poll, err error) {
	from, err := triggers.DecodeMark[mark](request.Mark)
	if err != nil {
		return nil, err
	}
	if from.Token != s.purged {
		return nil, triggers.ErrBusy
	}
	if s.reader == nil {
		if s.reader, err = s.redial(ctx); err != nil {
			return nil, err
		}
	}
	conn := s.reader
	if !request.Thorough && s.defined && time.Since(s.surveyedAt) < idleSurvey {
		rows, err := conn.Query(ctx, "SELECT 1 FROM "+s.changes()+" WHERE tag <> 0 LIMIT 1")
		if err == nil && len(rows) == 0 {
			return &triggers.Poll{}, nil
		}
	}
	// A connection that fails at this fails at its next use too.
	end := func() { _ = conn.Exec(ctx, "ROLLBACK") }
	if poll, err = s.compare(ctx, conn, request, from); err != nil {
		end()
		return nil, orBusy(err)
	}
	if poll.Release = end; request.Keep {
		tables := client.NewReader(conn)
		s.reader, poll.Tables = nil, tables
		poll.Release = func() {
			_ = conn.Exec(ctx, "ROLLBACK TO SAVEPOINT unlocked")
			tables.YieldWith(s.options.URL)
		}
	}
	return poll, nil
}

func (s *session) compare(ctx context.Context, conn *client.Conn, request triggers.Request, from mark) (*triggers.Poll, error) {
	if err := s.begin(ctx, conn); err != nil {
		return nil, err
	}
	poll := &triggers.Poll{Redefine: !s.defined}
	if from.Token != "" {
		found, err := s.hasBookmark(ctx, conn, from)
		if err != nil {
			return nil, err
		}
		if !found {
			poll.Lost, poll.Redefine = triggers.ReasonLost, true
		}
	}
	if poll.Redefine {
		var err error
		if poll.Definitions, err = s.define(ctx, conn, request.Catalog); err != nil {
			return nil, err
		}
	}
	poll.Drain = func(ctx context.Context, feed *capture.Feed) (triggers.Mark, error) {
		s.defined = true
		afresh := poll.Lost != "" || from.Token == ""
		d := drain{conn: conn, out: feed, tables: map[int64]*followed{}}
		for tag, table := range s.followed {
			// A new table's rows may be from when it had only some of its triggers.
			if !afresh && request.Catalog.Tables[table.definition.ID] != nil {
				d.tables[tag] = table
			}
		}
		defer d.net.Close()
		d.net.LeaveOutStale(poll.Definitions)
		if err := d.run(ctx, s.changes()); err != nil {
			return nil, orBusy(err)
		}
		if !afresh && !d.sawChange {
			return request.Mark, nil
		}
		to := mark{Previous: from.Bookmark, Read: d.ids.result()}
		if afresh {
			to.Previous = 0
		}
		return s.bookmark(ctx, to)
	}
	return poll, nil
}

// begin opens a snapshot between two equal surveys, since the catalog has no snapshots.
func (s *session) begin(ctx context.Context, conn *client.Conn) error {
	waited := false
	for range surveysPerPoll {
		if err := errors.Join(conn.BeginSnapshot(ctx), conn.Exec(ctx, "SAVEPOINT unlocked")); err != nil {
			return err
		}
		found, err := s.survey(ctx, s.writer)
		if err != nil {
			return err
		}
		err = s.install(ctx, found)
		if err == nil && found.unsettled != "" && !waited {
			waited = true
			err = s.writer.Exec(ctx, fmt.Sprintf("DO SLEEP(LEAST(1.02, GREATEST(0, 1.02 - TIMESTAMPDIFF(MICROSECOND, %s, NOW(6)) / 1e6)))", mysql.Literal(found.unsettled)))
		}
		if found.unsettled = ""; err != nil {
			return err
		}
		if reflect.DeepEqual(found, s.found) && found.hasChanges {
			s.surveyedAt = time.Now()
			return nil
		}
		s.found, s.defined = found, false
	}
	return triggers.ErrBusy
}

// install makes what is missing. A table that is locked holds up no other.
func (s *session) install(ctx context.Context, found *survey) error {
	if found.blind {
		return errBlind
	}
	if !found.hasChanges {
		if err := s.writer.Exec(ctx, s.createChanges()); fault.IsSetting(err) {
			return fault.Setting("make the change table: %w, or %s", err, capture.RemedySetup)
		} else if err != nil {
			return fmt.Errorf("make the change table: %w", err)
		}
	}
	if s.retry.Waiting() {
		return nil
	}
	s.obstacles = map[string]string{}
	scripts := make([][]client.Step, len(found.tables))
	for i, table := range found.tables {
		for _, t := range found.missing(table.withImager()) {
			if _, elsewhere := found.triggers[t.name]; elsewhere {
				scripts[i] = append(scripts[i], client.Step{SQL: dropTrigger(t.name)})
			}
			scripts[i] = append(scripts[i], client.Step{SQL: t.statement()})
		}
	}
	if err := s.writer.RunEach(ctx, scripts, func(i int, err error) error {
		switch name := found.tables[i].Name; {
		case client.IsBusy(err):
			s.obstacles[name.Table] = fmt.Sprintf("%s gets its triggers once the transactions that use it have ended", name)
		case fault.IsSetting(err) && len(found.triggers) == 0:
			return fault.Setting("give %s its triggers: %w, or %s", name, err, capture.RemedySetup)
		case mysql.ErrorNumber(err) != 0:
			s.obstacles[name.Table] = fmt.Sprintf("%s has no triggers: %v, or %s", name, err, capture.RemedySetup)
		default:
			return err
		}
		return nil
	}); err != nil {
		return err
	}
	// A trigger that stays only costs time: its rows are purged unread.
	err := s.writer.Exec(ctx, found.surplus()...)
	if s.retry.Tried(len(s.obstacles) == 0 && err == nil); mysql.ErrorNumber(err) != 0 {
		return nil
	}
	return err
}
