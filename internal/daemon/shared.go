package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"tailrace/change"
	"tailrace/config"
	"tailrace/internal/fault"
	"tailrace/publish/kafka"
)

// What the holders of units store in Kafka, beside the log.
const (
	identityValue = "identity"
	statusValue   = "status"
	cursorValue   = "cursor"
	progressValue = "progress"
)

// withLog connects to a source's topics for the time of work. Unless it is to create them, its error may be [kafka.ErrNoLog].
func withLog(ctx context.Context, source *config.Source, create bool, work func(*kafka.Log) error) error {
	topics, err := kafka.At(source.Log.Resolve)
	var log *kafka.Log
	if err == nil {
		log, err = topics.Open(ctx, create)
	}
	if err != nil {
		return fmt.Errorf("the log: %w", err)
	}
	defer log.Close()
	return work(log)
}

// eachLog visits the logs in Kafka that exist.
func (d *Daemon) eachLog(ctx context.Context, visit func(*config.Source, *kafka.Log) error) error {
	for _, source := range d.sharedSources() {
		err := withLog(ctx, source, false, func(log *kafka.Log) error { return visit(source, log) })
		if err != nil && !errors.Is(err, kafka.ErrNoLog) {
			return fmt.Errorf("%s: %w", title("source", source.Name), err)
		}
	}
	return nil
}

func (d *Daemon) sharedSources() (found []*config.Source) {
	for i := range d.Config.Sources {
		if d.Config.Sources[i].InKafka() {
			found = append(found, &d.Config.Sources[i])
		}
	}
	return found
}

// runs reports whether a source or subscriber of that name is this daemon's to run.
func (d *Daemon) runs(name string) bool { return len(d.Only) == 0 || slices.Contains(d.Only, name) }

// checkPlacement refuses names that match nothing, and those that would part a log on disk from its readers.
func (d *Daemon) checkPlacement() error {
	var problems []error
	for _, name := range d.Only {
		if subscriber := d.Config.Subscriber(name); subscriber == nil && d.Config.Source(name) == nil {
			problems = append(problems, fault.Usage("--only: there is no source or subscriber %q", name))
		} else if d.Config.Source(name) == nil && subscriber.Engine() == config.Pull && d.Config.Source(subscriber.Source).InKafka() {
			problems = append(problems, fault.Usage("--only: no daemon runs subscriber %s, whose consumer pulls its changes: leave it out", name))
		}
	}
	for i := range d.Config.Sources {
		source := &d.Config.Sources[i]
		if source.InKafka() {
			if _, err := kafka.At(source.Log.Resolve); err != nil {
				problems = append(problems, fmt.Errorf("%s: the log: %w", title("source", source.Name), err))
			}
			continue
		}
		for _, subscriber := range d.subscribersOf(source) {
			if d.runs(subscriber.Name) != d.runs(source.Name) {
				problems = append(problems, fault.Usage("--only: source %s and subscriber %s share a log on the local disk: "+
					"name both or neither, or give the source `log: kafka://BROKER/TOPIC`", source.Name, subscriber.Name))
			}
		}
	}
	return errors.Join(problems...)
}

// loggedTables reads the tables at the head of a log, which a daemon may be writing. A log that does not exist has none.
func (d *Daemon) loggedTables(ctx context.Context, source *config.Source) (tables []*change.Table, err error) {
	if !source.InKafka() {
		tables, err = tablesOnDisk(logDir(d.Config, source.Name))
	} else {
		err = withLog(ctx, source, false, func(log *kafka.Log) error {
			head, err := log.Head(ctx)
			tables = head.Catalog.Sorted()
			return err
		})
	}
	if errors.Is(err, os.ErrNotExist) || errors.Is(err, kafka.ErrNoLog) {
		return nil, nil
	}
	return tables, err
}

// forget has remove take a pipeline's objects from its source, and then deletes its log, which nothing could continue.
func (d *Daemon) forget(ctx context.Context, source *config.Source, remove func() error) (err error) {
	if source.InKafka() {
		err = withLog(ctx, source, false, func(log *kafka.Log) error {
			lease, err := log.Acquire(ctx, kafka.Source, false)
			if err != nil {
				return err
			}
			defer lease.Release()
			p := &post{Daemon: d, source: source}
			_ = p.evict(p.wearing(ctx, log)) // If that matters, remove says so.
			if err := remove(); err != nil {
				return err
			}
			return lease.Destroy(ctx)
		})
	}
	if !source.InKafka() || errors.Is(err, kafka.ErrNoLog) {
		err = remove()
	}
	if err != nil {
		return stopFirst(err)
	}
	return os.RemoveAll(sourceDir(d.Config, source.Name))
}

func stopFirst(err error) error {
	if _, held := errors.AsType[kafka.HeldError](err); held {
		return fmt.Errorf("%w: stop that and its standbys first", err)
	}
	return err
}

// unitOf is the subscriber's, or without one the source's.
func unitOf(subscriber *config.Subscriber) kafka.Unit {
	if subscriber == nil {
		return kafka.Source
	}
	return kafka.Subscriber(subscriber.Name)
}

// ended returns why ctx has ended, if it has, since that explains whatever followed.
func ended(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	return cmp.Or(context.Cause(ctx), err)
}
