package postgres

import (
	"context"
	"fmt"

	"tailrace/internal/badge"
)

// wearBadge is a statement, or nothing. The badge is a shared advisory lock, which makes nobody wait.
func wearBadge(ctx context.Context) string {
	if number, worn := badge.Of(ctx); worn {
		return fmt.Sprintf("SELECT pg_try_advisory_lock_shared(%d);", number)
	}
	return ""
}

// Evict ends the other sessions of the database that wear the context's badge.
func Evict(ctx context.Context, url func() (string, error)) error {
	conn, err := Connect(ctx, url, nil)
	if err != nil {
		return err
	}
	defer Close(conn)
	number, _ := badge.Of(ctx)
	_, err = conn.Exec(ctx, `SELECT pg_terminate_backend(pid) FROM pg_locks
		WHERE locktype = 'advisory' AND objsubid = 1 AND classid::int8 = $1 AND objid::int8 = $2 AND pid <> pg_backend_pid()
			AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`, number>>32, uint32(number))
	return Classify(err)
}
