package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"tailrace/internal/daemon"
	"tailrace/jobs/verify"
)

func verifyCommand() *cobra.Command {
	where := locator{outlineWillDo: daemonDoesTheWork}
	var request daemon.VerifyRequest
	var asJSON bool
	command := &cobra.Command{
		Use:   "verify [SOURCE TARGET] [TABLE...]",
		Short: "Compare the targets with their sources while both are in use",
		RunE: func(command *cobra.Command, args []string) error {
			found, err := where.findWithTables(args, &request.Scope)
			if err != nil {
				return err
			}
			reports, err := found.daemon().Verify(command.Context(), request)
			if asJSON && len(reports) > 0 {
				err = errors.Join(err, printJSON(command.OutOrStdout(), struct {
					Subscribers []verify.Report `json:"subscribers"`
				}{reports}))
			} else {
				printReports(command.OutOrStdout(), reports)
			}
			if err == nil && slices.ContainsFunc(reports, func(r verify.Report) bool { return !r.Sound() }) {
				return fmt.Errorf("not every table was found equal; to mend that:\n  %s", found.command("verify", repairArguments(request.Scope)...))
			}
			return err
		},
	}
	command.Flags().BoolVar(&request.Repair, "repair", false, "mend the rows that differ")
	command.Flags().BoolVar(&asJSON, "json", false, "print the result as JSON")
	addScopeFlag(command, &request.Scope)
	where.addFindFlags(command)
	return command
}

// repairArguments mend no more than what was compared.
func repairArguments(scope daemon.Scope) []string {
	arguments := []string{"--repair"}
	if scope.Subscriber != "" {
		arguments = append(arguments, "--subscriber", scope.Subscriber)
	}
	return append(arguments, scope.Tables...)
}

func printReports(out io.Writer, reports []verify.Report) {
	for _, report := range reports {
		if len(report.Tables) == 0 && len(reports) > 1 {
			continue // The tables that were named are other subscribers'.
		}
		fmt.Fprintf(out, "subscriber %s\n", report.Subscriber)
		for _, table := range report.Tables {
			fmt.Fprintf(out, "  %s: %s (%s)\n", printable(table.Name), table.Outcome, findings(&table))
			for _, difference := range table.Differences {
				line := difference.Kind + " " + difference.Key
				if len(difference.Columns) > 0 {
					line += ": " + strings.Join(difference.Columns, ", ")
				}
				fmt.Fprintf(out, "    %s\n", printable(line))
			}
		}
	}
}

func findings(table *verify.Table) string {
	if table.Reason != "" {
		return table.Reason
	}
	text := counted(table.SourceRows, "row")
	if table.Outcome != verify.Equal {
		text += "; "
		if table.Incomplete {
			text += fmt.Sprintf("%d at the target; at least ", table.TargetRows)
		}
		text += fmt.Sprintf("%d missing, %d extra, %d changed", table.Missing, table.Extra, table.Changed)
	}
	if table.Rejects > 0 {
		text += "; " + counted(table.Rejects, "value") + " in _tailrace_rejects"
	}
	return text
}
