package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"

	"tailrace/config"
	"tailrace/internal/fault"
	"tailrace/subscribe"
)

// pull prints what a subscriber has not had yet.
func pull(ctx context.Context, found pipeline, options tailOptions, out io.Writer) error {
	if !options.once || options.subscriber == "" || options.fromStart || options.noFollow {
		return fault.Usage("a pull is --subscriber NAME --once [--keep], without --from-start or --no-follow")
	} else if !options.keep && wasClosed(out) {
		return fault.Usage("standard output is closed, so the changes would be lost: to pass over them, redirect it with >/dev/null")
	}
	subscriber, err := found.subscriber(options.subscriber)
	if err != nil {
		return err
	} else if subscriber.Engine() != config.Pull {
		return fault.Usage(`subscriber %s has a target of its own: to pull changes, add one with url: "pull:"`, subscriber.Name)
	}
	write, err := printerOf(found.Config, *subscriber, options.format)
	if err != nil {
		return err
	}
	return found.daemon().Pull(ctx, subscriber, func(ctx context.Context, consumer *subscribe.Consumer) error {
		if found.Source(subscriber.Source).NewColumns == config.Ignore {
			consumer.IgnoreNewColumns()
		}
		buffered := bufio.NewWriterSize(out, outputBuffer)
		end, err := consumer.Read(ctx, consumer.Cursor(), func(c *subscribe.Change) error { return write(buffered, c) })
		if err != nil {
			return err
		}
		if err := flushToDisk(buffered, out); err != nil || options.keep {
			return err
		}
		return consumer.Move(end)
	})
}

// wasClosed knows the null device that Go's runtime puts in the place of a closed output: unlike a shell's, it can be read.
func wasClosed(out io.Writer) bool {
	file, is := out.(*os.File)
	if !is {
		return false
	}
	info, _ := file.Stat()
	if null, _ := os.Stat(os.DevNull); !os.SameFile(info, null) {
		return false
	}
	_, err := file.Read(make([]byte, 1))
	return errors.Is(err, io.EOF)
}

// flushToDisk also syncs output that goes to a file, which would otherwise be less durable than the cursor.
func flushToDisk(buffered *bufio.Writer, out io.Writer) error {
	if err := buffered.Flush(); err != nil {
		return err
	}
	if file, is := out.(*os.File); is {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return file.Sync()
		}
	}
	return nil
}
