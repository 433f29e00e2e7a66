package sqlserver

import (
	"context"
	"fmt"

	"tailrace/capture"
	"tailrace/internal/dialect/sqlserver"
	"tailrace/internal/fault"
	"tailrace/triggers"
)

// tracking reads Change Tracking, which tells the keys that changed since a version. It stands in for
// triggers, since any trigger makes the server refuse the application's OUTPUT clauses.
type tracking struct{ database }

// NewTracking returns a source that reads Change Tracking.
func NewTracking(options capture.Options) capture.Source {
	k := &tracking{}
	k.database = database{options: options, method: k, claim: ownName(options) + "_tracking"}
	return triggers.NewSource(k)
}

// pulse also changes with a clean-up and a TRUNCATE.
func (k *tracking) pulse() string {
	return "CONCAT(" + tablesPulse + `, N' ', (SELECT CONCAT(COUNT(*), N' ', SUM(CONVERT(decimal(38, 0), begin_version)), N' ',
 SUM(CONVERT(decimal(38, 0), min_valid_version))) FROM sys.change_tracking_tables))`
}

// tracked is a table that has Change Tracking, or that the pipeline gave it.
type tracked struct {
	sqlserver.Table
	on, claimed, permitted bool
	record                 string
	leastVersion           int64
}

// trackedQuery makes a record of the version at which tracking began, which TRUNCATE resets, and of its internal table.
const trackedQuery = `SELECT t.object_id, SCHEMA_NAME(t.schema_id), t.name, CASE WHEN k.object_id IS NULL THEN 0 ELSE 1 END,
 CASE WHEN p.name IS NULL THEN 0 ELSE 1 END,
 COALESCE(HAS_PERMS_BY_NAME(QUOTENAME(SCHEMA_NAME(t.schema_id)) + N'.' + QUOTENAME(t.name), 'OBJECT', 'VIEW CHANGE TRACKING'), 0),
 CONCAT(k.begin_version, N' ', (SELECT CONVERT(nvarchar(23), MAX(i.create_date), 121) FROM sys.internal_tables AS i
  WHERE i.parent_object_id = t.object_id AND i.internal_type = 209)), COALESCE(k.min_valid_version, 0)
FROM sys.tables AS t LEFT JOIN sys.change_tracking_tables AS k ON k.object_id = t.object_id
LEFT JOIN sys.extended_properties AS p ON p.class = 1 AND p.major_id = t.object_id AND p.minor_id = 0 AND p.name = @p1
WHERE k.object_id IS NOT NULL OR p.name IS NOT NULL ORDER BY t.object_id`

func (k *tracking) readTracked(ctx context.Context, s *session) (all []tracked, err error) {
	var t tracked
	fields := []any{&t.Object, &t.Schema, &t.Name, &t.on, &t.claimed, &t.permitted, &t.record, &t.leastVersion}
	if err := sqlserver.Each(ctx, s, trackedQuery, fields, func() error { all = append(all, t); return nil }, k.claim); err != nil {
		return nil, fmt.Errorf("list the tracked tables: %w", err)
	}
	return all, nil
}

func (k *tracking) examine(ctx context.Context, s *session, found *survey) error {
	if !found.tracking {
		const statement = "ALTER DATABASE CURRENT SET CHANGE_TRACKING = ON (CHANGE_RETENTION = 7 DAYS, AUTO_CLEANUP = ON)"
		found.setup = append(found.setup, k.turnOn(found.claimed, "", onSuccess(statement, k.addClaim("")))...)
	}
	all, err := k.readTracked(ctx, s)
	byObject, needed := map[int32]tracked{}, map[int32]bool{}
	for _, state := range all {
		byObject[state.Object] = state
	}
	for _, t := range found.tables {
		if !t.partitioned {
			t.partitions = "" // The server switches no rows into a tracked table, so a rebuild need not reload it.
		}
		if len(t.Key) == 0 && t.unstreamed == "" {
			t.unstreamed = "Change Tracking needs a primary key: give it one, or use `capture: log`"
		}
		if t.unstreamed != "" {
			continue
		}
		state := byObject[t.Object]
		if needed[t.Object] = true; !state.permitted {
			found.grants = append(found.grants, "GRANT VIEW CHANGE TRACKING ON "+t.SQL()+" TO "+sqlserver.Quote(found.user))
		}
		switch {
		case !state.on:
			t.setup = k.turnOn(state.claimed, onTable(t.Table), k.enableTable(t.Table))
		case !state.permitted:
			t.unstreamed = "the user lacks VIEW CHANGE TRACKING on it: " + capture.RemedySetup
		default:
			t.record, t.leastVersion = state.record, state.leastVersion
		}
	}
	for _, state := range all {
		if state.claimed && !needed[state.Object] {
			found.leftovers = append(found.leftovers, k.object(state))
		}
	}
	return err
}

func onTable(t *sqlserver.Table) string {
	return ", @level0type = N'SCHEMA', @level0name = " + sqlserver.Literal(t.Schema) + ", @level1type = N'TABLE', @level1name = " + sqlserver.Literal(t.Name)
}

// enableTable keeps the table's lock for the claim, which could otherwise time out by itself.
func (k *tracking) enableTable(t *sqlserver.Table) string {
	return "BEGIN TRANSACTION; " + onSuccess("ALTER TABLE "+t.SQL()+" ENABLE CHANGE_TRACKING", k.addClaim(onTable(t))) + "; IF @@TRANCOUNT > 0 COMMIT TRANSACTION"
}

// object drops the claim only if the tracking has gone.
func (k *tracking) object(t tracked) object {
	removal := k.dropClaim(onTable(&t.Table))
	if t.on {
		removal = onSuccess("ALTER TABLE "+t.SQL()+" DISABLE CHANGE_TRACKING", removal)
	}
	return object{"Change Tracking on " + t.String(), removal}
}

func (k *tracking) obstacle(_ context.Context, _ *session, found *survey) error {
	if found.readOnly {
		return fault.Setting("the database is read-only, and Change Tracking cannot be read on a secondary: capture the primary")
	}
	return nil
}

func (k *tracking) advise(found *survey, plan *capture.Plan) {
	plan.Note("`capture: trigger` reads SQL Server's Change Tracking, and installs no trigger")
	for _, t := range found.tables {
		if len(t.setup) > 0 && t.partitioned {
			plan.Warn("SQL Server refuses to switch partitions of %s once it has Change Tracking: if the application does that, exclude it or use `capture: log`", t)
		}
	}
}

func (k *tracking) installed(ctx context.Context, s *session, v server) (objects []object, err error) {
	all, err := k.readTracked(ctx, s)
	for _, t := range all {
		if t.claimed {
			objects = append(objects, k.object(t))
		}
	}
	disable := onSuccess("ALTER DATABASE CURRENT SET CHANGE_TRACKING = OFF", k.dropClaim(""))
	return append(objects, k.release(v, v.tracking && len(objects) == len(all), "Change Tracking", disable)...), err
}
