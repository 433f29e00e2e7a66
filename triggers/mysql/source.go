// Package mysql captures a MySQL or MariaDB database through triggers.
//
// The triggers log only keys, and a poll reads the rows, so that other columns can
// come and go. A table with no key logs whole rows. A poll takes every change row
// that it sees and the purge deletes just those, so the order of commits does not matter.
package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/dialect/mysql"
	"tailrace/internal/dialect/mysql/client"
	"tailrace/internal/fault"
	"tailrace/triggers"
)

// New returns a source for the database in options.URL.
func New(options capture.Options) capture.Source {
	return triggers.NewSource(&engine{options: options, names: names{change.OwnPrefix + "_" + options.Pipeline + "_"}})
}

type engine struct {
	options capture.Options
	names
}

func (e *engine) dial(ctx context.Context) (*client.Conn, error) {
	conn, err := client.Dial(ctx, e.options.URL)
	if err != nil {
		return nil, err
	}
	if conn.Server.Database == "" {
		err = fault.Setting("the MySQL URL names no database: write mysql://user@host/database")
	} else {
		err = conn.Exec(ctx, "SET innodb_lock_wait_timeout = 1, group_concat_max_len = 1073741824")
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func (e *engine) Export(ctx context.Context) (capture.Snapshot, change.Catalog, error) {
	conn, err := e.dial(ctx)
	if err != nil {
		return nil, change.Catalog{}, err
	}
	var catalog change.Catalog
	if err = conn.BeginSnapshot(ctx); err == nil {
		catalog, err = conn.Catalog(ctx, e.options.Wants)
	}
	if err != nil {
		conn.Close()
		return nil, catalog, err
	}
	return triggers.Cut{TableReader: client.NewExport(e.options.URL, conn)}, catalog, nil
}

func (e *engine) Check(ctx context.Context) (plan capture.Plan, err error) {
	conn, err := e.dial(ctx)
	if err != nil {
		return plan, err
	}
	defer conn.Close()
	settings, err := mysql.Inspect(ctx, e.options.URL, conn.Query, &plan.Findings)
	if err != nil {
		return plan, err
	}
	found, err := e.survey(ctx, conn)
	if err != nil {
		return plan, err
	}
	if err := refuseReplica(ctx, conn); err != nil {
		plan.Problems = append(plan.Problems, err)
	}
	if found.blind {
		plan.Problems = append(plan.Problems, errBlind)
	}
	var creations []string
	for _, table := range found.tables {
		plan.Tables = append(plan.Tables, table.Canonical())
		if table.unfit != "" && !found.blind {
			plan.Problems = append(plan.Problems, fault.Table("%s", table.unfit))
		}
		for _, missing := range found.missing(table.withImager()) {
			// A user who may only read does not see the triggers that are there.
			creations = append(creations, dropTrigger(missing.name), missing.statement())
		}
	}
	creations = append(creations, found.surplus()...)
	if found.hasChanges && !found.blind && len(creations) == 0 {
		return plan, nil
	}
	if plan.Setup, err = e.script(ctx, conn, creations); err != nil {
		return plan, err
	}
	err = e.checkInstalling(ctx, conn, settings, &plan)
	return plan, err
}

// checkInstalling reports what keeps the user from running the set-up, and the set-up of other pipelines.
func (e *engine) checkInstalling(ctx context.Context, conn *client.Conn, settings mysql.Settings, plan *capture.Plan) error {
	rights, err := mysql.ReadRights(ctx, conn.Query)
	if err != nil {
		return err
	}
	grant := rights.Grant("SELECT", "INSERT", "DELETE", "CREATE", "DROP", "TRIGGER")
	plan.Require(grant == "", "the user may not install triggers: run %s, or %s", grant, capture.RemedySetup)
	plan.Require(settings["log_bin"] != "ON" || settings["log_bin_trust_function_creators"] == "ON" || rights.IsSuper(),
		"with a binlog, only a user with SUPER may create triggers: %s", settings.Set("log_bin_trust_function_creators", "1"))
	tables, err := conn.Query(ctx, "SHOW TABLES")
	plan.WarnOfOtherSetup(e.options.Pipeline, slices.Concat(tables...))
	return err
}

// script surrounds the statements with all that lets a user who may only read follow them.
func (e *engine) script(ctx context.Context, conn *client.Conn, statements []string) ([]string, error) {
	current, err := conn.QueryRow(ctx, "SELECT CURRENT_USER()")
	if err != nil {
		return nil, err
	}
	user := mysql.Account(current[0])
	script := []string{"USE " + mysql.Quote(conn.Server.Database) + ";", "SET NAMES utf8mb4, sql_mode = '';", "DELIMITER //"}
	statements = append([]string{e.createChanges(), "DROP FUNCTION IF EXISTS " + e.stateFunction(),
		fmt.Sprintf("CREATE FUNCTION %s() RETURNS LONGBLOB READS SQL DATA SQL SECURITY DEFINER RETURN %s", e.stateFunction(), e.stateSQL(&conn.Server)),
		fmt.Sprintf("GRANT EXECUTE ON FUNCTION %s TO %s", e.stateFunction(), user),
		fmt.Sprintf("GRANT SELECT, INSERT, DELETE ON %s TO %s", e.changes(), user),
	}, statements...)
	for _, statement := range statements {
		script = append(script, statement+" //")
	}
	return append(script, "DELIMITER ;"), nil
}

func (e *engine) Installed(ctx context.Context) (lines []string, err error) {
	conn, err := e.dial(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	own, err := e.readInstalled(ctx, conn)
	if err != nil {
		return nil, err
	}
	if own.hasChanges {
		lines = append(lines, "table "+e.changes())
	}
	if own.hasFunction {
		lines = append(lines, "function "+e.stateFunction())
	}
	var tables []string
	for _, trigger := range own.triggers {
		tables = append(tables, trigger.table)
	}
	return append(lines, triggers.DescribeTriggers(e.prefix, tables)...), nil
}

func (e *engine) Teardown(ctx context.Context) error {
	conn, err := e.dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	own, err := e.readInstalled(ctx, conn)
	if err != nil {
		return err
	}
	var statements []string
	for name := range own.triggers {
		statements = append(statements, dropTrigger(name))
	}
	if own.hasChanges {
		// Rights to a table outlive it.
		grantees, err := conn.Query(ctx, "SELECT DISTINCT GRANTEE FROM information_schema.TABLE_PRIVILEGES "+
			"WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = '"+e.changes()+"'")
		if err != nil {
			return err
		}
		statements = append(statements, "DROP TABLE "+e.changes())
		for _, grantee := range grantees {
			statements = append(statements, "REVOKE ALL ON "+e.changes()+" FROM "+mysql.Account(strings.Replace(strings.Trim(grantee[0], "'"), "'@'", "@", 1)))
		}
	}
	if own.hasFunction {
		statements = append(statements, "DROP FUNCTION "+e.stateFunction())
	}
	for _, statement := range statements {
		if err := triggers.Persist(ctx, e.options, client.IsBusy, func() error { return conn.Exec(ctx, statement) }); fault.IsSetting(err) {
			return fault.Setting("remove Tailrace's objects: %w, or put an administrator's name and password in the source's URL", err)
		} else if err != nil {
			return fmt.Errorf("remove Tailrace's objects: %w", err)
		}
	}
	return nil
}
