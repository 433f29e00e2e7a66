package sqlserver

import (
	"context"
	"fmt"
	"slices"

	"tailrace/change"
	"tailrace/internal/dialect/sqlserver"
	"tailrace/internal/fault"
)

// server is what the server says of the database and the user.
type server struct {
	version                                     int
	express                                     bool
	database, user, defaultSchema               string
	family, fork                                string
	snapshots, cdc, tracking, readOnly          bool
	sysadmin, owner, unmasks, readsChangeTables bool
	// claimed says that this pipeline turned on CDC or Change Tracking for the database.
	claimed bool
	// largestWrite is `max text repl size`.
	largestWrite int64
}

const serverQuery = `SELECT CONVERT(int, PARSENAME(CONVERT(nvarchar(128), SERVERPROPERTY('ProductVersion')), 4)),
 CONVERT(int, SERVERPROPERTY('EngineEdition')), d.name, USER_NAME(), COALESCE(SCHEMA_NAME(), N'dbo'),
 COALESCE(CONVERT(nvarchar(36), r.family_guid), N''), COALESCE(CONVERT(nvarchar(36), r.recovery_fork_guid), N''),
 CASE d.snapshot_isolation_state WHEN 1 THEN 1 ELSE 0 END, d.is_cdc_enabled,
 (SELECT COUNT(*) FROM sys.change_tracking_databases WHERE database_id = d.database_id),
 CASE CONVERT(nvarchar(128), DATABASEPROPERTYEX(d.name, 'Updateability')) WHEN N'READ_ONLY' THEN 1 ELSE 0 END,
 COALESCE(IS_SRVROLEMEMBER('sysadmin'), 0), COALESCE(HAS_PERMS_BY_NAME(QUOTENAME(d.name), 'DATABASE', 'CONTROL'), 0),
 COALESCE(HAS_PERMS_BY_NAME(QUOTENAME(d.name), 'DATABASE', 'UNMASK'), 0), COALESCE(HAS_PERMS_BY_NAME('cdc', 'SCHEMA', 'SELECT'), 0),
 (SELECT COUNT(*) FROM sys.extended_properties WHERE class = 0 AND name = @p1),
 COALESCE((SELECT CONVERT(bigint, value_in_use) FROM sys.configurations WHERE name = N'max text repl size (B)'), -1)
FROM sys.databases AS d LEFT JOIN sys.database_recovery_status AS r ON r.database_id = d.database_id
WHERE d.name = DB_NAME()`

const (
	// oldestVersion is SQL Server 2016. The engines of Azure say 12 whatever they can do.
	oldestVersion                     = 13
	expressEdition, firstAzureEdition = 4, 5
)

func (d *database) readServer(ctx context.Context, s *session) (v server, err error) {
	var edition int
	err = s.row(ctx, serverQuery, []any{
		&v.version, &edition, &v.database, &v.user, &v.defaultSchema, &v.family, &v.fork, &v.snapshots, &v.cdc, &v.tracking,
		&v.readOnly, &v.sysadmin, &v.owner, &v.unmasks, &v.readsChangeTables, &v.claimed, &v.largestWrite,
	}, d.claim)
	if err != nil {
		return v, fmt.Errorf("read the database's settings: %w", err)
	}
	if v.express = edition == expressEdition; v.version < oldestVersion && edition < firstAzureEdition {
		return v, fault.Setting("the source is version %d of SQL Server: use SQL Server 2016 (13) or later", v.version)
	}
	return v, nil
}

// identity outlives a restore and a failover, since those keep the family of backups.
func (v server) identity() string { return "sqlserver:" + v.database + " " + v.family }

// table is a wanted table, and how its changes are recorded.
type table struct {
	*sqlserver.Table
	// formulas holds those of the computed columns, or "" where the user may not see one.
	formulas map[int32]string
	// foreignText names a char or varchar column whose code page is not the database's.
	foreignText string
	// partitions changes when rows are switched in or out, and when the table is rebuilt, which looks the same.
	partitions                       string
	partitioned, filtered, columnSet bool
	// unreadable says why not even a load can read the table.
	unreadable string
	// unstreamed says why nothing records its changes, and setup is what would.
	unstreamed string
	setup      []string
	// record names what records them, and changes whenever that was interrupted.
	record string
	// instance is for CDC, and leastVersion for Change Tracking.
	instance     *instance
	leastVersion int64
	// defined is the table in the log.
	defined *change.Table
	since   int64
}

// survey is the database at one look.
type survey struct {
	server
	// pulse differs in any later look that could find something else.
	pulse  string
	tables []*table
	// setup prepares the database, and grants let a user who is not its owner capture it.
	setup, grants []string
	// leftovers are this pipeline's objects on tables that have no more use for them.
	leftovers []object
}

// object is something that the pipeline keeps at the source.
type object struct{ description, removal string }

// tablesPulse changes with any DDL on a table.
const tablesPulse = `(SELECT CONCAT(COUNT(*), N' ', CONVERT(nvarchar(23), MAX(modify_date), 121), N' ',
 SUM(CONVERT(bigint, BINARY_CHECKSUM(object_id, schema_id, name, modify_date)))) FROM sys.tables)`

