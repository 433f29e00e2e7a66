package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"tailrace/config"
	"tailrace/engines"
	"tailrace/internal/daemon"
	"tailrace/internal/fault"
	"tailrace/jobs"
	"tailrace/jobs/spec"
)

func newRunner() *jobs.Runner {
	return &jobs.Runner{Engines: engines.Jobs, Pipeline: caughtUpPipeline}
}

func caughtUpPipeline(ctx context.Context, path, name string) (*config.Config, error) {
	cfg, err := config.Load(ctx, path, new(contextFlags).loader())
	if err != nil || cfg.Subscriber(name) == nil {
		return cfg, err
	} else if err := requireOwner(cfg.StateDir); err != nil {
		return nil, err
	}
	return cfg, pipeline{Config: cfg}.daemon().CatchUp(ctx, cfg.Subscriber(name).Source)
}

func jobCommand() *cobra.Command {
	return commandGroup("job", "Run batch jobs that are written in YAML", jobRunCommand(), jobCheckCommand(), jobListCommand(), jobPreviewCommand(), jobHistoryCommand())
}

// withRunner gives a command the flags that all jobs take.
func withRunner(command *cobra.Command, work func(context.Context, *jobs.Runner, []string) error) *cobra.Command {
	var variables contextFlags
	runner := newRunner()
	variables.add(command)
	command.Flags().StringVar(&runner.StateDir, "state-dir", "", "the `DIR` for the history of runs (default .tailrace beside the job)")
	command.RunE = func(command *cobra.Command, args []string) error {
		if runner.StateDir != "" {
			if err := actAsOwner(runner.StateDir); err != nil {
				return err
			}
		}
		runner.Context, runner.Stdout = variables.overrides, command.OutOrStdout()
		return work(command.Context(), runner, args)
	}
	return command
}

func jobRunCommand() *cobra.Command {
	command := &cobra.Command{Use: "run FILE", Short: "Check a job, then run it", Args: cobra.ExactArgs(1)}
	resume := command.Flags().Bool("resume", false, "continue the last run, which has failed, without the steps that it has done")
	return withRunner(command, func(ctx context.Context, runner *jobs.Runner, args []string) error {
		stopProfile, err := daemon.StartProfile()
		if err != nil {
			return err
		}
		defer stopProfile()
		if *resume {
			err = runner.Resume(ctx, args[0])
		} else {
			err = runner.Run(ctx, args[0])
		}
		if err != nil && ctx.Err() != nil {
			return errors.New("interrupted before the end: continue with `tailrace job run --resume`")
		}
		return err
	})
}

func jobCheckCommand() *cobra.Command {
	command := &cobra.Command{Use: "check FILE...", Short: "Check jobs and their children, and run nothing", Args: cobra.MinimumNArgs(1)}
	offline := command.Flags().Bool("offline", false, "do not look at the databases and files that steps read and write")
	return withRunner(command, func(ctx context.Context, runner *jobs.Runner, paths []string) (err error) {
		check, verdict := runner.CheckData, "no mistakes found"
		if *offline {
			check, verdict = runner.Check, verdict+"; its databases and files were not looked at"
		}
		for _, path := range paths {
			if mistakes := check(ctx, path); mistakes != nil {
				err = errors.Join(err, mistakes)
			} else {
				fmt.Fprintf(command.ErrOrStderr(), "%s: %s.\n", printable(path), verdict)
			}
		}
		return err
	})
}

func jobPreviewCommand() *cobra.Command {
	command := &cobra.Command{Use: "preview FILE STEP", Short: "Show a step's first rows, and write nothing", Args: cobra.ExactArgs(2)}
	rows := command.Flags().Uint16P("rows", "n", 10, "show `N` rows of each output")
	return withRunner(command, func(ctx context.Context, runner *jobs.Runner, args []string) error {
		return runner.Preview(ctx, args[0], args[1], int(*rows))
	})
}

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

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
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
