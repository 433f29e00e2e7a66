package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"tailrace/capture"
	"tailrace/internal/dialect/mysql"
	"tailrace/internal/dialect/mysql/client"
	"tailrace/internal/fault"
)

// Check implements [capture.Source].
func (s *Source) Check(ctx context.Context) (plan capture.Plan, err error) {
	conn, err := s.dial(ctx)
	if err != nil {
		return plan, err
	}
	defer conn.Close()
	if plan.Problems, err = s.serverProblems(ctx, conn); err != nil {
		return plan, err
	}
	if conn.Server.Variables["binlog_row_value_options"] != "" {
		plan.Problems = append(plan.Problems, fault.Setting("binlog_row_value_options makes each partial JSON update reload its table: "+
			"run SET PERSIST binlog_row_value_options = ''"))
	}
	names, err := conn.Tables(ctx, s.options.Wants)
	if err != nil {
		return plan, err
	}
	for _, name := range names {
		table, err := conn.Describe(ctx, name)
		if err == nil && table != nil {
			definition := table.Canonical()
			definition.Unstreamed = unstreamed(table)
			plan.Tables = append(plan.Tables, definition)
			err = conn.Exec(ctx, "SELECT * FROM "+client.Qualified(name)+" LIMIT 0")
		}
		if fault.IsSetting(err) {
			plan.Problems = append(plan.Problems, missingRight(ctx, conn, "read table "+name.Table, "SELECT", client.Qualified(name)))
		} else if err != nil {
			return plan, err
		}
	}
	return plan, nil
}

// serverProblems lists the settings and rights without which nothing can be captured.
func (s *Source) serverProblems(ctx context.Context, conn *client.Conn) (problems []error, err error) {
	variables := conn.Server.Variables
	if variables["log_bin"] != "ON" {
		problems = append(problems, fault.Setting("the server keeps no binlog: add log_bin and a server_id to its option file and restart it, "+
			"or use --capture trigger"))
	}
	if variables["binlog_format"] != "ROW" {
		problems = append(problems, fault.Setting("binlog_format is %s: run SET GLOBAL binlog_format = 'ROW', add it to the server's option file, "+
			"and let the application reconnect", variables["binlog_format"]))
	}
	if variables["log_bin"] != "ON" {
		return problems, nil
	}
	if variables["log_slave_updates"] == "OFF" && isReplica(ctx, conn) {
		problems = append(problems, fault.Setting("the server is a replica that does not log what it receives: "+
			"add log_slave_updates to its option file and restart it, or capture its primary"))
	}
	status, err := binlogStatus(ctx, conn)
	switch {
	case fault.IsSetting(err):
		problems = append(problems, missingRight(ctx, conn, "ask where the binlog ends", "REPLICATION CLIENT", "*.*"))
	case err != nil:
		return nil, err
	case filtersOut(&conn.Server, status[2], status[3]):
		problems = append(problems, fault.Setting("the binlog leaves out database %s: "+
			"change binlog_do_db or binlog_ignore_db in the server's option file and restart it", conn.Server.Database))
	}
	d, err := s.openDump(ctx, dumpRequest{server: conn.Server.Instance})
	switch {
	case fault.IsSetting(err):
		problems = append(problems, missingRight(ctx, conn, "read the binlog", "REPLICATION SLAVE", "*.*"))
	case err == nil:
		d.conn.Close()
	case !refused(err):
		return nil, err
	}
	return problems, nil
}

func filtersOut(server *client.Server, only, except string) bool {
	lists := func(list string) bool {
		return slices.ContainsFunc(strings.Split(list, ","), func(entry string) bool { return server.Name(entry, "").Database == server.Database })
	}
	if only != "" {
		return !lists(only)
	}
	return lists(except)
}

// isReplica is false if the user may not know.
func isReplica(ctx context.Context, conn *client.Conn) bool {
	sql := "SHOW SLAVE STATUS"
	if conn.Server.MariaDB {
		running, err := conn.Counter(ctx, "Slaves_running")
		return err == nil && running != "0"
	} else if conn.Server.AtLeast(8, 1) {
		sql = "SHOW REPLICA STATUS"
	}
	rows, _ := conn.Query(ctx, sql)
	return len(rows) > 0
}

func missingRight(ctx context.Context, conn *client.Conn, action, right, object string) error {
	row, err := conn.QueryRow(ctx, "SELECT CURRENT_USER()")
	if err != nil {
		return fmt.Errorf("the user may not %s: %w", action, err)
	}
	at := strings.LastIndexByte(row[0], '@')
	return fault.Setting("the user may not %s: run GRANT %s ON %s TO %s@%s", action, right, object, mysql.Quote(row[0][:at]), mysql.Quote(row[0][at+1:]))
}
