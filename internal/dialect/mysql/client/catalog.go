package client

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/dialect/mysql"
	"tailrace/internal/dialect/mysql/schema"
)

// Server is what a session learnt when it began.
type Server struct {
	// Session has the URL's database, and that database's encoding.
	schema.Session
	// Variables holds those of the global variables named here that the server has.
	Variables map[string]string
	// Instance tells the server from any other. It is the id in its GTIDs, and for MariaDB then "@" and a digest.
	Instance     string
	major, minor int
}

const variablesQuery = `SHOW GLOBAL VARIABLES WHERE Variable_name IN ('version', 'server_id', 'server_uuid', 'lower_case_table_names',
	'log_bin', 'binlog_format', 'binlog_row_image', 'binlog_row_value_options', 'binlog_checksum', 'gtid_mode', 'log_slave_updates',
	'log_replica_updates', 'hostname', 'port', 'binlog_order_commits', 'partial_revokes')`

func (c *Conn) readServer(ctx context.Context, address string) error {
	rows, err := c.Query(ctx, variablesQuery)
	if err != nil {
		return err
	}
	s := &c.Server
	s.Variables = map[string]string{}
	for _, row := range rows {
		s.Variables[row[0]] = row[1]
	}
	if _, err := fmt.Sscanf(s.Variables["version"], "%d.%d", &s.major, &s.minor); err != nil {
		return fmt.Errorf("read the server's version: %w", err)
	}
	s.MariaDB, s.FoldsNames = strings.Contains(s.Variables["version"], "MariaDB"), s.Variables["lower_case_table_names"] != "0"
	if s.Instance = s.Variables["server_uuid"]; s.MariaDB {
		// Unrelated servers mostly have the same id, and containers can have the same name.
		digest := sha256.Sum256(fmt.Appendln(nil, s.Variables["hostname"], s.Variables["port"], address))
		s.Instance = fmt.Sprintf("%s@%x", s.Variables["server_id"], digest[:6])
	}
	row, err := c.QueryRow(ctx, "SELECT DATABASE(), @@collation_database, @@character_set_database")
	if err != nil {
		return err
	}
	s.Database, s.Default = s.Name(row[0], "").Database, schema.NewEncoding(row[2], row[1])
	return nil
}

// AtLeast compares the server's version.
func (s *Server) AtLeast(major, minor int) bool {
	return s.major > major || s.major == major && s.minor >= minor
}

// Identity names the database on this server.
func (s *Server) Identity() string { return capture.IdentityAt("mysql:"+s.Database, s.Instance) }

// Qualified is a table's name in SQL.
func Qualified(name schema.Name) string {
	return mysql.Quote(name.Database) + "." + mysql.Quote(name.Table)
}

// Tables lists the database's tables that are wanted and are not Tailrace's own.
func (c *Conn) Tables(ctx context.Context, wants func(schema, table string) bool) ([]schema.Name, error) {
	rows, err := c.Query(ctx, "SHOW FULL TABLES")
	if err != nil {
		return nil, fmt.Errorf("list the tables: %w", err)
	}
	var names []schema.Name
	for _, row := range rows {
		name := c.Server.Name(c.Server.Database, row[0])
		if row[1] != "VIEW" && row[1] != "SEQUENCE" && !change.IsOwn(name.Table) && wants("", name.Table) {
			names = append(names, name)
		}
	}
	return names, nil
}

// Describe returns a table's present definition, or nil if there is no such table.
// It waits a second at most for DDL on the table; see [IsBusy].
func (c *Conn) Describe(ctx context.Context, name schema.Name) (*schema.Table, error) {
	row, err := c.QueryRow(ctx, "SHOW CREATE TABLE "+Qualified(name))
	if number := mysql.ErrorNumber(err); number == wire.ER_NO_SUCH_TABLE || number == wire.ER_BAD_DB_ERROR {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read the definition of table %s: %w", name, err)
	}
	if !strings.HasPrefix(row[1], "CREATE TABLE") || strings.Contains(row[1], " SEQUENCE=1") {
		return nil, nil
	}
	session := c.Server.Session
	session.Database = name.Database
	return schema.ParsePrinted(row[1], session)
}

// IsBusy reports whether a statement gave up waiting for a lock.
func IsBusy(err error) bool {
	number := mysql.ErrorNumber(err)
	return number == wire.ER_LOCK_WAIT_TIMEOUT || number == wire.ER_LOCK_DEADLOCK
}

// Catalog describes the wanted tables as they are now, numbered from 1.
func (c *Conn) Catalog(ctx context.Context, wants func(schema, table string) bool) (change.Catalog, error) {
	names, err := c.Tables(ctx, wants)
	var tables []*change.Table
	for _, name := range names {
		table, err := c.Describe(ctx, name)
		if err != nil {
			return change.Catalog{}, err
		}
		if table != nil {
			table.ID = change.TableID(len(tables) + 1)
			tables = append(tables, table.Canonical())
		}
	}
	return change.CatalogOf(c.Server.Identity(), tables), err
}

// Counter reads a global status variable.
func (c *Conn) Counter(ctx context.Context, name string) (string, error) {
	row, err := c.QueryRow(ctx, "SHOW GLOBAL STATUS LIKE '"+name+"'")
	if err != nil {
		return "", fmt.Errorf("read %s: %w", name, err)
	}
	return row[1], nil
}

// ErrOtherServer says that two sessions which belong together reached different servers.
var ErrOtherServer = errors.New("the address leads to another server than a moment ago")
