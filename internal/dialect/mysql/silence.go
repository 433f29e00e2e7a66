package mysql

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	driver "github.com/go-sql-driver/mysql"

	"tailrace/internal/dialect"
	"tailrace/internal/silence"
)

// unknownThread is the answer to KILL for a session that has just ended.
const unknownThread = 1094

// atWorkSQL counts the sessions that wait for something other than their client. A binlog's sender is never silent.
const atWorkSQL = `SELECT count(*) FROM information_schema.processlist WHERE id = %s AND command <> 'Sleep' AND command NOT LIKE 'Binlog Dump%%'
	AND coalesce(state, '') NOT IN ('Reading from net', 'Writing to net', 'Receiving from client', 'Sending to client')`

// Identify tells a session's watch how to ask after it, and ends the sessions that a broken network left behind.
// A server uses a session's number again after a restart, so each is known by a named lock that it holds.
func Identify(ctx context.Context, socket *silence.Conn, config *driver.Config, query func(context.Context, string) ([][]string, error)) error {
	session := silence.Session{Server: fmt.Sprint(Engine, config.Addr, config.User), ID: "tailrace-" + rand.Text()}
	rows, err := query(ctx, "SELECT connection_id(), get_lock('"+session.ID+"', 0)")
	if ErrorNumber(err) != 0 { // Some clusters have no named locks.
		session.ID = ""
		rows, err = query(ctx, "SELECT connection_id()")
	}
	if err != nil {
		return err
	}
	silence.EndOrphans(session.Server, func(locks []string) error {
		holders, err := query(ctx, "SELECT "+dialect.Join(locks, ", ", func(_ int, lock string) string { return "is_used_lock('" + lock + "')" }))
		if err != nil {
			return err
		}
		for holder := range strings.FieldsSeq(strings.Join(holders[0], " ")) {
			if _, err := query(ctx, "KILL "+holder); err != nil && ErrorNumber(err) != unknownThread {
				return err
			}
		}
		return nil
	})

	asking := config.Clone()
	asking.Addr, asking.DialFunc = socket.RemoteAddr().String(), nil // The host's name may stand for several servers.
	session.AtWork = func(ctx context.Context) bool {
		asker, err := OpenDB(asking)
		if err != nil {
			return false
		}
		defer asker.Close()
		var working bool
		err = asker.QueryRowContext(ctx, fmt.Sprintf(atWorkSQL, rows[0][0])).Scan(&working)
		return working || ErrorNumber(err) != 0
	}
	socket.Identify(session)
	return nil
}
