package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/spf13/cobra"

	"tailrace/change"
	"tailrace/config"
	"tailrace/internal/daemon"
	"tailrace/internal/fault"
	"tailrace/publish"
	"tailrace/subscribe"
)

const (
	tailInterval = 50 * time.Millisecond
	// outputBuffer spares each wide row a system call of its own.
	outputBuffer = 64 << 10
)

type tailOptions struct {
	subscriber, format  string
	fromStart, noFollow bool
	once, keep          bool
}

func tailCommand() *cobra.Command {
	var where locator
	var options tailOptions
	command := &cobra.Command{
		Use:   "tail [SOURCE TARGET]",
		Short: "Print changes as JSON lines",
		Long:  "Print the changes that a daemon captures, as JSON lines. The rows of a load are not among them.",
		Args:  allowsPair,
		RunE: func(command *cobra.Command, args []string) error {
			found, err := where.find(args)
			if err != nil {
				return err
			}
			if options.once || options.keep {
				return pull(command.Context(), found, options, command.OutOrStdout())
			}
			return tail(command.Context(), found, options, command.OutOrStdout())
		},
	}
	command.Flags().StringVar(&options.subscriber, "subscriber", "", "print only the tables of the subscriber of this `NAME`")
	command.Flags().StringVar(&options.format, "format", "json", "the `FORMAT`: json, or debezium for the records that Kafka gets")
	command.Flags().BoolVar(&options.fromStart, "from-start", false, "begin with the oldest change that the log still holds")
	command.Flags().BoolVar(&options.noFollow, "no-follow", false, "print what the log holds now, and end")
	command.Flags().BoolVar(&options.once, "once", false, "print what changed since the subscriber's last pull, and move its cursor")
	command.Flags().BoolVar(&options.keep, "keep", false, "with --once, leave the cursor")
	where.addFindFlags(command)
	return command
}

// follower prints the log of one source.
type follower struct {
	reader *daemon.Tail
	end    change.Offset
	print  printer
}

func tail(ctx context.Context, found pipeline, options tailOptions, out io.Writer) error {
	sources, subscriber := found.Sources, new(config.Subscriber)
	if options.subscriber != "" {
		var err error
		if subscriber, err = found.subscriber(options.subscriber); err != nil {
			return err
		}
		sources = []config.Source{*found.Source(subscriber.Source)}
	}
	var followers []*follower
	for _, source := range sources {
		reader, err := found.daemon().OpenTail(ctx, &source, options.fromStart || options.noFollow)
		if err != nil {
			return err
		}
		defer reader.Close()
		f := &follower{reader: reader, end: math.MaxUint64}
		if options.noFollow {
			f.end = reader.Head
		}
		if err := found.daemon().CheckRulesByLog(ctx, subscriber); err != nil {
			return err
		}
		subscriber.Source = source.Name
		if f.print, err = printerOf(found.Config, *subscriber, options.format); err != nil {
			return err
		}
		followers = append(followers, f)
	}
	buffered := bufio.NewWriterSize(out, outputBuffer)
	return errors.Join(printLogs(ctx, followers, !options.noFollow, buffered), buffered.Flush())
}

func printLogs(ctx context.Context, followers []*follower, waits bool, out *bufio.Writer) error {
	for ctx.Err() == nil {
		idle := true
		for _, f := range followers {
			more, err := f.printTransaction(ctx, out)
			if errors.Is(err, publish.ErrNotRetained) {
				return fmt.Errorf("tail fell behind, and the daemon has deleted changes that were not printed: %w", err)
			} else if err != nil {
				return err
			}
			idle = idle && !more
		}
		if !idle {
			continue
		}
		if err := out.Flush(); err != nil || !waits && ctx.Err() == nil {
			return err
		}
		time.Sleep(tailInterval)
	}
	if !waits {
		return errInterrupted
	}
	return nil
}

// printTransaction reports whether there was one.
func (f *follower) printTransaction(ctx context.Context, out *bufio.Writer) (bool, error) {
	for f.reader.Offset() < f.end && ctx.Err() == nil {
		next, err := f.reader.Next()
		if next == nil {
			return false, err
		}
		if err := f.print(out, next); err != nil || next.Kind == change.Commit {
			return true, err
		}
	}
	return ctx.Err() != nil, nil
}

// printer writes what there is to say of a change.
type printer func(*bufio.Writer, *subscribe.Change) error

// writeLine splits no line between two writes, so that output which a signal or error ends can be read and appended to.
func writeLine(out *bufio.Writer, line []byte) error {
	if len(line) > out.Available() {
		if err := out.Flush(); err != nil {
			return err
		}
	}
	_, err := out.Write(line)
	return err
}

// printerOf prints what a subscriber gets of its source. With no URL it stands for none in particular.
func printerOf(cfg *config.Config, subscriber config.Subscriber, format string) (printer, error) {
	switch format {
	case "json":
		return jsonPrinter(subscriber), nil
	case "debezium":
		return debeziumPrinter(cfg, subscriber)
	default:
		return nil, fault.Usage("--format must be json or debezium")
	}
}
