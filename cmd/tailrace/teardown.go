package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"tailrace/config"
	"tailrace/internal/status"
)

func teardownCommand() *cobra.Command {
	var where locator
	var yes bool
	command := &cobra.Command{
		Use:   "teardown [SOURCE TARGET]",
		Short: "Remove all that Tailrace put at the source",
		Args:  allowsPair,
		RunE: func(command *cobra.Command, args []string) error {
			ctx, out := command.Context(), command.ErrOrStderr()
			found, err := where.find(args)
			if err != nil {
				return err
			}
			if status.IsRunning(found.StateDir) {
				return errors.New("this pipeline is running: stop it first")
			}
			findCaptures(ctx, found)
			d := found.daemon()
			installed, err := d.Installed(ctx)
			if err != nil {
				return err
			}
			if len(installed) == 0 {
				fmt.Fprintln(out, "This pipeline has nothing at the source.")
				return d.Teardown(ctx)
			}
			fmt.Fprintf(out, "This will be removed from the source:\n%sThe targets keep their rows. A later run loads them again.\n", indented(installed))
			if !yes && !confirm(ctx, command.InOrStdin(), out) {
				return errors.New("nothing was removed: answer y, or give --yes")
			}
			if err := d.Teardown(ctx); err != nil {
				return err
			}
			fmt.Fprintln(out, "Removed.")
			return nil
		},
	}
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	where.addFindFlags(command)
	return command
}

// findCaptures sets each source's capture to the kind that is installed, since
// the state that would say so may be lost. Errors recur in the step that follows.
func findCaptures(ctx context.Context, found pipeline) {
	for i, source := range found.Sources {
		for _, capture := range []string{source.Capture, config.CaptureLog, config.CaptureTrigger} {
			source.Capture = capture
			trial := pipeline{Config: &config.Config{StateDir: found.StateDir, Sources: []config.Source{source}}}
			if installed, _ := trial.daemon().Installed(ctx); len(installed) > 0 {
				found.Sources[i].Capture = capture
				break
			}
		}
	}
}

func confirm(ctx context.Context, in io.Reader, out io.Writer) bool {
	fmt.Fprint(out, "Go on? [y/N] ")
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(in).ReadString('\n') // No answer is a no.
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		return false
	}
}
