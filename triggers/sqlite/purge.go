package sqlite

import (
	"context"
	"fmt"
	"time"

	"tailrace/internal/dialect/sqlite"
	"tailrace/triggers"
)

// A purge is a write that the application may have to wait for, so it is small and rare.
const (
	purgeBatch    = 20_000
	purgeInterval = 5 * time.Second
)

func (s *session) Purge(ctx context.Context, encoded triggers.Mark, whole bool) (done bool, err error) {
	if !whole && time.Since(s.purgedAt) < purgeInterval {
		return false, nil
	}
	upTo, err := decodeMark(encoded)
	if err == nil {
		err = s.connect()
	}
	// In another history the same ids are unread rows.
	purge := fmt.Sprintf(`DELETE FROM %[1]s WHERE id < (SELECT min(?1, min(id) + %[2]d) FROM %[1]s)
		AND ?2 = (SELECT witness FROM %[1]s WHERE id = ?1)`, s.changes(), purgeBatch)
	for err == nil {
		started := time.Now()
		if err = s.conn.Each(purge, nil, upTo.ID, upTo.Witness); err == nil && s.conn.Changes() < purgeBatch {
			s.purgedAt = time.Now()
			return true, nil
		}
		if !whole {
			break
		}
		select {
		case <-time.After(time.Since(started)):
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
	// The next poll deals with a missing change table.
	if sqlite.IsBusy(err) || sqlite.IsUnreadable(err) {
		return false, nil
	}
	return false, sqlite.Classify(s.path, err)
}
