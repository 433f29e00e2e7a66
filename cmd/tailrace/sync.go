package main

import (
	"github.com/spf13/cobra"

	"tailrace/internal/status"
)

func syncCommand(screen *console) *cobra.Command {
	var where locator
	var once bool
	command := &cobra.Command{
		Use:   "sync SOURCE TARGET",
		Short: "Load a database into another, then stream its changes",
		Example: `  tailrace sync postgres://me@localhost/shop duckdb:warehouse.duckdb
  tailrace sync --once --tables 'order*,!orders_old' sqlite:shop.db postgres://me@localhost/warehouse`,
		Args: needsPair,
		RunE: func(command *cobra.Command, args []string) error {
			found, err := where.fromPair(args)
			if err != nil {
				return err
			}
			// If another daemon has the directory, this one is about to be refused.
			if published, _ := status.Read(found.StateDir); !published.Running {
				if err := where.pair.Remember(found.StateDir); err != nil {
					return err
				}
			}
			d := found.daemon()
			d.Attended = true
			return stream(command.Context(), found, d, once, screen)
		},
	}
	command.Flags().BoolVar(&once, "once", false, onceUsage)
	where.addCaptureFlag(command)
	where.addTablesFlag(command)
	where.addAdoptFlag(command)
	where.addStateFlag(command)
	return command
}
