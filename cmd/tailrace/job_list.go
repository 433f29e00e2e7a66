package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"tailrace/internal/fault"
	"tailrace/jobs/spec"
)

func jobListCommand() *cobra.Command {
	command := &cobra.Command{Use: "list [FILE|DIR]", Short: "List a job's steps, or a directory's jobs", Args: cobra.MaximumNArgs(1)}
	graph := command.Flags().Bool("graph", false, "draw the job's plan as Mermaid")
	command.RunE = func(command *cobra.Command, args []string) error {
		path, table := append(args, ".")[0], tabwriter.NewWriter(command.OutOrStdout(), 0, 0, 2, ' ', 0)
		defer table.Flush()
		if info, err := os.Stat(path); err == nil && info.IsDir() && !*graph {
			return listJobs(table, path)
		} else if err == nil && info.IsDir() {
			return fault.Usage("--graph draws one job: name its file")
		}
		job, err := spec.Load(path)
		if err != nil {
			return fault.Usage("%w", err)
		} else if *graph {
			_, err = fmt.Fprint(command.OutOrStdout(), job.Mermaid())
			return err
		}
		listSteps(table, job.Steps, "")
		return nil
	}
	return command
}

// listJobs passes over the YAML files that have no steps, such as configs and groups of variables.
func listJobs(table io.Writer, dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if extension := filepath.Ext(entry.Name()); extension != ".yaml" && extension != ".yml" {
			continue
		}
		job, problem := spec.Load(filepath.Join(dir, entry.Name()))
		if problem == nil {
			fmt.Fprintf(table, "%s\t%s\t%s\n", entry.Name(), counted(int64(len(job.Steps)), "step"), firstLine(job.Description))
		} else if job == nil || job.Steps != nil {
			err = errors.Join(err, fault.Usage("%w", problem))
		}
	}
	return err
}

func listSteps(table io.Writer, steps []*spec.Step, indent string) {
	for _, step := range steps {
		fmt.Fprintf(table, "%s%s\t%s\t%s\n", indent, step.Name, step.Kind(), firstLine(step.Description))
		listSteps(table, step.Children(), indent+"  ")
	}
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}
