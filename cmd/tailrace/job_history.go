package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"tailrace/jobs"
)

func jobHistoryCommand() *cobra.Command {
	command := &cobra.Command{Use: "history FILE", Short: "List a job's runs, and the steps of the last", Args: cobra.ExactArgs(1)}
	asJSON := command.Flags().Bool("json", false, "print each run with its steps as a line of JSON")
	return withRunner(command, func(_ context.Context, runner *jobs.Runner, args []string) error {
		runs, err := runner.History(args[0])
		if *asJSON {
			for _, run := range runs {
				err = cmp.Or(err, json.NewEncoder(runner.Stdout).Encode(run))
			}
		} else if len(runs) > 0 {
			printHistory(runner.Stdout, runs)
		} else if err == nil {
			fmt.Fprintln(command.ErrOrStderr(), "The job has not run yet. For the runs of a daemon, give its state_dir as --state-dir.")
		}
		return err
	})
}

func printHistory(output io.Writer, runs []*jobs.RunRecord) {
	table := tabwriter.NewWriter(output, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintln(table, "BEGAN\tTOOK\tSTATUS\tERROR")
	for _, run := range runs {
		status, took := "ok", run.Ended.Sub(run.Began).Round(time.Millisecond).String()
		if run.Ended.IsZero() {
			status, took = "running or killed", ""
		} else if run.Error != "" {
			status = "failed"
		}
		if run.Resumed > 0 {
			status += ", resumed"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", run.Began.Local().Format(time.DateTime), took, status, firstLine(run.Error))
	}
	fmt.Fprintln(table, "\nSTEP OF THE LAST RUN\tTOOK\tSTATUS\tREAD\tINSERTED\tUPDATED\tDELETED\tREJECTED\tMESSAGE")
	for _, s := range runs[len(runs)-1].Steps {
		fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%d\t%d\t%d\t%d\t%s\n",
			s.Path, s.Took.Round(time.Millisecond), s.Status, s.Read, s.Inserted, s.Updated, s.Deleted, s.Rejected, firstLine(s.Error))
	}
}
