package daemon

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"tailrace/config"
	"tailrace/internal/fault"
	"tailrace/publish"
	"tailrace/publish/kafka"
)

// identityOf returns the identity that is stored, here or in Kafka, or else derives one.
func (d *Daemon) identityOf(ctx context.Context, source *config.Source) (id identity, err error) {
	if !source.InKafka() {
		id, _, err = localIdentity(d.Config, source)
		return id, err
	}
	err = withLog(ctx, source, false, func(log *kafka.Log) (err error) {
		id, err = d.sharedIdentity(source, log.Name, log.Value(kafka.Source, identityValue))
		return err
	})
	if !errors.Is(err, kafka.ErrNoLog) {
		return id, err
	}
	topics, _ := kafka.At(source.Log.Resolve) // It has just been read.
	name, err := topics.Name(ctx)
	if err == nil {
		id, err = d.sharedIdentity(source, name, nil)
	}
	return id, err
}

// sharedIdentity reads what a topic has stored. If that is nothing, a pipeline that had its log elsewhere keeps its objects at the source.
func (d *Daemon) sharedIdentity(source *config.Source, topic string, content []byte) (identity, error) {
	id, _, err := decodeIdentity(content, source, "the log's identity", topic)
	if content == nil {
		if local, stored, err := localIdentity(d.Config, source); err != nil {
			return id, err
		} else if stored && local.Topic == topic {
			id.Pipeline = local.Pipeline // The rest went with the log, as in a teardown.
		} else if stored {
			id = local
		}
	}
	id.Topic = topic
	return id, err
}

// followIdentity is a standby's part in keeping track of the pipeline's objects at the source.
func (p *post) followIdentity(ctx context.Context, log *kafka.Log) error {
	for log.Value(kafka.Source, identityValue) == nil {
		if log.IsFree(kafka.Source) || !sleep(ctx, reportEvery) {
			return ctx.Err()
		}
	}
	id, err := p.vetIdentity(ctx, log)
	if err != nil {
		return err
	}
	return p.copyIdentity(id)
}

// vetIdentity returns the log's, unless this host knows of objects at the source that nothing would then read or remove.
func (p *post) vetIdentity(ctx context.Context, log *kafka.Log) (identity, error) {
	id, err := p.sharedIdentity(p.source, log.Name, log.Value(kafka.Source, identityValue))
	local, stored, localErr := localIdentity(p.Config, p.source)
	if err = cmp.Or(err, localErr); err != nil || !stored || local.Pipeline == id.Pipeline {
		return id, err
	}
	source, err := p.sourceOf(p.source, local, &selection{config: p.source})
	if err != nil {
		return id, err
	}
	left, err := source.Installed(ctx)
	if len(left) > 0 {
		err = fault.Usage("the topic belongs to another pipeline than %s does, whose objects at the source (%s) would keep its changes for good: "+
			"run `tailrace teardown` on this host with a config that has only this source, and no `log`", p.Config.StateDir, strings.Join(left, "; "))
	}
	return id, err
}

// copyIdentity also deletes a log that was on this disk before, which would pass for a current one.
func (p *post) copyIdentity(id identity) error {
	if err := publish.Remove(logDir(p.Config, p.source.Name)); err != nil {
		return err
	}
	return writeState(identityPath(p.Config, p.source.Name), id)
}
