package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"tailrace/internal/status"
)

func statusCommand() *cobra.Command {
	where := locator{outlineWillDo: always}
	var asJSON bool
	var limit lagLimit
	command := &cobra.Command{
		Use:   "status [SOURCE TARGET]",
		Short: "Show the state, lag and last error of each source, subscriber and table",
		Args:  allowsPair,
		RunE: func(command *cobra.Command, args []string) error {
			found, err := where.find(args)
			if err != nil {
				return err
			}
			published, pauses, err := found.daemon().Status(command.Context())
			if err != nil {
				return err
			} else if !published.Running {
				found.markPauses(&published.Report, pauses)
			}
			if asJSON {
				err = printJSON(command.OutOrStdout(), published)
			} else {
				err = printStatus(command.OutOrStdout(), found.StateDir, published)
			}
			limit.given = command.Flags().Changed("max-lag")
			return errors.Join(err, printConcerns(command.ErrOrStderr(), append(found.pauseConcerns(pauses), found.concerns(published, limit)...)))
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	command.Flags().DurationVar(&limit.Duration, "max-lag", 5*time.Minute, "exit with 1 above this `LAG`; 0 allows any")
	where.addFindFlags(command)
	return command
}

// printConcerns returns an error if any is a failure.
func printConcerns(out io.Writer, concerns []concern) error {
	var failures int64
	for _, c := range concerns {
		fmt.Fprintf(out, "\nThe %s.\n", printable(c.text))
		if c.intended {
			fmt.Fprintf(out, "  To go on: %s\n", printable(c.remedy))
			continue
		}
		if failures++; c.remedy != "" {
			fmt.Fprintf(out, "  Once the cause is mended: %s\n", printable(c.remedy))
		}
	}
	if failures > 0 {
		return fmt.Errorf("found %s", counted(failures, "problem"))
	}
	return nil
}

func printJSON[Document any](out io.Writer, document Document) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(document)
}

func printStatus(out io.Writer, stateDir string, published status.Published) error {
	columns := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	switch {
	case published.Running:
		fmt.Fprintln(columns, "Tailrace is running.")
	case published.Written.IsZero():
		fmt.Fprintln(columns, "Tailrace has not run this pipeline yet.")
	default:
		fmt.Fprintf(columns, "Tailrace is not running. This is how things stood at %s.\n", published.Written.Local().Format(time.DateTime))
	}
	fmt.Fprintln(columns, "State directory:", stateDir)
	if published.Running && published.Console != "" {
		fmt.Fprintln(columns, "Console:", published.Console)
	}
	if published.Refused != "" {
		fmt.Fprintln(columns, "The last config was refused, and the old one is in force:", printable(published.Refused))
	}
	for _, source := range published.Sources {
		fmt.Fprintf(columns, "\nSource %s: %s, offset %d, log %s\n", source.Name, source.State, source.Offset, humanize.Bytes(uint64(source.LogBytes)))
		printNote(columns, "run by", source.Holder)
		printNote(columns, "waiting", source.Waiting)
		printNote(columns, "warning", source.Warning)
		printNote(columns, "last error", source.LastError)
	}
	for _, subscriber := range published.Subscribers {
		fmt.Fprintf(columns, "\nSubscriber %s of %s: %s, offset %d, lag %s\n",
			subscriber.Name, subscriber.Source, subscriber.State, subscriber.Offset, lag(subscriber.LagSeconds))
		printNote(columns, "run by", subscriber.Holder)
		printNote(columns, "last error", subscriber.LastError)
		printNote(columns, "verified", verification(subscriber.Verified))
		if len(subscriber.Tables) > 0 {
			fmt.Fprintln(columns, "  TABLE\tAT TARGET\tLOADED\tCHANGES\tREJECTS\tSTATE")
		}
		for _, table := range subscriber.Tables {
			printTable(columns, table)
		}
	}
	return columns.Flush()
}

func printNote(out io.Writer, label, text string) {
	if text != "" {
		fmt.Fprintf(out, "  %s: %s\n", label, printable(text))
	}
}

func verification(last *status.Verification) string {
	if last == nil {
		return ""
	}
	text := last.At.Local().Format(time.DateTime)
	if len(last.Different) > 0 {
		text += "; different: " + strings.Join(last.Different, ", ")
	}
	if len(last.Unchecked) > 0 {
		text += "; unchecked: " + strings.Join(last.Unchecked, ", ")
	}
	if len(last.Different)+len(last.Unchecked) == 0 {
		text += "; all tables equal"
	}
	return text
}

func printTable(out io.Writer, table status.Table) {
	loaded, state := humanize.Comma(table.RowsLoaded), string(table.State)
	if table.State == status.Loading && table.RowsEstimated > table.RowsLoaded {
		loaded += " of about " + humanize.Comma(table.RowsEstimated)
	}
	if table.Reason != "" {
		state += ": " + printable(table.Reason)
	}
	fmt.Fprintf(out, "  %s\t%s\t%s\t%s\t%s\t%s\n",
		printable(table.Name), printable(cmp.Or(table.Target, "-")), loaded, humanize.Comma(table.Changes), humanize.Comma(table.Rejects), state)
}
