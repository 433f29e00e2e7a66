package mysql

import (
	"context"
	"fmt"

	"tailrace/internal/dialect/mysql"
	"tailrace/internal/dialect/mysql/schema"
)

const reasonTextual = "a statement was logged as text, so its rows are not known: keep binlog_format=ROW in every session"

// untriggeredSQL gives a row if the table is no view and has no triggers, and the user would see any that it had.
// While DDL has a table locked, neither its triggers nor its engine are shown.
const untriggeredSQL = `SELECT 1 FROM information_schema.TABLES WHERE TABLE_SCHEMA = %[1]s AND TABLE_NAME = %[2]s AND TABLE_TYPE = 'BASE TABLE'
	AND ENGINE IS NOT NULL AND NOT EXISTS (SELECT 1 FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = %[1]s AND EVENT_OBJECT_TABLE = %[2]s)
	AND EXISTS (SELECT 1 FROM (
		SELECT GRANTEE, PRIVILEGE_TYPE FROM information_schema.USER_PRIVILEGES WHERE %[3]t UNION ALL
		SELECT GRANTEE, PRIVILEGE_TYPE FROM information_schema.SCHEMA_PRIVILEGES WHERE BINARY REPLACE(TABLE_SCHEMA, '\\_', '_') = %[1]s) rights
		WHERE PRIVILEGE_TYPE = 'TRIGGER' AND BINARY REPLACE(GRANTEE, '''', '') = CURRENT_USER())`

// followTextual makes stale what a statement with no rows can reach: its one
// target and the tables that this cascades into, or else all tables.
func (s *stream) followTextual(ctx context.Context, target *schema.Name) error {
	if target == nil || s.at.Seeking {
		return s.loseTrack(reasonTextual)
	}

	globalRightsHold := s.control.Server.Variables["partial_revokes"] != "ON"
	rows, err := s.control.Query(ctx, fmt.Sprintf(untriggeredSQL, mysql.Literal(target.Database), mysql.Literal(target.Table), globalRightsHold))
	if err != nil {
		return fmt.Errorf("look for triggers on %s: %w", target, err)
	}
	if len(rows) == 0 {
		return s.staleAll(reasonTextual)
	}
	end, err := binlogEnd(ctx, s.control)
	if err != nil {
		return err
	}
	s.at.Untriggered, s.at.rest = &end, nil
	reached := s.schema.Descendants(*target)
	if table := s.schema[*target]; table != nil {
		reached = append(reached, table.ID)
	}
	return s.stale(reasonTextual, reached...)
}

// reconsiderTextual is for DDL. What came before the catalog was read may have removed a trigger or a view.
func (s *stream) reconsiderTextual() error {
	if s.at.Untriggered == nil {
		return nil
	}
	return s.staleAll(reasonTextual)
}
