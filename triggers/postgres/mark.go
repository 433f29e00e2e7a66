package postgres

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"

	"github.com/jackc/pgx/v5"

	"tailrace/internal/dialect/postgres"
	"tailrace/triggers"
)

// mark holds the snapshot whose changes are in the log, and names a bookmark: a change
// row written after that snapshot, which only the purge of a later mark removes. If
// it is gone, the database and the log have not had the same history.
type mark struct {
	Snapshot string `json:"snapshot"`
	XID      string `json:"xid"`
	Token    string `json:"token"`
}

// unseenBy is the condition for the change rows that the snapshot in $1 does not see.
const unseenBy = `(xid >= pg_snapshot_xmax($1::text::pg_snapshot) OR xid = ANY (ARRAY(SELECT pg_snapshot_xip($1::text::pg_snapshot))))`

func (s *session) bookmark(ctx context.Context, v *view, afresh bool) (triggers.Mark, error) {
	if afresh {
		// Rows that came from a dump may bear ids that this server has not reached.
		s.purged = beforeAll
		if err := run(ctx, s.writer, "DELETE FROM "+s.changes()+" WHERE xid >= pg_snapshot_xmax(pg_current_snapshot())"); err != nil {
			return nil, fmt.Errorf("clear the change table: %w", err)
		}
	}
	to := mark{Snapshot: v.snapshot, Token: rand.Text()}
	query := "INSERT INTO " + s.changes() + " (relation, new_row) VALUES (0, $1) RETURNING xid::text"
	if err := s.writer.QueryRow(ctx, query, to.Token).Scan(&to.XID); err != nil {
		return nil, fmt.Errorf("write a bookmark: %w", postgres.Classify(err))
	}
	return json.Marshal(to)
}

func (s *session) Purge(ctx context.Context, encoded triggers.Mark, whole bool) (done bool, err error) {
	upTo, err := triggers.DecodeMark[mark](encoded)
	if err != nil {
		return false, err
	}
	// Older bookmarks go with the first batch, so that no older log takes the rest for complete.
	seen := unseenBy + ` AND xid < pg_snapshot_xmax($2::text::pg_snapshot) AND xid <> ALL (ARRAY(SELECT pg_snapshot_xip($2::text::pg_snapshot)))`
	purge := fmt.Sprintf(`DELETE FROM %[1]s WHERE ctid = ANY (ARRAY(SELECT ctid FROM %[1]s WHERE %[2]s LIMIT %[3]d))`, s.changes(), seen, purgeBatch)
	for !done && err == nil {
		err = pgx.BeginFunc(ctx, s.writer, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, "SET LOCAL synchronous_commit = off; SET LOCAL enable_seqscan = off"); err != nil {
				return err
			}
			tag, err := tx.Exec(ctx, purge, s.purged, upTo.Snapshot)
			if done = tag.RowsAffected() < purgeBatch; !done && err == nil {
				_, err = tx.Exec(ctx, "DELETE FROM "+s.changes()+" WHERE relation = 0 AND "+seen, s.purged, upTo.Snapshot)
			}
			return err
		})
		if !whole {
			break
		}
	}
	switch {
	case postgres.IsBusy(err) || postgres.Code(err) == postgres.UndefinedTable:
		// The next poll deals with a missing change table.
		return false, nil
	case err != nil:
		return false, postgres.Classify(err)
	case done:
		s.purged = upTo.Snapshot
	}
	return done, nil
}
