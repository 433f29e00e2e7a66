package sqlserver

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"

	"tailrace/capture"
	"tailrace/internal/dialect/sqlserver"
	"tailrace/internal/fault"
)

// cdc reads the change tables that the server's capture job fills from the transaction log.
//
// That job trails the application by seconds, and tells nobody where the log ends.
// So the pipeline has a captured table of its own, with one counter. Raising that
// counter is a mark: a known moment that turns up in the change tables at its LSN.
type cdc struct {
	database
	capture.Meter
	// highestMark keeps marks rising when a restore or a teardown resets the counter.
	highestMark atomic.Int64
	// streamed holds the tables as the log has them.
	streamed atomic.Pointer[[]*table]
}

// New returns a source that reads the change tables of CDC.
func New(options capture.Options) capture.Source {
	c := &cdc{}
	c.database = database{options: options, method: c, claim: ownName(options) + "_cdc"}
	return c
}

func (c *cdc) pulse() string         { return tablesPulse }
func (c *cdc) marksTable() string    { return sqlserver.Quote(ownName(c.options)) + ".[marks]" }
func (c *cdc) marksInstance() string { return ownName(c.options) + "_marks" }
func (c *cdc) owns(i *instance) bool { return strings.HasPrefix(i.name, ownName(c.options)+"_") }

func (c *cdc) examine(ctx context.Context, s *session, found *survey) error {
	user := sqlserver.Quote(found.user)
	if found.cdc && !found.readsChangeTables {
		found.setup = append(found.setup, "GRANT SELECT ON SCHEMA::cdc TO "+user)
		return nil
	}
	var instances []*instance
	if found.cdc {
		var err error
		if instances, err = readInstances(ctx, s, true); err != nil {
			return err
		}
	} else {
		found.setup = append(found.setup, c.turnOn(found.claimed, "", c.enableDatabase())...)
	}
	if !slices.ContainsFunc(instances, func(i *instance) bool { return i.name == c.marksInstance() }) {
		found.setup = append(found.setup, c.createMarks(), enable(ownName(c.options), "marks", c.marksInstance()))
		found.grants = []string{
			"GRANT SELECT ON SCHEMA::cdc TO " + user, "GRANT VIEW DEFINITION TO " + user,
			"GRANT SELECT ON " + c.marksTable() + " TO " + user, "GRANT UPDATE ON " + c.marksTable() + " TO " + user,
		}
	}
	bySource, needed := map[int32][]*instance{}, map[*instance]bool{}
	for _, i := range instances {
		bySource[i.source] = append(bySource[i.source], i)
	}
	for _, t := range found.tables {
		c.cover(t, bySource[t.Object], found.server)
		needed[t.instance] = true
	}
	for _, i := range instances {
		if c.owns(i) && !needed[i] && i.name != c.marksInstance() {
			found.leftovers = append(found.leftovers, i.object())
		}
	}
	return nil
}

// cdcIsOn tells what a procedure has done, which @@ERROR does not.
const cdcIsOn = "EXISTS (SELECT 1 FROM sys.databases WHERE name = DB_NAME() AND is_cdc_enabled = 1)"

func (c *cdc) enableDatabase() string {
	return "IF NOT " + cdcIsOn + " BEGIN EXEC sys.sp_cdc_enable_db; IF " + cdcIsOn + " " + c.addClaim("") + " END"
}

func (c *cdc) createMarks() string {
	schema := ownName(c.options)
	return fmt.Sprintf(`IF SCHEMA_ID(%s) IS NULL EXEC (%s);
IF OBJECT_ID(%s) IS NULL CREATE TABLE %[4]s (id int NOT NULL PRIMARY KEY, serial bigint NOT NULL);
IF NOT EXISTS (SELECT 1 FROM %[4]s) INSERT INTO %[4]s (id, serial) VALUES (1, 0)`,
		sqlserver.Literal(schema), sqlserver.Literal("CREATE SCHEMA "+sqlserver.Quote(schema)), sqlserver.Literal(c.marksTable()), c.marksTable())
}

// cover gives a table the oldest instance that has all its columns, whoever made that, or plans a new one.
func (c *cdc) cover(t *table, instances []*instance, v server) {
	if t.unstreamed == "" {
		t.unstreamed = t.hiddenFromCDC()
	}
	if t.unstreamed != "" {
		return
	}
	if at := slices.IndexFunc(instances, func(i *instance) bool { return i.covers(t) }); at >= 0 {
		t.instance, t.record = instances[at], instances[at].record
		return
	}
	if limitsWrites(t, v) {
		t.unstreamed = "with CDC the server would refuse large values in it: " + remedyLargeWrites
		return
	}
	name, own := fmt.Sprintf("%s_%d_a", ownName(c.options), uint32(t.Object)), slices.IndexFunc(instances, c.owns)
	if len(instances) == instancesPerTable {
		if own < 0 {
			t.unstreamed = "it has two capture instances, and neither has all its columns: disable one of them"
			return
		}
		t.setup = append(t.setup, instances[own].object().removal)
		instances = slices.Delete(slices.Clone(instances), own, own+1)
	}
	if len(instances) > 0 && instances[0].name == name {
		name = strings.TrimSuffix(name, "a") + "b"
	}
	t.setup = append(t.setup, enable(t.Schema, t.Name, name))
}

