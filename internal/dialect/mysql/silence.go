package mysql

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"

	driver "github.com/go-sql-driver/mysql"

	"tailrace/internal/dialect"
	"tailrace/internal/silence"
)

// atWorkSQL counts the sessions that wait for something other than their client. A binlog's sender is never silent.
const atWorkSQL = `SELECT count(*) FROM information_schema.processlist WHERE id = %s AND command <> 'Sleep' AND command NOT LIKE 'Binlog Dump%%'
	AND coalesce(state, '') NOT IN ('Reading from net', 'Writing to net', 'Receiving from client', 'Sending to client')`

// Identify tells a session's watch how to ask after it, and ends the sessions that a broken network left behind.
// A server uses a session's number again after a restart, so each is known by a named lock that it holds.
func Identify(ctx context.Context, socket *silence.Conn, config *driver.Config, query Query) error {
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
		return killHolders(ctx, query, dialect.Join(locks, ", ", func(_ int, lock string) string { return "is_used_lock('" + lock + "')" }))
	})

	asking := config.Clone()
	asking.Addr, asking.DialFunc = socket.RemoteAddr().String(), nil // The host's name may stand for several servers.
	session.AtWork = func(ctx context.Context) bool {
		connector, err := driver.NewConnector(asking)
		if err != nil {
			return false
		}
		asker := sql.OpenDB(connector)
		defer asker.Close()
		var working bool
		err = asker.QueryRowContext(ctx, fmt.Sprintf(atWorkSQL, rows[0][0])).Scan(&working)
		return working || ErrorNumber(err) != 0
	}
	socket.Identify(session)
	return nil
}
