// Package client reads a MySQL or MariaDB source: its catalog, and its tables as
// canonical rows. Rows are parsed in the socket's buffer, which database/sql does not allow.
package client

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"strings"

	library "github.com/go-mysql-org/go-mysql/client"
	wire "github.com/go-mysql-org/go-mysql/mysql"
	driver "github.com/go-sql-driver/mysql"

	"tailrace/internal/dialect/mysql"
	"tailrace/internal/fault"
	"tailrace/internal/silence"
)

// sessionSettings make values print in one way, and keep the server from giving
// up on a reader that waits for its target. Waits for locks are short.
const sessionSettings = "SET NAMES utf8mb4, sql_mode = '', time_zone = '+00:00', sql_quote_show_create = 1, autocommit = 1, " +
	"sql_select_limit = 18446744073709551615, sql_big_selects = 1, lock_wait_timeout = 1, net_write_timeout = 86400, wait_timeout = 86400"

// smallestMaxPacket is the least that max_allowed_packet can be set to.
const smallestMaxPacket = 1024

// Conn is one session. One goroutine uses it at a time. A call whose context ends closes it.
type Conn struct {
	Server  Server
	socket  net.Conn
	packets packetReader
	fields  [][]byte
	held    heldTables

	// truncations is MySQL 5.7's count of them before the snapshot.
	truncations string
}

// Dial opens a session at the address that url returns.
func Dial(ctx context.Context, url func() (string, error)) (*Conn, error) {
	config, err := mysql.Config(url)
	if err != nil {
		return nil, err
	}
	socket, watched, err := logIn(ctx, config)
	if err != nil && strings.Contains(err.Error(), "does not support TLS") {
		if err = driver.ErrNoTLS; config.AllowFallbackToPlaintext {
			config.TLS = nil
			socket, watched, err = logIn(ctx, config)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", config.Addr, mysql.Classify(err))
	}
	conn := &Conn{socket: socket, packets: packetReader{source: socket}, Server: Server{maxPacket: smallestMaxPacket}}
	if err = mysql.Identify(ctx, watched, config, conn.Query); err == nil {
		err = conn.prepare(ctx, config.Addr)
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("set up a session at %s: %w", config.Addr, err)
	}
	return conn, nil
}

// logIn returns the session's connection, and the one beneath its TLS.
func logIn(ctx context.Context, config *driver.Config) (net.Conn, *silence.Conn, error) {
	if config.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, config.Timeout)
		defer cancel()
	}
	socket, err := silence.Dial(ctx, config.Net, config.Addr)
	if err != nil {
		return nil, nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	dialed := func(context.Context, string, string) (net.Conn, error) {
		if config.AllowCleartextPasswords || config.Passwd == "" || config.Net == "unix" {
			return socket, nil
		}
		return passwordGuard{socket, config.Passwd + "\x00"}, nil
	}
	conn, err := library.ConnectWithDialer(ctx, config.Net, config.Addr, config.User, config.Passwd, config.DBName, dialed,
		func(c *library.Conn) error {
			c.UnsetCapability(wire.CLIENT_QUERY_ATTRIBUTES | wire.CLIENT_DEPRECATE_EOF)
			c.SetTLSConfig(config.TLS)
			c.SetAttributes(map[string]string{"program_name": "tailrace"})
			return errors.Join(c.SetCapability(wire.CLIENT_MULTI_STATEMENTS), c.SetCapability(wire.CLIENT_MULTI_RESULTS), c.SetCollation(config.Collation))
		})
	switch {
	case err == nil:
		return conn.Conn.Conn, socket, nil
	case strings.Contains(err.Error(), driver.ErrCleartextPassword.Error()):
		err = driver.ErrCleartextPassword
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		err = fmt.Errorf("the server %w", silence.ErrSilent)
	}
	_ = socket.Close() // The library closes it after most errors.
	return nil, nil, err
}

// passwordGuard stops the library from sending the password unencrypted, which it does to any server that asks.
type passwordGuard struct {
	net.Conn
	payload string
}

func (g passwordGuard) Write(packet []byte) (int, error) {
	if len(packet) > headerSize && string(packet[headerSize:]) == g.payload {
		return 0, driver.ErrCleartextPassword
	}
	return g.Conn.Write(packet)
}

func (c *Conn) prepare(ctx context.Context, address string) error {
	if err := c.readServer(ctx, address, sessionSettings, "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ"); err != nil {
		return err
	} else if err := mysql.WearBadge(ctx, c.Query); err != nil {
		return err
	}
	if !c.Server.AtLeast(5, 7) || c.Server.MariaDB && !c.Server.AtLeast(10, 6) {
		return fault.Setting("the server is version %s: use MySQL 5.7, MariaDB 10.6 or later", c.Server.Variables["version"])
	}
	if c.Server.MariaDB {
		return c.Exec(ctx, "SET max_statement_time = 0, idle_transaction_timeout = 0, idle_readonly_transaction_timeout = 0")
	}
	return c.Exec(ctx, "SET max_execution_time = 0")
}

// Close ends the session, and with it its transaction. Any goroutine may call it.
func (c *Conn) Close() { _ = c.socket.Close() }

func splitFields(fields [][]byte, row []byte) [][]byte {
	const null = 0xfb
	for len(row) > 0 {
		if row[0] == null {
			fields, row = append(fields, nil), row[1:]
			continue
		}
		length, rest, ok := CutLength(row)
		if !ok || length > uint64(len(rest)) {
			return nil
		}
		fields, row = append(fields, rest[:length]), rest[length:]
	}
	return fields
}

// CutLength reads the protocol's packed integer.
func CutLength(data []byte) (n uint64, rest []byte, ok bool) {
	if len(data) > 0 && data[0] < 0xfb {
		return uint64(data[0]), data[1:], true
	}
	if len(data) == 0 {
		return 0, nil, false
	}
	size := [...]int{0, 2, 3, 8, 0}[data[0]-0xfb]
	if size == 0 || size >= len(data) {
		return 0, nil, false
	}
	var padded [8]byte
	copy(padded[:], data[1:1+size])
	return binary.LittleEndian.Uint64(padded[:]), data[1+size:], true
}
