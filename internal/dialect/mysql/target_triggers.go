package mysql

import (
	"context"
	"fmt"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
)

// Interference implements [dialect.Inspector]. A mirror's sessions have foreign keys off, but triggers cannot be.
func (s *targetSession) Interference(ctx context.Context, name dialect.Name) error {
	// Rows that a rollback leaves would be written again.
	engines, err := s.Query(ctx, `SELECT ENGINE FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = `+Literal(name.Table)+
		` AND ENGINE NOT IN (SELECT ENGINE FROM information_schema.ENGINES WHERE TRANSACTIONS = 'YES')`)
	if err != nil {
		return err
	} else if len(engines) > 0 {
		return fault.Table("the table %s at the target is kept by %s, which has no transactions: run ALTER TABLE %s ENGINE = InnoDB", name, engines[0][0], name.SQL(s))
	}
	found, err := s.Query(ctx, fmt.Sprintf(`SELECT TRIGGER_NAME FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = DATABASE()
		AND EVENT_OBJECT_TABLE = %s AND ACTION_TIMING = 'BEFORE' AND EVENT_MANIPULATION <> 'DELETE' AND LEFT(TRIGGER_NAME, %d) <> '%s'`,
		Literal(name.Table), len(change.OwnPrefix), change.OwnPrefix))
	if len(found) == 0 {
		return err
	}
	return fault.Table("the trigger %s at the target could change the rows of %s as they are written: drop it", Quote(found[0][0]), name)
}
