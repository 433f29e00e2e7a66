package mysql

import (
	"context"
	"errors"
	"slices"
	"time"

	"tailrace/change"
	"tailrace/internal/dialect/mysql/client"
	"tailrace/internal/dialect/mysql/schema"
)

const (
	// For so long a snapshot tries to be shared by all sessions, and then by any.
	parallelPatience = 500 * time.Millisecond
	cutPatience      = time.Second
	longestPatience  = time.Minute
	// xaSettling is longer than an XA COMMIT takes from the binlog to the engine.
	xaSettling = 200 * time.Millisecond
)

// cutter starts the same snapshot in several sessions, and finds its place in the binlog.
type cutter struct {
	source *Source
	// sessions ends up holding those that share the snapshot. The others are closed.
	sessions []*client.Conn
	place    place
	// doubted are the tables for which the place is not exact, and doubtedNames those that were written directly.
	doubted      []change.TableID
	doubtedNames []schema.Name
}

func (c *cutter) cut(ctx context.Context) error {
	defer c.source.options.Wait("")
	server := &c.sessions[0].Server
	for attempt := 1; ; attempt++ {
		found, err := c.atOnce(ctx, cutPatience)
		reason := "a moment in which no XA transaction commits"
		switch {
		case found || err != nil || server.MariaDB:
		case server.Variables["binlog_order_commits"] == "OFF":
			reason = "a moment in which nothing commits: run SET GLOBAL binlog_order_commits = ON"
		default:
			reason = "a moment with no DDL, XA or very large transaction"
			found, err = c.locate(ctx, min(time.Duration(attempt)*cutPatience, longestPatience))
		}
		if found || err != nil {
			return err
		}
		c.source.options.Wait("the snapshot waits for " + reason)
	}
}

func (c *cutter) keep(sessions int) {
	closeAll(c.sessions[sessions:])
	c.sessions = c.sessions[:sessions]
}

// atOnce tries for a snapshot whose place the server itself can tell.
func (c *cutter) atOnce(ctx context.Context, patience time.Duration) (found bool, err error) {
	for start := time.Now(); time.Since(start) < patience; time.Sleep(time.Millisecond) {
		sessions := c.sessions
		if time.Since(start) > parallelPatience {
			sessions = sessions[:1]
		}
		begin := beginInLull
		if sessions[0].Server.MariaDB {
			begin = beginAtReportedPlace
		}
		if found, err = c.avoidingXA(ctx, func() (bool, error) { return begin(ctx, sessions, &c.place) }); found {
			c.keep(len(sessions))
		}
		if found || err != nil {
			break
		}
	}
	return found, err
}

func beginAll(ctx context.Context, sessions []*client.Conn) error {
	for _, conn := range sessions {
		if err := conn.BeginSnapshot(ctx); err != nil {
			return err
		}
	}
	return nil
}

// beginAtReportedPlace asks MariaDB where each snapshot is. It passes the answer
// through a variable that all sessions share, so each is asked twice.
func beginAtReportedPlace(ctx context.Context, sessions []*client.Conn, cut *place) (bool, error) {
	if err := beginAll(ctx, sessions); err != nil {
		return false, err
	}
	for i, conn := range slices.Concat(sessions, sessions) {
		rows, err := conn.Query(ctx, "SHOW STATUS LIKE 'binlog_snapshot_%'")
		if err != nil {
			return false, err
		}
		if len(rows) != 2 {
			return false, errors.New("the server does not report its snapshot's place in the binlog")
		}
		reported, err := parsePlace(rows[0][1], rows[1][1])
		if err != nil || i > 0 && reported != *cut {
			return false, err
		}
		*cut = reported
	}
	return true, nil
}

// beginInLull succeeds if all that was logged had committed before the snapshots, and nothing was logged until after them.
func beginInLull(ctx context.Context, sessions []*client.Conn, cut *place) (found bool, err error) {
	conn := sessions[0]
	if *cut, err = binlogEnd(ctx, conn); err != nil {
		return false, err
	}
	// A transaction owns its GTID, or counts as anonymous, from before it is logged until it shows.
	if owned, err := conn.QueryRow(ctx, "SELECT @@global.gtid_owned"); err != nil || owned[0] != "" {
		return false, err
	}
	if conn.Server.Variables["gtid_mode"] != "ON" {
		if anonymous, err := conn.Counter(ctx, "Ongoing_anonymous_transaction_count"); err != nil || anonymous != "0" {
			return false, err
		}
	}
	if err := beginAll(ctx, sessions); err != nil {
		return false, err
	}
	after, err := binlogEnd(ctx, conn)
	return after == *cut, err
}

// avoidingXA fails an attempt that an XA COMMIT may have overlapped. In MariaDB and
// MySQL 5.7 it gets past table locks, and is logged some time before it shows.
func (c *cutter) avoidingXA(ctx context.Context, attempt func() (bool, error)) (bool, error) {
	conn := c.sessions[0]
	if !conn.Server.MariaDB && conn.Server.AtLeast(8, 0) {
		return attempt()
	}
	before, err := xaActivity(ctx, conn)
	if err != nil {
		return false, err
	}
	if prepared := before[1:]; len(prepared) > 0 {
		time.Sleep(xaSettling)
	}
	if found, err := attempt(); !found || err != nil {
		return false, err
	}
	after, err := xaActivity(ctx, conn)
	return err == nil && slices.EqualFunc(before, after, slices.Equal), err
}

// xaActivity returns the count of XA COMMITs, and then the prepared transactions.
func xaActivity(ctx context.Context, conn *client.Conn) ([][]string, error) {
	commits, err := conn.Counter(ctx, "Com_xa_commit")
	if err != nil {
		return nil, err
	}
	prepared, err := conn.Query(ctx, "XA RECOVER")
	return append([][]string{{commits}}, prepared...), err
}
