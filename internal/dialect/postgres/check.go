package postgres

import (
	"context"
	"crypto/tls"
	"fmt"

	"github.com/jackc/pgx/v5"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/preflight"
)

// HostOf knows a managed service by the roles and functions that it adds.
func HostOf(ctx context.Context, conn *pgx.Conn) (preflight.Host, error) {
	var amazon, aurora, google bool
	err := conn.QueryRow(ctx, `SELECT to_regrole('rds_superuser') IS NOT NULL,
		EXISTS (SELECT FROM pg_proc WHERE proname = 'aurora_version'), to_regrole('cloudsqlsuperuser') IS NOT NULL`).Scan(&amazon, &aurora, &google)
	switch {
	case err != nil:
		return preflight.OwnServer, fmt.Errorf("read the server's roles: %w", Classify(err))
	case amazon && aurora:
		return preflight.Aurora, nil
	case amazon:
		return preflight.RDS, nil
	case google:
		return preflight.CloudSQL, nil
	default:
		return preflight.OwnServer, nil
	}
}

// Inspect reports on the server and the connection.
func Inspect(ctx context.Context, conn *pgx.Conn, findings *preflight.Findings) (preflight.Host, error) {
	host, err := HostOf(ctx, conn)
	findings.Server(fmt.Sprint("PostgreSQL ", MajorVersion(conn)), host)
	socket, protection := conn.PgConn().Conn(), preflight.Plain
	if secured, encrypted := socket.(*tls.Conn); encrypted {
		switch config := conn.Config().TLSConfig; {
		case len(secured.ConnectionState().VerifiedChains) > 0:
			protection = preflight.Verified
		case config != nil && config.VerifyPeerCertificate != nil:
			protection = preflight.Signed
		default:
			protection = preflight.Encrypted
		}
	}
	findings.Connection(socket.RemoteAddr().String(), protection, "add sslmode=verify-full to the URL, and sslrootcert=FILE if the system does not know the authority")
	return host, err
}

const targetServerSQL = `
SELECT current_user, current_database(), current_setting('transaction_read_only')::bool, current_setting('fsync')::bool,
	current_setting('session_replication_role') = 'replica', has_database_privilege(current_database(), 'TEMPORARY')`

// targetRightsSQL gives the statements that grant what is missing. Loads create a table beside each
// of the source's, and only its owner can alter one. Tailrace's own tables are made once and never altered.
const targetRightsSQL = `
SELECT DISTINCT grant_sql || quote_ident(current_user)
FROM unnest($1::text[], $2::text[]) AS wanted (schema, name)
	LEFT JOIN pg_namespace n ON n.nspname = wanted.schema
	LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = wanted.name,
	LATERAL (VALUES
		(n.oid IS NULL AND NOT has_database_privilege(current_database(), 'CREATE'), format('CREATE SCHEMA %I AUTHORIZATION ', schema)),
		(NOT has_schema_privilege(n.oid, 'USAGE'), format('GRANT USAGE ON SCHEMA %I TO ', schema)),
		((c.oid IS NULL OR schema <> $3) AND NOT has_schema_privilege(n.oid, 'CREATE'), format('GRANT CREATE ON SCHEMA %I TO ', schema)),
		(schema <> $3 AND NOT pg_has_role(c.relowner, 'USAGE'), format('ALTER TABLE %I.%I OWNER TO ', schema, name)),
		(schema = $3 AND NOT (SELECT bool_and(has_table_privilege(c.oid, p)) FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) p),
			format('GRANT SELECT, INSERT, UPDATE, DELETE ON %I.%I TO ', schema, name))
	) AS needs (missing, grant_sql)
WHERE missing ORDER BY 1`

// Check implements [dialect.Checker].
func (s *targetSession) Check(ctx context.Context, tables []dialect.Name) (findings preflight.Findings, err error) {
	if _, err := Inspect(ctx, s.conn, &findings); err != nil {
		return findings, err
	}
	var user, database string
	var readOnly, syncs, asReplica, mayStage bool
	if err := s.conn.QueryRow(ctx, targetServerSQL).Scan(&user, &database, &readOnly, &syncs, &asReplica, &mayStage); err != nil {
		return findings, fmt.Errorf("read the target's settings: %w", Classify(err))
	}
	findings.Require(!readOnly, "the target is read-only: give the primary's address, and turn default_transaction_read_only off")
	findings.Require(mayStage, "the user may not create temporary tables: run GRANT TEMPORARY ON DATABASE %s TO %s", Quote(database), Quote(user))
	if !syncs {
		findings.Warn("fsync is off, so a power cut can lose or damage what the target has committed: turn it on")
	}
	if !asReplica {
		findings.Note("triggers and foreign keys at the target act on Tailrace's writes, since the user may not set session_replication_role")
	}
	var schemas, names []string
	for _, table := range tables {
		schemas, names = append(schemas, table.Schema), append(names, table.Table)
	}
	rows, _ := s.conn.Query(ctx, targetRightsSQL, schemas, names, change.OwnPrefix)
	grants, err := pgx.CollectRows(rows, pgx.RowTo[string])
	for _, grant := range grants {
		findings.Require(false, "the user lacks a right: run %s", grant)
	}
	return findings, Classify(err)
}
