package daemon

import (
	"context"
	"errors"
	"fmt"

	"tailrace/config"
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
			return named("source", source.Name, err)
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
