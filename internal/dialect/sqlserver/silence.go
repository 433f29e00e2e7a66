package sqlserver

import (
	"bufio"
	"context"
	"crypto/rand"
	"database/sql"
	"net"
	"strings"

	mssql "github.com/microsoft/go-mssqldb"
	"github.com/microsoft/go-mssqldb/msdsn"

	"tailrace/internal/silence"
)

// atWorkQuery gives the benefit of the doubt where the user cannot see other sessions.
const atWorkQuery = `SELECT CASE WHEN COALESCE(HAS_PERMS_BY_NAME(NULL, NULL, 'VIEW SERVER STATE'), 0) = 0 OR EXISTS (
 SELECT 1 FROM sys.dm_exec_sessions AS s JOIN sys.dm_exec_requests AS r ON r.session_id = s.session_id
 WHERE s.host_name = @p1 AND COALESCE(r.wait_type, N'') <> N'ASYNC_NETWORK_IO') THEN 1 ELSE 0 END`

// watch dials one session, and has it given up if the server falls silent.
type watch struct {
	asking msdsn.Config
	// workstation is the session's host name, which no other has.
	workstation string
}

func watchedConnector(config msdsn.Config) *mssql.Connector {
	host, _, _ := strings.Cut(config.Workstation, ".")
	w := watch{config, host + "-" + rand.Text()}
	config.Workstation = w.workstation
	connector := mssql.NewConnectorConfig(config)
	connector.Dialer = w
	return connector
}

func (w watch) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	if network != "tcp" { // The browser service, which names an instance's port.
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	socket, err := silence.Dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	socket.Identify(silence.Session{Server: Engine + address, AtWork: w.atWork})
	return buffered{socket, bufio.NewReaderSize(socket, readAhead)}, nil
}

const readAhead = 64 << 10

// buffered spares the two system calls that the driver makes for each packet.
type buffered struct {
	net.Conn
	reader *bufio.Reader
}

func (b buffered) Read(into []byte) (int, error) { return b.reader.Read(into) }

func (w watch) atWork(ctx context.Context) (working bool) {
	connector := mssql.NewConnectorConfig(w.asking)
	connector.Dialer = brief{ctx}
	asker := sql.OpenDB(connector)
	defer asker.Close()
	err := asker.QueryRowContext(ctx, atWorkQuery, w.workstation).Scan(&working)
	return working || ErrorNumber(err) != 0
}

// brief closes its connections when a context ends, which the driver's login does not mind.
type brief struct{ until context.Context }

func (b brief) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, network, address)
	if err == nil {
		context.AfterFunc(b.until, func() { _ = socket.Close() })
	}
	return socket, err
}
