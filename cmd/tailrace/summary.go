package main

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"tailrace/internal/daemon"
	"tailrace/internal/status"
)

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
