package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"tailrace/internal/daemon"
	"tailrace/internal/fault"
)

func reloadCommand(screen *console) *cobra.Command {
	where := locator{outlineWillDo: daemonDoesTheWork}
	var scope daemon.Scope
	var all, newSource bool
	command := &cobra.Command{
		Use:   "reload [SOURCE TARGET] TABLE...",
		Short: "Load tables again while the rest keep streaming",
		Example: `  tailrace reload public.orders
  tailrace reload --all --subscriber warehouse`,
		RunE: func(command *cobra.Command, args []string) error {
			found, err := where.findWithTables(args, &scope)
			if err != nil {
				return err
			}
			if named := len(scope.Tables) > 0; newSource && (named || scope.Subscriber != "") {
				return fault.Usage("--new-source reloads all tables of all subscribers: name none")
			} else if !newSource && named == all {
				return fault.Usage("name the tables to reload, or give --all")
			}
			d := found.daemon()
			work := func(ctx context.Context) error { return d.Reload(ctx, scope) }
			if newSource {
				work = d.ReloadFromNewSource
			}
			if err := withProgress(command.Context(), d.Board, screen, work); command.Context().Err() != nil {
				return errors.New("interrupted: the daemon, or its next run, goes on with the reload")
			} else if err != nil {
				return err
			}
			fmt.Fprintln(screen, "Reloaded.")
			return nil
		},
	}
	command.Flags().BoolVar(&all, "all", false, "reload every table")
	command.Flags().BoolVar(&newSource, "new-source", false, "follow the other database that a source's URL now names, replacing the targets' rows")
	addScopeFlag(command, &scope)
	where.addFindFlags(command)
	return command
}
