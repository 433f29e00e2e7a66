package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"tailrace/internal/dialect"
	"tailrace/internal/fault"
)

// useLZ4 has large values compressed several times as fast as by default, where the server can.
const useLZ4 = "SELECT set_config(name, 'lz4', false) FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)"

// actAsReplica keeps triggers and foreign keys from acting on rows that they have
// acted on at the source. For a user who may not, Interference is the safeguard.
func actAsReplica(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, "SET session_replication_role = replica; "+useLZ4)
	if Code(err) == NoPrivilege {
		_, err = conn.Exec(ctx, useLZ4)
	}
	return Classify(err)
}

// interferenceSQL finds the foreign keys that change rows when the table's are
// deleted, and the row triggers that run before a write and so can alter or skip it.
const interferenceSQL = `
WITH subject AS (SELECT %s::oid AS oid WHERE current_setting('session_replication_role') <> 'replica')
SELECT format('the foreign key %%I of %%s', conname, conrelid::regclass) FROM pg_constraint, subject
WHERE confrelid = subject.oid AND confdeltype IN ('c', 'n', 'd')
UNION ALL
SELECT format('the trigger %%I', tgname) FROM pg_trigger, subject WHERE tgrelid = subject.oid AND tgenabled = 'O' AND tgtype & 3 = 3`

// Interference implements [dialect.Inspector].
func (s *targetSession) Interference(ctx context.Context, name dialect.Name) error {
	found, err := s.Query(ctx, fmt.Sprintf(interferenceSQL, s.relation(name)))
	if len(found) == 0 {
		return err
	}
	return fault.Table("%s at the target would change rows while those of %s are replaced: drop it, "+
		"or let the target's user set session_replication_role", found[0][0], name)
}
