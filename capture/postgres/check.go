package postgres

import (
	"context"
	"fmt"
	"maps"

	"github.com/jackc/pgx/v5"

	"tailrace/capture"
	pg "tailrace/internal/dialect/postgres"
	"tailrace/internal/fault"
)

const oldestVersion = 14

// Hosted services grant replication through a role instead of the attribute.
const serverSQL = `
SELECT current_database(), current_setting('wal_level'), pg_is_in_recovery(),
	(SELECT rolsuper OR rolreplication FROM pg_roles WHERE rolname = session_user)
		OR EXISTS (SELECT FROM pg_roles WHERE rolname = 'rds_replication' AND pg_has_role(oid, 'USAGE')),
	EXISTS (SELECT FROM pg_publication WHERE pubname = $1) OR has_database_privilege(current_database(), 'CREATE'),
	current_setting('max_replication_slots')::int, (SELECT count(*) FROM pg_replication_slots WHERE NOT starts_with(slot_name, $1)),
	current_setting('max_wal_senders')::int,
	(SELECT count(*) FROM pg_stat_replication WHERE pid NOT IN (SELECT coalesce(active_pid, 0) FROM pg_replication_slots WHERE starts_with(slot_name, $1)))`

// serverProblems lists the settings and rights without which nothing can be captured.
func (src *Source) serverProblems(ctx context.Context, conn *pgx.Conn) (problems []error, err error) {
	// One slot and sender stream, and one of each takes a snapshot.
	const needed = 2
	if version := pg.MajorVersion(conn); version < oldestVersion {
		return []error{fault.Setting("PostgreSQL %d is too old: upgrade to %d or later", version, oldestVersion)}, nil
	}
	var database, level string
	var standby, mayReplicate, mayPublish bool
	var slots, othersSlots, senders, othersSenders int
	err = conn.QueryRow(ctx, serverSQL, src.name).Scan(&database, &level, &standby, &mayReplicate, &mayPublish, &slots, &othersSlots, &senders, &othersSenders)
	if err != nil {
		return nil, fmt.Errorf("read the source's settings: %w", pg.Classify(err))
	}
	note := func(missing bool, format string, args ...any) {
		if missing {
			problems = append(problems, fault.Setting(format, args...))
		}
	}
	user := pg.Quote(conn.Config().User)
	note(standby, "the source is a standby: give the primary's address, or list all servers with target_session_attrs=primary")
	note(level != "logical", "wal_level is %s: run ALTER SYSTEM SET wal_level = logical and restart the server, or capture by trigger", level)
	note(!mayReplicate, "the user may not replicate: run ALTER ROLE %s REPLICATION", user)
	note(!mayPublish, "the user may not create a publication: run GRANT CREATE ON DATABASE %s TO %s, or have an administrator run what `tailrace check --sql` prints",
		pg.Quote(database), user)
	note(slots < othersSlots+needed, "too few replication slots are free: run ALTER SYSTEM SET max_replication_slots = %d and restart the server", othersSlots+needed)
	note(senders < othersSenders+needed, "too few WAL senders are free: run ALTER SYSTEM SET max_wal_senders = %d and restart the server", othersSenders+needed)
	return problems, nil
}

// Check leaves the slot out of the script, since whoever may read one may create it.
func (src *Source) Check(ctx context.Context) (plan capture.Plan, err error) {
	conn, err := pg.Connect(ctx, src.options.URL, nil)
	if err != nil {
		return plan, err
	}
	defer pg.Close(conn)
	if plan.Problems, err = src.serverProblems(ctx, conn); err != nil || pg.MajorVersion(conn) < oldestVersion {
		return plan, err
	}
	found, err := src.takeSurvey(ctx, conn)
	if err != nil {
		return plan, err
	}
	known, user := found.publication, conn.Config().User
	if statement := src.publicationSQL(found); statement != "" {
		plan.Setup = append(plan.Setup, statement+";")
	}
	known.owned = known.owned || !known.exists
	priors := maps.Clone(known.priors)
	for _, relation := range found.tables {
		table, steps := describe(found, relation, 0).table, src.planTable(found, relation)
		if steps.obstacle != "" {
			table.Unstreamed = src.explain(steps, known)
			plan.Problems = append(plan.Problems, fault.Table("%s would be loaded again at each change: %s", relation, table.Unstreamed))
		}
		if err := relation.Unloadable(user); err != nil {
			plan.Problems = append(plan.Problems, err)
		}
		if !steps.final && len(steps.add)+len(steps.widen) > 0 {
			plan.Setup = append(plan.Setup, transactionSQL(append([]string{briefLockSQL}, src.statements(steps, known, priors, true)...))+";")
		}
		plan.Tables = append(plan.Tables, table)
	}
	if !known.exists {
		plan.Setup = append(plan.Setup, src.alterPublication("OWNER TO "+pg.Quote(user))+";")
	}
	return plan, nil
}
