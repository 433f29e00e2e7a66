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
	found, err := s.Query(ctx, fmt.Sprintf(`SELECT TRIGGER_NAME FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = DATABASE()
		AND EVENT_OBJECT_TABLE = %s AND ACTION_TIMING = 'BEFORE' AND EVENT_MANIPULATION <> 'DELETE' AND LEFT(TRIGGER_NAME, %d) <> '%s'`,
		Literal(name.Table), len(change.OwnPrefix), change.OwnPrefix))
	if len(found) == 0 {
		return err
	}
	return fault.Table("the trigger %s at the target could change the rows of %s as they are written: drop it", Quote(found[0][0]), name)
}
