package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"tailrace/config"
	"tailrace/internal/daemon"
	"tailrace/internal/fault"
)

const onceUsage = "stop when all that was committed before the start is in the targets"

func runCommand(screen *console) *cobra.Command {
	var where locator
	var once bool
	var only []string
	command := &cobra.Command{
		Use:   "run",
		Short: "Run the pipelines of a config file",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return errors.New("run takes no arguments: name a config with -c FILE, or use `tailrace sync SOURCE TARGET`")
			}
			return nil
		},
		RunE: func(command *cobra.Command, _ []string) error {
			found, err := where.fromFile()
			if err != nil {
				return err
			}
			d := found.daemon()
			if d.Attended, d.Only = screen.isTerminal, only; command.Flags().Changed("only") && len(only) == 0 {
				return fault.Usage("--only is empty: name some, or leave it out to run all")
			}
			return stream(command.Context(), found, d, once, screen)
		},
	}
	where.addFileFlag(command)
	command.Flags().BoolVar(&once, "once", false, onceUsage)
	command.Flags().StringSliceVar(&only, "only", nil, "run only the sources and subscribers of these `NAME,...`")
	return command
}

func stream(ctx context.Context, found pipeline, d *daemon.Daemon, once bool, screen *console) error {
	if once {
		installed := sync.OnceValues(func() ([]string, error) { return found.daemon().Installed(ctx) })
		if len(d.Only) == 0 {
			d.Captured = func() { _, _ = installed() } // The answer is then ready at the end.
		}
		work := d.Once
		if found.Listen != "" {
			work = withWeb(d.Board, func() *config.Config { return found.Config }, work)
		}
		err := finish(ctx, d, screen, work)
		if len(d.Only) == 0 && (err == nil || ctx.Err() == nil && hasCaptured(d.Board)) {
			sayWhatStays(installed, found, screen)
		}
		return err
	}
	supervisor := d.Supervisor()
	d.Beside = func(cfg *config.Config) []daemon.Task { return scheduledJobs(cfg, found.file, supervisor.Config) }
	err := withProgress(ctx, d.Board, screen, withWeb(d.Board, supervisor.Config, (&service{Supervisor: supervisor, board: d.Board, reread: found.reread}).run))
	if ctx.Err() == nil || err != nil && !errors.Is(err, context.Canceled) {
		return err
	}
	// Asking the sources what they keep could hold the stop up.
	if slices.ContainsFunc(supervisor.Config().Sources, func(s config.Source) bool { return !s.LeavesNothing() }) {
		fmt.Fprintf(screen, "Stopped. The next run resumes here. If there will be none, remove what Tailrace keeps at the source:\n  %s\n", found.command("teardown"))
	} else {
		fmt.Fprintln(screen, "Stopped. The next run resumes here.")
	}
	return nil
}
