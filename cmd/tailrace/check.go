package main

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"tailrace/internal/daemon"
)

func checkCommand() *cobra.Command {
	var where locator
	var sqlOnly bool
	command := &cobra.Command{
		Use:   "check [SOURCE TARGET]",
		Short: "Say what Tailrace would do and what is missing, changing nothing",
		Args:  allowsPair,
		RunE: func(command *cobra.Command, args []string) error {
			found, err := where.find(args)
			if err != nil {
				return err
			}
			findings, err := found.daemon().Check(command.Context())
			var problems int64
			for _, finding := range findings {
				problems += int64(len(finding.Plan.Problems))
				if sqlOnly {
					printScript(command.OutOrStdout(), finding, found.StateDir)
					printProblems(command.ErrOrStderr(), finding.Name+": ", finding.Plan.Problems)
				} else {
					printFinding(command.OutOrStdout(), finding)
				}
			}
			// The script is the fix for missing rights, so having printed it is a success.
			if err == nil && problems > 0 && (!sqlOnly || !hasSetup(findings)) {
				return fmt.Errorf("found %s", counted(problems, "problem"))
			}
			return err
		},
	}
	command.Flags().BoolVar(&sqlOnly, "sql", false, "print only the set-up SQL, for an administrator to review and run")
	where.addFindFlags(command)
	where.addCaptureFlag(command)
	where.addTablesFlag(command)
	where.addAdoptFlag(command)
	return command
}

func hasSetup(findings []daemon.Finding) bool {
	for _, finding := range findings {
		if len(finding.Plan.Setup) > 0 {
			return true
		}
	}
	return false
}

// printScript says whom the script is for, since it is often printed in one place and used in another.
func printScript(out io.Writer, finding daemon.Finding, stateDir string) {
	if len(finding.Plan.Setup) == 0 {
		return
	}
	host, _ := os.Hostname() // With none, the directory has to do.
	fmt.Fprintf(out, `-- %s: the set-up of pipeline %s.
-- Printed on host %q for the state directory %q.
-- To run Tailrace on another host or with another directory, give the source this key in the config:
--   pipeline_id: "%[2]s"
%[5]s
`, finding.Name, finding.Pipeline, host, stateDir, strings.Join(finding.Plan.Setup, "\n"))
}

func printProblems(out io.Writer, prefix string, problems []error) {
	for _, problem := range problems {
		fmt.Fprintf(out, "%sproblem: %v\n", prefix, problem)
	}
}

func printFinding(out io.Writer, finding daemon.Finding) {
	plan, verdict := finding.Plan, "ready"
	if len(plan.Problems) > 0 {
		verdict = "not ready"
	}
	fmt.Fprintf(out, "%s: %s\n", finding.Name, verdict)
	for _, note := range plan.Notes {
		fmt.Fprintf(out, "  %s\n", printable(note))
	}
	for _, table := range plan.Tables {
		switch name := printable(table.String()); {
		case table.Unstreamed != "":
			fmt.Fprintf(out, "  table %s, refreshed by reload: %s\n", name, table.Unstreamed)
		case len(table.Key) == 0:
			fmt.Fprintf(out, "  table %s (no primary key)\n", name)
		default:
			fmt.Fprintf(out, "  table %s\n", name)
		}
	}
	if len(plan.Setup) > 0 {
		fmt.Fprintf(out, "  set-up: %s to run, which --sql prints\n", counted(int64(len(plan.Setup)), "statement"))
	}
	for _, warning := range plan.Warnings {
		fmt.Fprintf(out, "  warning: %s\n", printable(warning))
	}
	printProblems(out, "  ", plan.Problems)
}
