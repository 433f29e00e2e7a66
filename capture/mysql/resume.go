package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tailrace/capture"
	"tailrace/internal/dialect/mysql"
	"tailrace/internal/dialect/mysql/client"
)

// The reasons for a gap.
const (
	gapPurged     = "the binlog was purged before Tailrace had read it"
	gapUnreadable = "the server cannot read a part of its binlog"
	gapReplaced   = "the source was restored or replaced, and its binlog does not continue the one that Tailrace read"
)

// resume opens a dump that continues the log. If there is none, it starts at the
// binlog's end and commits a gap.
func (s *stream) resume(ctx context.Context) (d *dump, err error) {
	var gap string
	if stored := s.feed.Position(); len(stored) > 0 {
		if s.at, err = parsePosition(stored); err != nil {
			return nil, err
		}
		if d, gap, err = s.continuation(ctx); d != nil || err != nil {
			return d, err
		}
		if err := s.refuseStranger(ctx); err != nil {
			return nil, err
		}
	}
	if gap == gapReplaced {
		if err := s.refuseEmptySource(ctx); err != nil {
			return nil, err
		}
	}
	end, err := binlogEnd(ctx, s.control)
	if err != nil {
		return nil, err
	}
	logged, err := loggedGTIDs(ctx, s.control)
	if err != nil {
		return nil, err
	}
	if d, err = s.source.openDump(ctx, dumpRequest{server: s.control.Server.Instance, from: end, follow: true}); err != nil {
		return nil, err
	}
	s.beginEpoch(d, logged)
	if err := s.feed.Gap(s.position(), gap); err != nil {
		d.conn.Close()
		return nil, err
	}
	return d, nil
}

func (s *stream) beginEpoch(d *dump, read *gtids) {
	s.at = position{
		epoch: s.at.epoch + 1, Server: s.control.Server.Instance, File: d.start.File, offset: d.start.Offset, Created: d.created, GTIDs: read,
	}
}

// continuation returns a dump, or else the reason why there is none. On the same
// server the file and offset are exact and need no search. GTIDs lead to another
// server, and past purged files that held nothing new.
func (s *stream) continuation(ctx context.Context) (d *dump, gap string, err error) {
	here := s.control.Server.Instance
	if serverID(s.at.Server) != serverID(here) || s.at.Seeking {
		return s.continueByGTID(ctx, gapReplaced)
	}
	files, err := s.control.Query(ctx, "SHOW BINARY LOGS")
	if err != nil {
		return nil, "", fmt.Errorf("list the binlog's files: %w", err)
	}
	from := s.at.place()
	at := slices.IndexFunc(files, func(file []string) bool { return file[0] == from.File })
	if at < 0 && len(files) > 0 && (place{File: files[0][0]}).reached(from) {
		return s.continueByGTID(ctx, gapPurged)
	}
	if at < 0 {
		return nil, gapReplaced, nil
	}
	if end, err := parsePlace(from.File, files[at][1]); err != nil || !end.reached(from) {
		return nil, gapReplaced, err
	}
	if s.at.Server != here {
		if same, err := s.hasSamePast(ctx); !same {
			return nil, gapReplaced, err
		}
	}
	if d, err = s.source.openDump(ctx, dumpRequest{server: here, from: from, follow: true}); refused(err) {
		return nil, gapUnreadable, nil
	} else if err != nil {
		return nil, "", err
	}
	switch {
	case s.at.Created != d.created && (s.at.Created != 0 || s.at.Server != here):
		gap = gapReplaced
	case s.source.refusals > 1 && s.source.refusedAt == from:
		gap = gapUnreadable
	default:
		s.at.Server, s.at.rest = here, nil
		return d, "", nil
	}
	d.conn.Close()
	return nil, gap, nil
}

// hasSamePast asks a MariaDB server that has only its id in common with the last one whether an event begins
// at the position, after the same transactions. The binlogs of two servers can be made in the same second.
func (s *stream) hasSamePast(ctx context.Context) (bool, error) {
	rows, err := s.control.Query(ctx, fmt.Sprintf("SELECT past FROM (SELECT BINLOG_GTID_POS(%s, %d) AS past) AS asked WHERE past IS NOT NULL",
		mysql.Literal(s.at.File), s.at.offset))
	if len(rows) == 0 || s.at.GTIDs == nil {
		return len(rows) > 0, err
	}
	ours, err := s.at.GTIDs.all()
	if err != nil {
		return false, err
	}
	theirs, err := wire.ParseMariadbGTIDSet(rows[0][0])
	return err == nil && ours.Equal(theirs), err
}

func (s *stream) continueByGTID(ctx context.Context, otherwise string) (d *dump, gap string, err error) {
	// Two MariaDB servers with one id give the same GTIDs to different transactions. Untriggered is a place on the old server.
	if here := s.control.Server.Instance; s.at.Server != here && serverID(s.at.Server) == serverID(here) || s.at.Untriggered != nil {
		return nil, otherwise, nil
	}
	logged, err := loggedGTIDs(ctx, s.control)
	if err != nil {
		return nil, "", err
	}
	read, err := s.at.GTIDs.within(logged)
	if read == nil {
		return nil, otherwise, err
	}
	if d, err = s.source.openDump(ctx, dumpRequest{server: s.control.Server.Instance, except: read, follow: true}); refused(err) {
		return nil, otherwise, nil
	} else if err != nil {
		return nil, "", err
	}
	s.beginEpoch(d, s.at.GTIDs)
	s.at.Seeking = true
	return d, "", nil
}

func serverID(instance string) string {
	id, _, _ := strings.Cut(instance, "@")
	return id
}

// refuseStranger lets a gap lead only to a server that was followed before, or that has some of its history.
func (s *stream) refuseStranger(ctx context.Context) error {
	server := &s.control.Server
	if s.at.Server == server.Instance {
		return nil
	}
	history := "gtid_executed"
	if server.MariaDB {
		history = "gtid_binlog_state"
	}
	row, err := s.control.QueryRow(ctx, "SELECT @@global."+history)
	if err != nil {
		return fmt.Errorf("read %s: %w", history, err)
	}
	if s.at.GTIDs.sharesOrigin(row[0], serverID(server.Instance)) {
		return nil
	}
	return s.feed.Identify(server.Identity())
}

// refuseEmptySource keeps a blank server at the old address from emptying the targets.
func (s *stream) refuseEmptySource(ctx context.Context) error {
	if len(s.published) == 0 {
		return nil
	}
	names, err := s.control.Tables(ctx, s.source.options.Wants)
	if err != nil {
		return err
	}
	for _, name := range names {
		if s.schema[name] == nil {
			continue
		}
		if rows, err := s.control.Query(ctx, "SELECT 1 FROM "+client.Qualified(name)+" LIMIT 1"); err != nil || len(rows) > 0 {
			return err
		}
	}
	return capture.OtherDatabase("than this pipeline was following, and has no row in any of its tables")
}
