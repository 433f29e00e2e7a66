package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"tailrace/config"
	"tailrace/internal/daemon"
	"tailrace/internal/fault"
	"tailrace/internal/status"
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

func withProgress(ctx context.Context, board *status.Board, screen *console, work func(context.Context) error) error {
	showing, stop := context.WithCancel(ctx)
	var group sync.WaitGroup
	defer group.Wait()
	defer stop()
	group.Go(func() { showProgress(showing, board, screen) })
	return work(ctx)
}

// finish does work that has an end, and sums it up.
func finish(ctx context.Context, d *daemon.Daemon, screen *console, work func(context.Context) error) error {
	start := time.Now()
	err := withProgress(ctx, d.Board, screen, work)
	if ctx.Err() != nil {
		return errInterrupted
	} else if err != nil {
		return err
	}
	for _, subscriber := range d.Board.Report().Subscribers {
		fmt.Fprintf(screen, "%s: %s in %s.\n", subscriber.Name, totals(subscriber.Tables), time.Since(start).Round(10*time.Millisecond))
	}
	return nil
}

func totals(tables []status.Table) string {
	var sum status.Table
	for _, table := range tables {
		sum.RowsLoaded += table.RowsLoaded
		sum.Changes += table.Changes
		sum.Rejects += table.Rejects
	}
	text := fmt.Sprintf("%s, %s loaded, %s applied", counted(int64(len(tables)), "table"), counted(sum.RowsLoaded, "row"), counted(sum.Changes, "change"))
	if sum.Rejects > 0 {
		text += ", " + counted(sum.Rejects, "value") + " set aside"
	}
	return text
}

func counted(count int64, noun string) string {
	return humanize.Comma(count) + " " + english.PluralWord(int(count), noun, "")
}

// hasCaptured reports whether all sources were set up and still answer, so that a failure lies elsewhere.
func hasCaptured(board *status.Board) bool {
	sources := board.Report().Sources
	return len(sources) > 0 && !slices.ContainsFunc(sources, func(s status.Source) bool { return s.Offset == 0 || s.LastError != "" })
}

func sayWhatStays(list func() ([]string, error), found pipeline, screen *console) {
	installed, err := list()
	switch {
	case err != nil:
		slog.Warn("cannot list what stays at the source", "error", err)
	case len(installed) == 0:
		fmt.Fprintln(screen, "Nothing stays at the source. If it drops its log of changes before the next run, that run loads the tables again.")
		return
	default:
		fmt.Fprintf(screen, "So that the next run can resume, this stays at the source:\n%s", indented(installed))
	}
	fmt.Fprintf(screen, "The source keeps its changes until then. If there will be no next run:\n  %s\n", found.command("teardown"))
}

func indented(lines []string) string { return "  " + strings.Join(lines, "\n  ") + "\n" }
