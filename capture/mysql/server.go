package mysql

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"tailrace/internal/dialect/mysql/client"
)

// binlogStatus holds the file, the offset and the two filters.
func binlogStatus(ctx context.Context, conn *client.Conn) ([]string, error) {
	sql := "SHOW MASTER STATUS"
	if !conn.Server.MariaDB && conn.Server.AtLeast(8, 2) {
		sql = "SHOW BINARY LOG STATUS"
	}
	status, err := conn.QueryRow(ctx, sql)
	if err != nil {
		return nil, fmt.Errorf("find the end of the binlog: %w", err)
	}
	return status, nil
}

func binlogEnd(ctx context.Context, conn *client.Conn) (place, error) {
	status, err := binlogStatus(ctx, conn)
	if err != nil {
		return place{}, err
	}
	return parsePlace(status[0], status[1])
}

func parsePlace(file, offset string) (place, error) {
	n, err := strconv.ParseUint(offset, 10, 64)
	return place{file, n}, err
}

var owningThread = regexp.MustCompile(`#\d+`)

// loggedGTIDs holds at least those that the binlog had before the call. It is nil if the server gives none.
func loggedGTIDs(ctx context.Context, conn *client.Conn) (*gtids, error) {
	// MySQL logs a transaction while it owns its GTID, and counts it as executed later.
	variables := []string{"gtid_owned", "gtid_executed"}
	if conn.Server.MariaDB {
		variables = []string{"gtid_binlog_pos"}
	} else if conn.Server.Variables["gtid_mode"] != "ON" {
		return nil, nil
	}
	var sets []string
	for _, variable := range variables {
		row, err := conn.QueryRow(ctx, "SELECT @@global."+variable)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", variable, err)
		}
		sets = append(sets, owningThread.ReplaceAllString(strings.ReplaceAll(row[0], "\n", ""), ""))
	}
	return &gtids{MariaDB: conn.Server.MariaDB, Set: strings.Join(sets, ",")}, nil
}