// hiddenFromCDC says why the change table would not tell what happened to the rows.
func (t *table) hiddenFromCDC() string {
	for _, formula := range t.formulas {
		if formula == "" {
			return "CDC leaves computed columns empty, and their formulas are hidden: grant the user VIEW DEFINITION"
		}
	}
	switch {
	case t.columnSet:
		return "CDC does not capture changes that are made through its column set: use `capture: trigger`"
	case t.foreignText != "":
		return "CDC may garble column " + t.foreignText + ", whose code page is not the database's: make it nvarchar, or use `capture: trigger`"
	case len(t.Key) == 0 && (slices.ContainsFunc(t.Columns, isLegacyLarge) || len(t.formulas) > 0 && slices.ContainsFunc(t.Columns, isLarge)):
		return "CDC does not record its whole old rows, because of its large columns: give it a primary key"
	default:
		return ""
	}
}

func isLegacyLarge(c sqlserver.Column) bool {
	return c.Base == "text" || c.Base == "ntext" || c.Base == "image"
}

func isLarge(c sqlserver.Column) bool {
	return !c.Computed && (c.MaxLength == sqlserver.Unbounded || isLegacyLarge(c))
}

const remedyLargeWrites = "have an administrator run EXEC sp_configure 'max text repl size', -1; RECONFIGURE"

func limitsWrites(t *table, v server) bool {
	return v.largestWrite >= 0 && v.largestWrite < math.MaxInt32 && slices.ContainsFunc(t.Columns, isLarge)
}

var errAgentStopped = fault.Setting("SQL Server Agent is stopped, so CDC captures nothing and the transaction log cannot be truncated: " +
	"start it, or use `capture: trigger`")

// agentStopped is false if the user may not know.
func agentStopped(ctx context.Context, s *session) bool {
	const query = "SELECT COUNT(*) FROM sys.dm_server_services WHERE servicename LIKE N'SQL Server Agent%' AND status = 1"
	var stopped int
	return s.row(ctx, query, []any{&stopped}) == nil && stopped > 0
}

func (c *cdc) obstacle(ctx context.Context, s *session, found *survey) error {
	switch {
	case found.express:
		return fault.Setting("this edition of SQL Server has no CDC: use `capture: trigger`, which reads Change Tracking")
	case found.readOnly:
		return fault.Setting("the database is read-only, and Tailrace has to write its marks: capture the primary")
	case !found.cdc && !found.sysadmin:
		return fault.Setting("CDC is off for the database, and only a sysadmin can turn it on: %s", capture.RemedySetup)
	case agentStopped(ctx, s):
		return errAgentStopped
	default:
		return nil
	}
}

func (c *cdc) advise(found *survey, plan *capture.Plan) {
	if slices.ContainsFunc(found.tables, func(t *table) bool { return len(t.setup) > 0 }) {
		plan.Warn("once a table has CDC, SQL Server refuses TRUNCATE TABLE, the renaming of columns, changes to the primary key, and DDL by " +
			"users outside db_owner and db_ddladmin: if the application needs those, exclude the table or use `capture: trigger`")
		plan.Note("rebuilding a table or its clustered index reloads it, since that looks like a SWITCH, which CDC does not record: REORGANIZE does not")
	}
	for _, t := range found.tables {
		if t.instance != nil && limitsWrites(t, found.server) {
			plan.Warn("the server refuses values over %d bytes in %s, since it has CDC: %s", found.largestWrite, t, remedyLargeWrites)
		}
	}
}

func (c *cdc) installed(ctx context.Context, s *session, v server) (objects []object, err error) {
	var instances []*instance
	if v.cdc {
		if instances, err = readInstances(ctx, s, false); err != nil {
			return nil, err
		}
	}
	for _, i := range instances {
		if c.owns(i) {
			objects = append(objects, i.object())
		}
	}
	alone := len(objects) == len(instances)
	var schemas int
	if err := s.row(ctx, "SELECT COUNT(*) FROM sys.schemas WHERE name = @p1", []any{&schemas}, ownName(c.options)); err != nil {
		return nil, err
	}
	if schemas > 0 {
		removal := "DROP TABLE IF EXISTS " + c.marksTable() + "; DROP SCHEMA " + sqlserver.Quote(ownName(c.options))
		objects = append(objects, object{"schema " + ownName(c.options), removal})
	}
	disable := "EXEC sys.sp_cdc_disable_db; IF NOT " + cdcIsOn + " " + c.dropClaim("")
	return append(objects, c.release(v, v.cdc && alone, "CDC", disable)...), nil
}
