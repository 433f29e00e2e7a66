package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"tailrace/config"
	"tailrace/publish/kafka"
)

// Each pause of a log in Kafka is a note of its own, named by its JSON, so that two commands cannot undo each other.
const pausePrefix = "pause/"

func (p Pauses) marks() (marks []string) {
	mark := func(one Pauses) {
		one.Version = pausesVersion
		encoded, _ := json.Marshal(one) // Strings always marshal.
		marks = append(marks, pausePrefix+string(encoded))
	}
	for i := range p.Sources {
		mark(Pauses{Sources: p.Sources[i : i+1]})
	}
	for i := range p.Subscribers {
		mark(Pauses{Subscribers: p.Subscribers[i : i+1]})
	}
	for i := range p.Tables {
		mark(Pauses{Tables: p.Tables[i : i+1]})
	}
	return marks
}

func pausesOf(marks []string) (pauses Pauses) {
	for _, mark := range slices.Sorted(slices.Values(marks)) {
		var one Pauses
		if encoded, is := strings.CutPrefix(mark, pausePrefix); is && json.Unmarshal([]byte(encoded), &one) == nil {
			pauses.add(one)
		}
	}
	return pauses
}

func sharedPauses(log *kafka.Log) Pauses { return pausesOf(slices.Collect(maps.Keys(log.Notes()))) }

func (p *Pauses) add(more Pauses) {
	p.Sources, p.Subscribers, p.Tables = append(p.Sources, more.Sources...), append(p.Subscribers, more.Subscribers...), append(p.Tables, more.Tables...)
}

// take removes and returns the pauses of a source and its subscribers.
func (p *Pauses) take(cfg *config.Config, source string) Pauses {
	follows := func(name string) bool { return cfg.Subscriber(name) != nil && cfg.Subscriber(name).Source == source }
	return Pauses{
		Sources:     extract(&p.Sources, func(name string) bool { return name == source }),
		Subscribers: extract(&p.Subscribers, follows),
		Tables:      extract(&p.Tables, func(table PausedTable) bool { return follows(table.Subscriber) }),
	}
}

func extract[Item any](list *[]Item, goes func(Item) bool) []Item {
	gone := slices.DeleteFunc(slices.Clone(*list), func(item Item) bool { return !goes(item) })
	*list = slices.DeleteFunc(*list, goes)
	return gone
}

// replace puts the pauses of a log in Kafka in place of any from when it was on this disk.
func (p *Pauses) replace(cfg *config.Config, source string, shared Pauses) {
	p.take(cfg, source)
	p.add(shared)
}

// editPauses has edit change the pauses of all sources, and stores each beside its log.
func (d *Daemon) editPauses(ctx context.Context, edit func(*Pauses) error) error {
	return editLocalPauses(d.Config.StateDir, func(all *Pauses) error {
		before := make(map[string][]string)
		if err := d.eachLog(ctx, func(source *config.Source, log *kafka.Log) error {
			shared := sharedPauses(log)
			all.replace(d.Config, source.Name, shared)
			before[source.Name] = shared.marks()
			return nil
		}); err != nil {
			return err
		} else if err := edit(all); err != nil {
			return err
		}
		for _, source := range d.sharedSources() {
			if err := storePauses(ctx, source, before[source.Name], all.take(d.Config, source.Name).marks()); err != nil {
				return err
			}
		}
		return nil
	})
}

func storePauses(ctx context.Context, source *config.Source, before, after []string) error {
	if slices.Equal(before, after) {
		return nil
	}
	return withLog(ctx, source, true, func(log *kafka.Log) (err error) {
		for _, mark := range slices.Concat(before, after) {
			if !slices.Contains(after, mark) {
				err = errors.Join(err, log.Note(ctx, mark, nil))
			} else if !slices.Contains(before, mark) {
				err = errors.Join(err, log.Note(ctx, mark, []byte("paused")))
			}
		}
		return err
	})
}

// announceSharedPauses returns once the daemons on all hosts follow them.
func (d *Daemon) announceSharedPauses(ctx context.Context, revive string) error {
	return d.eachLog(ctx, func(source *config.Source, log *kafka.Log) error {
		return each(append([]*config.Subscriber{nil}, d.subscribersOf(source)...), func(subscriber *config.Subscriber) error {
			// Whoever takes over reads the pauses first.
			if _, err := pausesCommand().ask(ctx, callTo(log, unitOf(subscriber)), revive); !errors.Is(err, kafka.ErrNoHolder) {
				return err
			}
			return nil
		})
	})
}

// noticePauses follows those that were not announced.
func (t *tenure) noticePauses(ctx context.Context) {
	t.inner.changing.Lock()
	followed := t.inner.pauses.marks()
	t.inner.changing.Unlock()
	if !slices.Equal(followed, sharedPauses(t.log).marks()) {
		_ = t.inner.followPauses(ctx, "") // A failure ends the tenure.
	}
}
