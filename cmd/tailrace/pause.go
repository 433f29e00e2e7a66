package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"tailrace/internal/daemon"
	"tailrace/internal/fault"
)

func pauseCommand(screen *console) *cobra.Command {
	return withSubject(&cobra.Command{
		Use:   "pause [SOURCE TARGET] NAME",
		Short: "Pause a source, a subscriber or a table until it is resumed",
		Long: `Pauses a source, a subscriber or the tables that NAME matches, whether or not the daemon runs.

The changes of a paused source or subscriber are kept, at the source or in the log.
A paused table is loaded again when it is resumed, so only a mirrored one can be paused.`,
		Example: `  tailrace pause warehouse
  tailrace pause public.orders --subscriber warehouse`,
	}, screen, "Paused", (*daemon.Daemon).Pause)
}

func resumeCommand(screen *console) *cobra.Command {
	return withSubject(&cobra.Command{
		Use:   "resume [SOURCE TARGET] NAME",
		Short: "End a pause, or start a stopped subscriber again",
	}, screen, "Resumed", (*daemon.Daemon).Resume)
}

func withSubject(command *cobra.Command, screen *console, done string, act func(*daemon.Daemon, context.Context, daemon.Subject) ([]string, error)) *cobra.Command {
	where := locator{outlineWillDo: always}
	var scope daemon.Scope
	command.RunE = func(command *cobra.Command, args []string) error {
		found, err := where.findWithTables(args, &scope)
		if err != nil {
			return err
		}
		subject := daemon.Subject{Subscriber: scope.Subscriber}
		if len(scope.Tables) == 1 && scope.Tables[0] != "" {
			subject.Name = scope.Tables[0]
		} else if len(scope.Tables) > 0 || scope.Subscriber == "" {
			return fault.Usage("name one source, subscriber or table pattern")
		}
		affected, err := act(found.daemon(), command.Context(), subject)
		if err != nil {
			return err
		}
		for _, name := range affected {
			fmt.Fprintf(screen, "%s %s.\n", done, printable(name))
		}
		if len(affected) == 0 {
			fmt.Fprintln(screen, "It was neither paused nor stopped.")
		} else if command.Name() == "pause" && subject.Subscriber == "" && found.Source(subject.Name) != nil {
			fmt.Fprintln(screen, "The database keeps its changes until it is resumed, which takes space there.")
		}
		return nil
	}
	addScopeFlag(command, &scope)
	where.addFindFlags(command)
	return command
}
