package mysql

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"

	mysqldriver "github.com/go-sql-driver/mysql"

	"tailrace/internal/silence"
)

// targetSettings make the server refuse what it would otherwise cut, and read string literals as standard SQL does.
const targetSettings = `SET sql_mode = 'STRICT_ALL_TABLES,NO_BACKSLASH_ESCAPES,ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO',
	autocommit = 1, sql_safe_updates = 0, sql_notes = 1, sql_select_limit = 18446744073709551615,
	net_write_timeout = 3600, max_heap_table_size = 268435456, /*!80003 information_schema_stats_expiry = 0, */ lock_wait_timeout = ` + lockWait

const lockWait = "30"

type targetLink interface {
	driver.Conn
	driver.ExecerContext
	driver.QueryerContext
	driver.SessionResetter
	driver.Validator
}

// targetConn is one connection and what is known about it.
type targetConn struct {
	link                                    targetLink
	socket                                  *silence.Conn
	mariaDB, localInfile, lacksMemoryEngine bool
	maxPacket                               int
	// scriptLimit is the size up to which statements go in one packet. It is 0 where users' SQL may run.
	scriptLimit int
	// exactCollation compares utf8mb4 byte by byte, spaces at the end too. MySQL before 8.0.17 has none.
	exactCollation string
	// manual says that autocommit is off.
	manual bool
	// stages has the connection's staging tables, and how many rows have gone through each.
	stages map[string]int
	buffer []byte
}

// dialTarget makes a connection that takes scripts if it is a mirror's.
func dialTarget(ctx context.Context, url func() (string, error), mirrors bool) (*targetConn, error) {
	config, err := Config(url)
	if err != nil {
		return nil, err
	}
	config.ClientFoundRows, config.MaxAllowedPacket, config.MultiStatements = true, 0, mirrors
	c := &targetConn{stages: map[string]int{}}
	config.DialFunc = func(ctx context.Context, network, address string) (_ net.Conn, err error) {
		if c.socket, err = silence.Dial(ctx, network, address); err != nil {
			return nil, err
		}
		return c.socket, nil
	}
	connector, err := mysqldriver.NewConnector(config)
	if err != nil {
		return nil, Classify(err)
	}
	link, err := connector.Connect(ctx)
	if err != nil {
		return nil, c.classify(err)
	}
	c.link = link.(targetLink)
	if err = c.setUp(ctx, mirrors); err == nil {
		err = Identify(ctx, c.socket, config, c.query)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *targetConn) setUp(ctx context.Context, mirrors bool) (err error) {
	settings := targetSettings
	if mirrors {
		settings, c.scriptLimit = settings+", foreign_key_checks = 0", scriptBytes
	}
	var rows [][]string
	if err := c.play(ctx, step{sql: settings}, keep(`SELECT version(), @@local_infile, @@max_allowed_packet,
		(SELECT min(collation_name) FROM information_schema.collations WHERE collation_name IN ('utf8mb4_nopad_bin', 'utf8mb4_0900_bin')),
		CONCAT('' /*!50708 , @@disabled_storage_engines */) RLIKE 'memory|heap', @@max_error_count < 8`, &rows)); err != nil {
		return err
	}
	facts := rows[0]
	c.mariaDB, c.localInfile, c.exactCollation, c.lacksMemoryEngine = strings.Contains(facts[0], "MariaDB"), facts[1] == "1", facts[3], facts[4] == "1"
	if c.maxPacket, err = strconv.Atoi(facts[2]); err != nil {
		return err
	}
	c.scriptLimit = min(c.scriptLimit, c.maxPacket/2)
	// Only a warning tells of a value that was cut. MySQL 8 lets few users change how many it keeps.
	if keepsFewWarnings := facts[5] == "1"; keepsFewWarnings {
		if _, err := c.exec(ctx, "SET max_error_count = 64"); err != nil {
			return fmt.Errorf("the server hides its warnings, so raise its max_error_count to 64, or: %w", err)
		}
	}
	return WearBadge(ctx, c.query)
}

func (c *targetConn) classify(err error) error {
	if c.socket != nil {
		err = c.socket.Explain(err)
	}
	return Classify(err)
}

func (c *targetConn) close() { _ = c.link.Close() }

func (c *targetConn) exec(ctx context.Context, sql string) (int64, error) {
	result, err := c.link.ExecContext(ctx, sql, nil)
	if errors.Is(err, mysqldriver.ErrPktTooLarge) {
		return 0, errRowTooLarge
	}
	if err != nil {
		return 0, c.classify(err)
	}
	return result.RowsAffected()
}

// scan lends each row's fields to visit.
func (c *targetConn) scan(ctx context.Context, sql string, visit func([]driver.Value) error) error {
	rows, err := c.link.QueryContext(ctx, sql, nil)
	if err != nil {
		return c.classify(err)
	}
	defer rows.Close()
	return c.eachRow(rows, visit)
}

func (c *targetConn) eachRow(rows driver.Rows, visit func([]driver.Value) error) error {
	fields := make([]driver.Value, len(rows.Columns()))
	for {
		if err := rows.Next(fields); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return c.classify(err)
		}
		if err := visit(fields); err != nil {
			return err
		}
	}
}

func (c *targetConn) query(ctx context.Context, sql string) (rows [][]string, err error) {
	err = c.scan(ctx, sql, collect(&rows))
	return rows, err
}

// collect appends each row as text, with NULL as "".
func collect(rows *[][]string) func([]driver.Value) error {
	return func(fields []driver.Value) error {
		row := make([]string, len(fields))
		for i, field := range fields {
			if text, isText := field.([]byte); isText {
				row[i] = string(text)
			} else if field != nil {
				row[i] = fmt.Sprint(field)
			}
		}
		*rows = append(*rows, row)
		return nil
	}
}