const traitsQuery = `SELECT t.object_id,
 COALESCE(HAS_PERMS_BY_NAME(QUOTENAME(SCHEMA_NAME(t.schema_id)) + N'.' + QUOTENAME(t.name), 'OBJECT', 'SELECT'), 0),
 t.is_memory_optimized, (SELECT COUNT(*) FROM sys.columns AS c WHERE c.object_id = t.object_id AND c.is_column_set = 1),
 (SELECT COUNT(*) FROM sys.partitions AS p WHERE p.object_id = t.object_id AND p.index_id < 2),
 (SELECT CONCAT(COUNT(*), N' ', SUM(CONVERT(decimal(38, 0), p.partition_id))) FROM sys.partitions AS p WHERE p.object_id = t.object_id AND p.index_id < 2),
 (SELECT COUNT(*) FROM sys.security_predicates AS f JOIN sys.security_policies AS o ON o.object_id = f.object_id
  WHERE f.target_object_id = t.object_id AND f.predicate_type = 0 AND o.is_enabled = 1),
 (SELECT COUNT(*) FROM sys.indexes AS i WHERE i.object_id = t.object_id AND i.index_id = 1 AND i.is_disabled = 1)
FROM sys.tables AS t WHERE ` + sqlserver.UserTables

const oddColumnsQuery = `SELECT c.object_id, c.column_id, c.name, c.is_computed, COALESCE(f.definition, N''),
 COALESCE(COLUMNPROPERTY(c.object_id, c.name, 'IsDeterministic'), 0)
FROM sys.columns AS c JOIN sys.tables AS t ON t.object_id = c.object_id
LEFT JOIN sys.computed_columns AS f ON f.object_id = c.object_id AND f.column_id = c.column_id
WHERE c.is_computed = 1 OR TYPE_NAME(c.system_type_id) IN (N'char', N'varchar', N'text')
 AND COLLATIONPROPERTY(c.collation_name, 'CodePage') <> COLLATIONPROPERTY(CONVERT(nvarchar(128), DATABASEPROPERTYEX(DB_NAME(), 'Collation')), 'CodePage')`

// readTables looks at the database without regard to a way of capture.
func (d *database) readTables(ctx context.Context, s *session) (*survey, error) {
	server, err := d.readServer(ctx, s)
	if err != nil {
		return nil, err
	}
	all, err := sqlserver.ReadTables(ctx, s, sqlserver.UserTables)
	if err != nil {
		return nil, err
	}
	found, byObject := &survey{server: server}, map[int32]*table{}
	for _, described := range all {
		if change.IsOwn(described.Schema) || change.IsOwn(described.Name) || !d.options.Wants(described.Schema, described.Name) {
			continue
		}
		t := &table{Table: described, formulas: map[int32]string{}}
		if slices.ContainsFunc(t.Columns, func(c sqlserver.Column) bool { return c.Masked }) && !server.unmasks {
			t.unreadable = "it has masked columns: grant the user UNMASK on the database"
		}
		found.tables, byObject[t.Object] = append(found.tables, t), t
	}
	if err := readTraits(ctx, s, byObject); err != nil {
		return nil, fmt.Errorf("read the catalog: %w", err)
	}
	return found, nil
}

func readTraits(ctx context.Context, s *session, tables map[int32]*table) error {
	var (
		object, column                                                   int32
		filters, partitionCount                                          int
		readable, inMemory, disabled, columnSet, computed, deterministic bool
		partitions, name, formula                                        string
	)
	err := sqlserver.Each(ctx, s, oddColumnsQuery, []any{&object, &column, &name, &computed, &formula, &deterministic}, func() error {
		switch t := tables[object]; {
		case t == nil:
		case !computed:
			t.foreignText = name
		case !deterministic:
			t.unstreamed = "the computed column " + name + " is not deterministic, so it can change with no write"
		default:
			t.formulas[column] = formula
		}
		return nil
	})
	if err != nil {
		return err
	}
	return sqlserver.Each(ctx, s, traitsQuery, []any{&object, &readable, &inMemory, &columnSet, &partitionCount, &partitions, &filters, &disabled}, func() error {
		t := tables[object]
		if t == nil {
			return nil
		}
		t.partitions, t.partitioned, t.filtered, t.columnSet = partitions, partitionCount > 1, filters > 0, columnSet
		switch {
		case inMemory:
			t.unreadable = "it is memory-optimized, and the server allows no snapshot of such a table: exclude it"
		case disabled:
			t.unreadable = "its clustered index is disabled, so nobody can read it: run ALTER INDEX ALL ON " + t.SQL() + " REBUILD, or exclude it"
		case !readable:
			t.unreadable = "the user may not read it: grant SELECT on it, or exclude it"
		}
		if t.unreadable != "" {
			t.unstreamed = t.unreadable
		}
		return nil
	})
}

// anyReadable names a table with which to fix a snapshot, if there is one.
func (v *survey) anyReadable() string {
	for _, t := range v.tables {
		if t.record != "" {
			return t.SQL()
		}
	}
	for _, t := range v.tables {
		if t.unreadable == "" {
			return t.SQL()
		}
	}
	return ""
}
