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

	"tailrace/internal/fault"
	"tailrace/internal/silence"
)

// targetSettings make the server refuse what it would otherwise cut, and read string literals as standard SQL does.
const targetSettings = `SET sql_mode = 'STRICT_ALL_TABLES,NO_BACKSLASH_ESCAPES,ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO',
	autocommit = 1, sql_safe_updates = 0, sql_notes = 1, sql_select_limit = 18446744073709551615,
	lock_wait_timeout = 30, net_write_timeout = 3600, max_heap_table_size = 268435456`

// harmlessWarnings say nothing about the values: they concern binlog formats and deprecated syntax.
var harmlessWarnings = map[string]bool{"1287": true, "1592": true, "1681": true, "3719": true, "3778": true}

type targetLink interface {
	driver.Conn
	driver.ExecerContext
	driver.QueryerContext
	driver.SessionResetter
	driver.Validator
}

// targetConn is one connection and what is known about it.
type targetConn struct {
	link                 targetLink
	socket               *silence.Conn
	mariaDB, localInfile bool
	maxPacket            int
	// exactCollation compares utf8mb4 byte by byte, spaces at the end too. MySQL before 8.0.17 has none.
	exactCollation string
	// manual says that autocommit is off.
	manual bool
	// stages has the connection's staging tables, and how many rows have gone through each.
	stages map[string]int
	buffer []byte
}

func dialTarget(ctx context.Context, url func() (string, error)) (*targetConn, error) {
	config, err := Config(url)
	if err != nil {
		return nil, err
	}
	config.ClientFoundRows, config.MaxAllowedPacket = true, 0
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
	if err = c.setUp(ctx); err == nil {
		err = Identify(ctx, c.socket, config, c.query)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *targetConn) setUp(ctx context.Context) error {
	if _, err := c.exec(ctx, targetSettings); err != nil {
		return err
	} else if err := WearBadge(ctx, c.query); err != nil {
		return err
	}
	rows, err := c.query(ctx, `SELECT version(), @@local_infile, @@max_allowed_packet,
		(SELECT min(collation_name) FROM information_schema.collations WHERE collation_name IN ('utf8mb4_nopad_bin', 'utf8mb4_0900_bin'))`)
	if err != nil {
		return err
	}
	facts := rows[0]
	c.mariaDB, c.localInfile, c.exactCollation = strings.Contains(facts[0], "MariaDB"), facts[1] == "1", facts[3]
	c.maxPacket, err = strconv.Atoi(facts[2])
	return err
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
		return 0, fault.Table("a row is too large for the target server: raise its max_allowed_packet")
	}
	if err != nil {
		return 0, c.classify(err)
	}
	return result.RowsAffected()
}

// write runs a statement that stores values. Even in strict mode some losses
// are only notes, and under LOAD DATA LOCAL all are only warnings.
func (c *targetConn) write(ctx context.Context, sql string) (int64, error) {
	matched, err := c.exec(ctx, sql)
	if err != nil {
		return 0, err
	}
	warnings, err := c.query(ctx, "SHOW WARNINGS")
	for _, warning := range warnings {
		if !harmlessWarnings[warning[1]] {
			number, _ := strconv.ParseUint(warning[1], 10, 16)
			return 0, Classify(&mysqldriver.MySQLError{Number: uint16(number), SQLState: [5]byte([]byte("22000")), Message: warning[2]})
		}
	}
	return matched, err
}

// scan lends each row's fields to visit.
func (c *targetConn) scan(ctx context.Context, sql string, visit func([]driver.Value) error) error {
	rows, err := c.link.QueryContext(ctx, sql, nil)
	if err != nil {
		return c.classify(err)
	}
	defer rows.Close()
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
	err = c.scan(ctx, sql, func(fields []driver.Value) error {
		row := make([]string, len(fields))
		for i, field := range fields {
			if text, isText := field.([]byte); isText {
				row[i] = string(text)
			} else if field != nil {
				row[i] = fmt.Sprint(field)
			}
		}
		rows = append(rows, row)
		return nil
	})
	return rows, err
}
