package main

import (
	"database/sql"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"tailrace/config"
	"tailrace/engines"
	"tailrace/internal/demo"
	"tailrace/internal/fault"
)

func demoCommand(screen *console) *cobra.Command {
	show := demo.Demo{Engines: engines.Daemon, Warehouse: config.DuckDB}
	command := &cobra.Command{
		Use:   "demo",
		Short: "Watch a small SQLite shop stream into a DuckDB warehouse",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if show.Duration <= 0 {
				return fault.Usage("--duration must be above zero, as in 10s")
			}
			show.Out = command.OutOrStdout()
			show.Redraws = newConsole(os.Stdout).isTerminal
			show.Logger = slog.New(slog.NewTextHandler(screen, &slog.HandlerOptions{Level: slog.LevelWarn}))
			if !slices.Contains(sql.Drivers(), config.DuckDB) {
				show.Warehouse = config.SQLite
				fmt.Fprintln(screen, "This build has no DuckDB, which needs a C compiler, so the warehouse is SQLite.")
			}
			if show.Dir == "" {
				if show.Dir, err = os.MkdirTemp("", "tailrace-demo-"); err != nil {
					return err
				}
				defer os.RemoveAll(show.Dir)
			}
			if err := show.Run(command.Context()); err != nil {
				return fmt.Errorf("demo: %w", err)
			}
			return nil
		},
	}
	command.Flags().DurationVar(&show.Duration, "duration", 10*time.Second, "how long the shop takes orders")
	command.Flags().StringVar(&show.Dir, "dir", "", "keep the two databases in this new or empty `DIR`")
	return command
}
