package postgres

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"tailrace/internal/dialect"
	"tailrace/internal/silence"
)

// LockLease is the idle_in_transaction_session_timeout of a transaction whose locks hold up the
// application, so that the server frees them if the network fails.
const LockLease = "15s"

// sessionID has the start of the process as well as its id, which is used again.
const sessionID = "concat(pid, ' ', extract(epoch FROM backend_start))"

const ownSessionSQL = "SELECT " + sessionID + " FROM pg_catalog.pg_stat_get_activity(pg_catalog.pg_backend_pid())"

// Watched finds the watch beneath a session's socket.
func Watched(socket net.Conn) *silence.Conn {
	if secure, is := socket.(*tls.Conn); is {
		socket = secure.NetConn()
	}
	return socket.(*silence.Conn)
}

// identify tells a session's watch how to ask after it, and ends the sessions that a broken network left behind.
func identify(ctx context.Context, conn *pgx.Conn, id string) {
	socket, config := Watched(conn.PgConn().Conn()), conn.Config()
	server := fmt.Sprint(Engine, config.Host, config.Port, config.User)
	endOrphans(ctx, conn, server)

	delete(config.RuntimeParams, "replication")
	config.DialFunc = func(ctx context.Context, _, _ string) (net.Conn, error) {
		// The host's name may stand for several servers.
		return silence.DialContext(ctx, socket.RemoteAddr().Network(), socket.RemoteAddr().String())
	}
	socket.Identify(silence.Session{Server: server, ID: id, AtWork: func(ctx context.Context) bool {
		asker, err := pgx.ConnectConfig(ctx, config)
		if err != nil {
			return Code(err) != ""
		}
		defer Close(asker)
		endOrphans(ctx, asker, server)
		// A slot that is being made waits for WAL in the way that a stream does.
		working, err := firstValue(ctx, asker, "SELECT 1 FROM pg_catalog.pg_stat_activity WHERE "+sessionID+" = "+Literal(id)+
			" AND (coalesce(wait_event_type, '') NOT IN ('Client', 'Activity') OR state = 'active' AND query LIKE 'CREATE_REPLICATION_SLOT%')")
		return working != "" || Code(err) != "" || id == "" && err == nil
	}})
}

func endOrphans(ctx context.Context, conn *pgx.Conn, server string) {
	silence.EndOrphans(server, func(ids []string) error {
		list := dialect.Join(ids, ", ", func(_ int, id string) string { return Literal(id) })
		_, err := firstValue(ctx, conn, "SELECT pg_catalog.pg_terminate_backend(pid) FROM pg_catalog.pg_stat_activity WHERE "+sessionID+" IN ("+list+")")
		return err
	})
}

// firstValue uses the simple protocol, which a replication connection has too. With no row it returns "".
func firstValue(ctx context.Context, conn *pgx.Conn, sql string) (string, error) {
	results, err := conn.PgConn().Exec(ctx, sql).ReadAll()
	return firstOf(results), err
}

func firstOf(results []*pgconn.Result) string {
	if len(results) == 0 || len(results[0].Rows) == 0 {
		return ""
	}
	return string(results[0].Rows[0][0])
}
