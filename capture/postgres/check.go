package postgres

import (
	"context"
	"fmt"
	"maps"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/jackc/pgx/v5"

	"tailrace/capture"
	pg "tailrace/internal/dialect/postgres"
	"tailrace/internal/fault"
	"tailrace/internal/preflight"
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
	if version := pg.MajorVersion(conn); version < oldestVersion {
		return []error{fault.Setting("PostgreSQL %d is too old: upgrade to %d or later", version, oldestVersion)}, nil
	}
	servers, err := pg.Collect[server](ctx, conn, serverSQL, src.name)
	if err != nil {
		return nil, fmt.Errorf("read the source's settings: %w", err)
	}
	user := pg.Quote(conn.Config().User)
	if len(servers[0].problems(preflight.OwnServer, user)) == 0 {
		return nil, nil
	}
	host, err := pg.HostOf(ctx, conn) // It decides the remedies.
	return servers[0].problems(host, user), err
}

// server is the row of serverSQL.
type server struct {
	Database, Level                            string
	Standby, MayReplicate, MayPublish          bool
	Slots, OthersSlots, Senders, OthersSenders int
}

func (s *server) problems(host preflight.Host, user string) []error {
	// One slot and sender stream, and one of each takes a snapshot.
	const needed = 2
	var found preflight.Findings
	makeLogical, allowReplication := set(host, "wal_level", "logical"), "ALTER ROLE "+user+" REPLICATION"
	if host.IsAmazon() {
		makeLogical, allowReplication = set(host, "rds.logical_replication", "1"), "GRANT rds_replication TO "+user
	} else if host == preflight.CloudSQL {
		makeLogical = set(host, "cloudsql.logical_decoding", "on")
	}
	found.Require(!s.Standby, "the source is a standby: give the primary's address, or list all servers with target_session_attrs=primary")
	found.Require(s.Level == "logical", "wal_level is %s: %s and restart the server, or use --capture trigger", s.Level, makeLogical)
	found.Require(s.MayReplicate, "the user may not replicate: run %s", allowReplication)
	found.Require(s.MayPublish, "the user may not create a publication: run GRANT CREATE ON DATABASE %s TO %s, or %s", pg.Quote(s.Database), user, capture.RemedySetup)
	found.Require(s.Slots >= s.OthersSlots+needed, "too few replication slots are free: %s and restart the server",
		set(host, "max_replication_slots", strconv.Itoa(s.OthersSlots+needed)))
	found.Require(s.Senders >= s.OthersSenders+needed, "too few WAL senders are free: %s and restart the server",
		set(host, "max_wal_senders", strconv.Itoa(s.OthersSenders+needed)))
	return found.Problems
}

func set(host preflight.Host, name, value string) string {
	return host.Set(name, value, "run ALTER SYSTEM SET "+name+" = "+value)
}

const slotsSQL = `
SELECT slot_name, active, coalesce(wal_status = 'lost', false),
	coalesce(pg_wal_lsn_diff(CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END, restart_lsn), 0)::int8
FROM pg_replication_slots WHERE NOT temporary ORDER BY 1`

// checkRetention reports on the WAL that slots keep, which fills the source's disk.
func (src *Source) checkRetention(ctx context.Context, conn *pgx.Conn, host preflight.Host, plan *capture.Plan) error {
	const muchWAL = humanize.GByte
	var limit, name string
	if err := conn.QueryRow(ctx, "SHOW max_slot_wal_keep_size").Scan(&limit); err != nil {
		return err
	}
	if limit == "-1" {
		plan.Warn("max_slot_wal_keep_size is unlimited, so WAL can fill the source's disk while Tailrace is stopped: "+
			"choose a size in MB that the disk can spare, past which the tables are loaded again, and %s",
			host.Set("max_slot_wal_keep_size", "that", "run ALTER SYSTEM SET max_slot_wal_keep_size = SIZE; SELECT pg_reload_conf()"))
	} else {
		plan.Note("a slot may keep %s of WAL; past that the tables are loaded again", limit)
	}
	var active, lost bool
	var retained int64
	rows, _ := conn.Query(ctx, slotsSQL)
	_, err := pgx.ForEachRow(rows, []any{&name, &active, &lost, &retained}, func() error {
		switch size, own := humanize.Bytes(uint64(max(retained, 0))), name == src.name; {
		case own && lost:
			plan.Warn("the slot %s has lost its WAL, so all tables will be loaded again", name)
		case own && retained >= muchWAL:
			plan.Warn("the slot %s keeps %s of WAL: let Tailrace catch up, or free it with `tailrace teardown`", name, size)
		case own:
			plan.Note("the slot %s keeps %s of WAL", name, size)
		case !active && !lost:
			plan.Warn("the slot %s is not this pipeline's, is idle and keeps %s of WAL: if nothing needs it, run SELECT pg_drop_replication_slot(%s)",
				name, size, pg.Literal(name))
		}
		return nil
	})
	return err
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
	host, err := pg.Inspect(ctx, conn, &plan.Findings)
	if err != nil {
		return plan, err
	}
	if err := src.checkRetention(ctx, conn, host, &plan); err != nil {
		return plan, fmt.Errorf("read the source's slots: %w", pg.Classify(err))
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
	var publications []string
	err = conn.QueryRow(ctx, "SELECT array_agg(pubname::text) FROM pg_publication").Scan(&publications)
	plan.WarnOfOtherSetup(src.options.Pipeline, publications)
	return plan, pg.Classify(err)
}
