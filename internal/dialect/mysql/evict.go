package mysql

import (
	"context"
	"fmt"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"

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
func WearBadge(ctx context.Context, query Query) error {
	number, worn := badge.Of(ctx)
	if !worn {
		return nil
	}
	_, err := query(ctx, "SELECT CASE "+eachBadgeLock(number, "WHEN GET_LOCK(%s, 0) THEN 1", " ")+" END")
	return err
}

// Evict ends the other sessions of the database that wear the context's badge.
func Evict(ctx context.Context, url func() (string, error)) error {
	conn, err := dialTarget(ctx, url, false)
	if err != nil {
		return err
	}
	defer conn.close()
	number, _ := badge.Of(ctx)
	return killHolders(ctx, conn.query, eachBadgeLock(number, "nullif(IS_USED_LOCK(%s), connection_id())", ", "))
}

// killHolders ends the sessions whose ids a select list gives. Any may have ended meanwhile.
func killHolders(ctx context.Context, query Query, holders string) error {
	rows, err := query(ctx, "SELECT "+holders)
	if err != nil {
		return err
	}
	for _, id := range rows[0] {
		if id == "" {
			continue
		}
		if _, err := query(ctx, "KILL "+id); err != nil && ErrorNumber(err) != wire.ER_NO_SUCH_THREAD {
			return err
		}
	}
	return nil
}
