package mysql

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tailrace/capture"
	"tailrace/internal/dialect/mysql"
	"tailrace/internal/dialect/mysql/client"
	"tailrace/internal/dialect/mysql/schema"
	"tailrace/internal/fault"
	"tailrace/internal/preflight"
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
	settings, err := mysql.Inspect(ctx, s.options.URL, conn.Query, &plan.Findings)
	if err != nil {
		return plan, err
	}
	plan.Require(settings["binlog_row_value_options"] == "", "binlog_row_value_options makes each partial JSON update reload its table: %s",
		settings.Set("binlog_row_value_options", "''"))
	if image := settings["binlog_row_image"]; image != "FULL" {
		plan.Warn("binlog_row_image is %s, so some writes reload their table: %s", image, settings.Set("binlog_row_image", "FULL"))
	}
	checkRetention(ctx, conn, settings, &plan)
	names, err := conn.Tables(ctx, s.options.Wants)
	if err != nil {
		return plan, err
	}
	unreadable := map[schema.Name]bool{}
	note := func(name schema.Name, err error) error {
		if unreadable[name] = fault.IsSetting(err); unreadable[name] {
			return nil
		}
		return err
	}
	var described []schema.Name
	var reads [][]client.Step
	err = conn.DescribeEach(ctx, names, func(name schema.Name, table *schema.Table, err error) error {
		if table != nil {
			definition := table.Canonical()
			definition.Unstreamed = unstreamed(table)
			plan.Tables = append(plan.Tables, definition)
			described, reads = append(described, name), append(reads, client.Steps("SELECT * FROM "+client.Qualified(name)+" LIMIT 0"))
		}
		return note(name, err)
	})
	if err == nil {
		err = conn.RunEach(ctx, reads, func(i int, err error) error { return note(described[i], err) })
	}
	for _, name := range names {
		if unreadable[name] && err == nil {
			plan.Problems = append(plan.Problems, missingRight(ctx, conn, "read table "+name.Table, "SELECT", client.Qualified(name)))
		}
	}
	return plan, err
}

// checkRetention says how long Tailrace may be stopped, since the server keeps no binlog for it.
func checkRetention(ctx context.Context, conn *client.Conn, settings mysql.Settings, plan *capture.Plan) {
	const short = "the binlog %s, and all tables are loaded again if Tailrace is stopped for longer: %s"
	number := func(text string) float64 {
		n, _ := strconv.ParseFloat(text, 64) // A variable that the server lacks counts as 0.
		return n
	}
	hours := cmp.Or(number(settings["binlog_expire_logs_seconds"])/3600, number(settings["expire_logs_days"])*24)
	remedy := settings.Set("binlog_expire_logs_seconds", "604800")
	if _, known := settings["binlog_expire_logs_seconds"]; !known {
		remedy = settings.Set("expire_logs_days", "7")
	}
	if settings.Host().IsAmazon() {
		remedy = "run CALL mysql.rds_set_configuration('binlog retention hours', 168)"
		// Only an administrator may read this.
		row, err := conn.QueryRow(ctx, "SELECT value FROM mysql.rds_configuration WHERE name = 'binlog retention hours'")
		if err != nil || number(row[0]) == 0 {
			plan.Warn(short, "is by default removed as soon as possible", remedy)
			return
		}
		hours = number(row[0])
	}
	switch {
	case hours == 0:
	case hours < 24:
		plan.Warn(short, fmt.Sprintf("is kept for only %.3g h", hours), remedy)
	default:
		plan.Note("the binlog is kept for %.0f h", hours)
	}
}

// binlogProblems lists the settings under which the server logs no rows.
func binlogProblems(settings mysql.Settings) []error {
	var found preflight.Findings
	turnOn := map[preflight.Host]string{
		preflight.OwnServer: "add log_bin and a server_id to its option file and restart it",
		preflight.RDS:       "turn on automated backups, with a retention period of at least a day",
		preflight.Aurora:    settings.Set("binlog_format", "ROW") + " and reboot the writer",
		preflight.CloudSQL:  "turn on point-in-time recovery, as `gcloud sql instances patch INSTANCE --enable-bin-log` does",
	}
	found.Require(settings["log_bin"] == "ON", "the server keeps no binlog: %s, or use --capture trigger", turnOn[settings.Host()])
	found.Require(settings["binlog_format"] == "ROW", "binlog_format is %s: %s; the application then has to reconnect",
		settings["binlog_format"], settings.Set("binlog_format", "ROW"))
	return found.Problems
}

// serverProblems lists the settings and rights without which nothing can be captured.
func (s *Source) serverProblems(ctx context.Context, conn *client.Conn) (problems []error, err error) {
	variables, err := mysql.ReadSettings(ctx, conn.Query)
	if err != nil {
		return nil, err
	}
	if problems = binlogProblems(variables); variables["log_bin"] != "ON" {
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
	return fault.Setting("the user may not %s: run GRANT %s ON %s TO %s", action, right, object, mysql.Account(row[0]))
}
