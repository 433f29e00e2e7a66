package client

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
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
	Instance                string
	major, minor, maxPacket int
}

const variablesQuery = `SHOW GLOBAL VARIABLES WHERE Variable_name IN ('version', 'server_id', 'server_uuid', 'lower_case_table_names',
	'log_bin', 'binlog_format', 'binlog_row_image', 'binlog_row_value_options', 'binlog_checksum', 'gtid_mode', 'log_slave_updates',
	'log_replica_updates', 'hostname', 'port', 'binlog_order_commits', 'partial_revokes', 'max_allowed_packet')`

// readServer first makes the settings.
func (c *Conn) readServer(ctx context.Context, address string, settings ...string) (err error) {
	var rows, database [][]string
	steps := append(Steps(settings...), Keep("SELECT DATABASE(), @@collation_database, @@character_set_database", &database), Keep(variablesQuery, &rows))
	if err := c.Run(ctx, steps...); err != nil {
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
	for _, row := range database {
		s.Database, s.Default = s.Name(row[0], "").Database, schema.NewEncoding(row[2], row[1])
	}
	s.maxPacket, err = strconv.Atoi(s.Variables["max_allowed_packet"])
	return err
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

// DescribeEach passes on each table's present definition, nil if there is no such table, or why it cannot be read.
// It waits a second at most for DDL on each; see [IsBusy].
func (c *Conn) DescribeEach(ctx context.Context, names []schema.Name, visit func(schema.Name, *schema.Table, error) error) error {
	tables, failures, scripts := make([]*schema.Table, len(names)), make([]error, len(names)), make([][]Step, len(names))
	for i, name := range names {
		scripts[i] = []Step{c.describe(name, &tables[i])}
	}
	err := c.RunEach(ctx, scripts, func(i int, err error) error {
		if number := mysql.ErrorNumber(err); number == 0 {
			return fmt.Errorf("read the definition of table %s: %w", names[i], err)
		} else if number != wire.ER_NO_SUCH_TABLE && number != wire.ER_BAD_DB_ERROR {
			failures[i] = fmt.Errorf("read the definition of table %s: %w", names[i], err)
		}
		return nil
	})
	for i := 0; i < len(names) && err == nil; i++ {
		err = visit(names[i], tables[i], failures[i])
	}
	return err
}

// DescribeFamilies is DescribeEach for the tables and for all that cascade into them, each once.
func (c *Conn) DescribeFamilies(ctx context.Context, names []schema.Name, visit func(schema.Name, *schema.Table, error) error) (err error) {
	seen := map[schema.Name]bool{}
	for len(names) > 0 && err == nil {
		var generation []schema.Name
		for _, name := range names {
			if !seen[name] {
				generation, seen[name] = append(generation, name), true
			}
		}
		names = nil
		err = c.DescribeEach(ctx, generation, func(name schema.Name, table *schema.Table, err error) error {
			if table != nil {
				names = append(names, schema.Schema{}.Ancestors(table)...)
			}
			return visit(name, table, err)
		})
	}
	return err
}

// describe leaves table alone if the name is that of a view or a sequence.
func (c *Conn) describe(name schema.Name, table **schema.Table) Step {
	return Step{SQL: "SHOW CREATE TABLE " + Qualified(name), Row: func(fields [][]byte) (err error) {
		if printed := string(fields[1]); strings.HasPrefix(printed, "CREATE TABLE") && !strings.Contains(printed, " SEQUENCE=1") {
			session := c.Server.Session
			session.Database = name.Database
			*table, err = schema.ParsePrinted(printed, session)
		}
		return err
	}}
}

// IsBusy reports whether a statement gave up waiting for a lock.
func IsBusy(err error) bool {
	number := mysql.ErrorNumber(err)
	return number == wire.ER_LOCK_WAIT_TIMEOUT || number == wire.ER_LOCK_DEADLOCK
}

// Catalog describes the wanted tables as they are now, numbered from 1.
func (c *Conn) Catalog(ctx context.Context, wants func(schema, table string) bool) (change.Catalog, error) {
	names, err := c.Tables(ctx, wants)
	if err != nil {
		return change.Catalog{}, err
	}
	var tables []*change.Table
	err = c.DescribeEach(ctx, names, func(_ schema.Name, table *schema.Table, err error) error {
		if table != nil {
			table.ID = change.TableID(len(tables) + 1)
			tables = append(tables, table.Canonical())
		}
		return err
	})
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
