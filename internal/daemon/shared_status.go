package daemon

import (
	"context"
	"encoding/json"
	"slices"

	"tailrace/config"
	"tailrace/internal/status"
	"tailrace/publish/kafka"
)

// Status returns what the daemon here last published, and for logs in Kafka what the daemons on all hosts did.
func (d *Daemon) Status(ctx context.Context) (published status.Published, pauses Pauses, err error) {
	if published, err = status.Read(d.Config.StateDir); err != nil {
		return published, pauses, err
	} else if pauses, err = readPauses(d.Config.StateDir); err != nil {
		return published, pauses, err
	}
	err = d.eachLog(ctx, func(source *config.Source, log *kafka.Log) error {
		pauses.replace(d.Config, source.Name, sharedPauses(log))
		here := published.Report
		published.Sources = slices.DeleteFunc(slices.Clone(here.Sources), func(s status.Source) bool { return s.Name == source.Name })
		published.Subscribers = slices.DeleteFunc(slices.Clone(here.Subscribers), func(s status.Subscriber) bool { return s.Source == source.Name })
		for _, subscriber := range append([]*config.Subscriber{nil}, d.subscribersOf(source)...) {
			holder, err := log.Holder(ctx, unitOf(subscriber))
			if err != nil {
				return err
			}
			var stored status.Published
			_ = json.Unmarshal(log.Value(unitOf(subscriber), statusValue), &stored) // One that has never run has none.
			if published.Running = published.Running || holder != ""; stored.Written.After(published.Written) {
				published.Written = stored.Written
			}
			if subscriber == nil {
				published.Sources = append(published.Sources, sharedSource(source, holder, append(stored.Sources, here.Sources...), pauses))
			} else {
				published.Subscribers = append(published.Subscribers,
					sharedSubscriber(subscriber, holder, append(stored.Subscribers, here.Subscribers...), pauses))
			}
		}
		return nil
	})
	return published, pauses, err
}

// sharedSource makes one entry of the stored one and this host's, which knows why a tenure does not begin.
func sharedSource(cfg *config.Source, holder string, entries []status.Source, pauses Pauses) status.Source {
	entries = slices.DeleteFunc(entries, func(s status.Source) bool { return s.Name != cfg.Name || s.State == status.Standby })
	entries = append(entries, status.Source{Name: cfg.Name, Engine: cfg.Engine(), State: status.Starting})
	entry := entries[0]
	if entry.Holder = holder; holder != "" {
		return entry
	} else if entry.State = status.Stopped; pauses.hasSource(cfg.Name) {
		entry.State = status.Paused
	} else if at := slices.IndexFunc(entries, func(s status.Source) bool { return s.LastError != "" }); at >= 0 {
		entry.LastError = entries[at].LastError
	}
	return entry
}

func sharedSubscriber(cfg *config.Subscriber, holder string, entries []status.Subscriber, pauses Pauses) status.Subscriber {
	entries = slices.DeleteFunc(entries, func(s status.Subscriber) bool { return s.Name != cfg.Name || s.State == status.Standby })
	entries = append(entries, status.Subscriber{Name: cfg.Name, Source: cfg.Source, Engine: cfg.Engine(), State: status.Starting, Tables: []status.Table{}})
	entry := entries[0]
	if entry.Holder = holder; holder != "" {
		return entry
	} else if entry.State = status.Stopped; cfg.Engine() == config.Pull {
		entry.State = status.Streaming
	} else if pauses.Holds(cfg) {
		entry.State = status.Paused
	} else if at := slices.IndexFunc(entries, func(s status.Subscriber) bool { return s.LastError != "" }); at >= 0 {
		entry.LastError = entries[at].LastError
	}
	return entry
}
