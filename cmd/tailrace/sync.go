package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"tailrace/config"
	"tailrace/internal/fault"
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
			where.pair.ListenToken = os.Getenv("TAILRACE_LISTEN_TOKEN")
			found, err := where.fromPair(args)
			if err != nil {
				return err
			}
			d := found.daemon()
			d.Attended = true
			return remembering(where.pair, found.StateDir, func() error { return stream(command.Context(), found, d, once, screen) })
		},
	}
	command.Flags().BoolVar(&once, "once", false, onceUsage)
	where.addCaptureFlag(command)
	where.addTablesFlag(command)
	command.Flags().StringVar(&where.pair.Mode, "mode", "", "the `MODE` of all tables: mirror (default), soft_delete, history or changelog")
	where.addAdoptFlag(command)
	where.addStateFlag(command)
	command.Flags().StringVar(&where.pair.Listen, "listen", "", "the `ADDR` of the console and the metrics, or off; any but a loopback one needs $TAILRACE_LISTEN_TOKEN")
	return command
}

// remembering leaves the flags for other commands, unless this run is refused.
func remembering(flags config.PairOptions, stateDir string, run func() error) error {
	if status.IsRunning(stateDir) {
		return run()
	}
	earlier, _ := config.PairOptions{}.Recall(stateDir) // A damaged file is replaced.
	if err := flags.Remember(stateDir); err != nil {
		return err
	}
	err := run()
	if fault.IsUsage(err) {
		return errors.Join(err, earlier.Remember(stateDir))
	}
	return err
}
