package mysql

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	mysqldriver "github.com/go-sql-driver/mysql"

	"tailrace/internal/badge"
)

// A named lock has one holder, so a badge is any one of this many.
const badgeLocks = 64

// eachBadgeLock joins a format, filled in with each lock's name.
func eachBadgeLock(number int64, format, separator string) string {
	parts := make([]string, badgeLocks)
	for i := range parts {
		parts[i] = fmt.Sprintf(format, fmt.Sprintf("concat('_tailrace_%x_%d_', crc32(coalesce(database(), '')))", number, i))
	}
	return strings.Join(parts, separator)
}

// WearBadge has a session wear the context's badge, if that has one.
func WearBadge(ctx context.Context, query func(context.Context, string) ([][]string, error)) error {
	number, worn := badge.Of(ctx)
	if !worn {
		return nil
	}
	_, err := query(ctx, "SELECT CASE "+eachBadgeLock(number, "WHEN GET_LOCK(%s, 0) THEN 1", " ")+" END")
	return err
}

// Evict ends the other sessions of the database that wear the context's badge.
func Evict(ctx context.Context, url func() (string, error)) error {
	conn, err := dialTarget(ctx, url)
	if err != nil {
		return err
	}
	defer conn.close()
	number, _ := badge.Of(ctx)
	rows, err := conn.query(ctx, "SELECT "+eachBadgeLock(number, "nullif(IS_USED_LOCK(%s), connection_id())", ", "))
	if err != nil {
		return err
	}
	for _, holder := range rows[0] {
		if _, err := strconv.ParseUint(holder, 10, 64); err != nil {
			continue
		}
		const unknownSession = 1094
		if _, err := conn.exec(ctx, "KILL "+holder); err != nil && !errors.Is(err, &mysqldriver.MySQLError{Number: unknownSession}) {
			return err
		}
	}
	return nil
}
