package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"tailrace/config"
	"tailrace/engines"
	"tailrace/internal/daemon"
	"tailrace/jobs"
)

func newRunner() *jobs.Runner {
	return &jobs.Runner{Engines: engines.Jobs, Pipeline: caughtUpPipeline}
}

func caughtUpPipeline(ctx context.Context, path, name string) (*config.Config, error) {
	cfg, err := config.Load(ctx, path, new(contextFlags).loader())
	if err != nil {
		return nil, err
	}
	return cfg, catchUp(ctx, cfg, name)
}

// catchUp leaves an unknown subscriber for the job to report.
func catchUp(ctx context.Context, cfg *config.Config, name string) error {
	subscriber := cfg.Subscriber(name)
	if subscriber == nil {
		return nil
	} else if err := requireOwner(cfg.StateDir); err != nil {
		return err
	}
	return pipeline{Config: cfg}.daemon().CatchUp(ctx, subscriber.Source)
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
