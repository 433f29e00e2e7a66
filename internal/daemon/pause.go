package daemon

import (
	"context"
	"fmt"
	"slices"

	"tailrace/change"
	"tailrace/config"
	"tailrace/internal/fault"
	"tailrace/internal/status"
	"tailrace/subscribe"
)

// Subject is what to pause or resume: a source, a subscriber, or else the tables that Name matches as a pattern.
// With Subscriber it is only that one's tables, and with no Name the subscriber itself.
type Subject struct{ Name, Subscriber string }

func (s Subject) has(t PausedTable) bool {
	return (s.Subscriber == "" || s.Subscriber == t.Subscriber) && config.Patterns{s.Name}.Match(t.Schema, t.Table)
}

// whole returns the source or the subscriber that the subject names, unless it names tables.
func (s Subject) whole(cfg *config.Config) (source *config.Source, subscriber *config.Subscriber, err error) {
	if s.Subscriber == "" {
		if source = cfg.Source(s.Name); source == nil {
			subscriber = cfg.Subscriber(s.Name)
		}
	} else if subscriber = cfg.Subscriber(s.Subscriber); subscriber == nil {
		err = fault.Usage("there is no subscriber %q: `tailrace status` lists them", s.Subscriber)
	} else if s.Name != "" {
		subscriber = nil
	}
	return source, subscriber, err
}

// Pause lasts until [Daemon.Resume]. It returns what it has paused, once a daemon that runs has stopped that.
func (d *Daemon) Pause(ctx context.Context, subject Subject) (paused []string, err error) {
	source, subscriber, err := subject.whole(d.Config)
	if err != nil {
		return nil, err
	}
	var tables []PausedTable
	if subscriber != nil && subscriber.Engine() == config.Pull {
		return nil, fault.Usage("subscriber %s takes changes only when its consumer asks: stop that, or pause the source", subscriber.Name)
	} else if source == nil && subscriber == nil {
		if tables, err = d.tablesToPause(ctx, subject); err != nil {
			return nil, err
		}
	}
	err = d.editPauses(ctx, func(p *Pauses) error {
		if source != nil {
			p.Sources, paused = including(p.Sources, source.Name), []string{title("source", source.Name)}
		} else if subscriber != nil {
			p.Subscribers, paused = including(p.Subscribers, subscriber.Name), []string{title("subscriber", subscriber.Name)}
		}
		for _, table := range tables {
			p.Tables, paused = including(p.Tables, table), append(paused, table.String())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return paused, d.announcePauses(ctx, "")
}

func including[Item comparable](list []Item, item Item) []Item {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// tablesToPause refuses a table whose changes are wanted for themselves, since a paused table passes over them.
func (d *Daemon) tablesToPause(ctx context.Context, subject Subject) (tables []PausedTable, err error) {
	for i := range d.Config.Subscribers {
		cfg := &d.Config.Subscribers[i]
		if subject.Subscriber != "" && subject.Subscriber != cfg.Name {
			continue
		}
		logged, err := d.loggedTables(ctx, d.Config.Source(cfg.Source))
		if err != nil {
			return nil, err
		}
		for _, table := range takenBy(cfg, logged) {
			paused := PausedTable{cfg.Name, table.Schema, table.Name}
			if !subject.has(paused) {
				continue
			} else if cfg.Engine() == "" {
				return nil, d.Config.Incomplete // Only its address tells whether it takes each change.
			} else if !mirrors(cfg, table) {
				return nil, fault.Usage("subscriber %s takes each change of %s, and would miss those made while the table is paused: "+
					"pause that subscriber as a whole, or name another with --subscriber", cfg.Name, table)
			}
			tables = append(tables, paused)
		}
	}
	if len(tables) == 0 {
		return nil, fault.Usage("no source, subscriber or table matches %q: `tailrace status` lists them", subject.Name)
	}
	return tables, nil
}

func mirrors(cfg *config.Subscriber, table *change.Table) bool {
	shape, err := cfg.Rules.Shape(table)
	return !cfg.TakesEvents() && err == nil && shape.Keeps() == subscribe.Mirror
}

// Resume ends a pause, and starts a subscriber again that has stopped itself. It returns what was paused.
func (d *Daemon) Resume(ctx context.Context, subject Subject) (resumed []string, err error) {
	source, subscriber, err := subject.whole(d.Config)
	if err != nil {
		return nil, err
	}
	revive := ""
	err = d.editPauses(ctx, func(p *Pauses) error {
		switch {
		case source != nil:
			p.Sources, resumed = without(p.Sources, source.Name, "source")
		case subscriber != nil && p.hasSource(subscriber.Source) && !slices.Contains(p.Subscribers, subscriber.Name):
			return fault.Usage("subscriber %s rests because its source is paused: run `tailrace resume %s`", subscriber.Name, subscriber.Source)
		case subscriber != nil:
			p.Subscribers, resumed = without(p.Subscribers, subscriber.Name, "subscriber")
			if published, _, _ := d.Status(ctx); published.Running && hasStopped(published.Report, subscriber.Name, d.Config.Source(subscriber.Source)) {
				revive, resumed = subscriber.Name, []string{title("subscriber", subscriber.Name)}
			}
		default:
			for _, table := range p.Tables {
				if subject.has(table) {
					resumed = append(resumed, table.String())
				}
			}
			if p.Tables = slices.DeleteFunc(p.Tables, subject.has); len(resumed) == 0 {
				return fault.Usage("no source, subscriber or paused table matches %q: `tailrace status` lists them", subject.Name)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return resumed, d.announcePauses(ctx, revive)
}

func hasStopped(report status.Report, subscriber string, source *config.Source) bool {
	return slices.ContainsFunc(report.Subscribers, func(entry status.Subscriber) bool {
		return entry.Name == subscriber && entry.State == status.Stopped && (entry.Holder != "" || !source.InKafka())
	})
}

func without(names []string, name, kind string) (rest, removed []string) {
	at := slices.Index(names, name)
	if at < 0 {
		return names, nil
	}
	return slices.Delete(names, at, at+1), []string{title(kind, name)}
}

// pausesCommand has a daemon read its pauses again. Its request may name a subscriber to start again.
func pausesCommand() command[string, struct{}] {
	return command[string, struct{}]{"/v1/pauses", func(s *Supervisor, ctx context.Context, revive string) (struct{}, error) {
		return struct{}{}, s.followPauses(ctx, revive)
	}}
}

func (d *Daemon) announcePauses(ctx context.Context, revive string) error {
	err := d.announceSharedPauses(ctx, revive)
	if status.IsRunning(d.Config.StateDir) && err == nil {
		_, err = pausesCommand().ask(ctx, d.callDaemon, revive)
	}
	if err != nil {
		return fmt.Errorf("it is stored for the next run, but not in force yet: %w", err)
	}
	return nil
}

func (s *Supervisor) followPauses(ctx context.Context, revive string) error {
	if s.tenure != nil {
		// This write returns after the caller's notes show.
		if err := s.tenure.lease.Renew(ctx); err != nil {
			return err
		}
	}
	return s.change(ctx, func() error {
		d := s.inForce.Load()
		pauses, err := s.readPauses(d)
		if err != nil {
			return err
		}
		for _, p := range s.open() {
			p.dismiss(func(m *member) bool { return m.config.Name == revive })
		}
		s.pauses = pauses
		if err = s.arrange(d); err != nil {
			s.fail(err)
			return err
		} else if s.tenure != nil {
			return s.tenure.storeStatus(ctx, s.tenure.status())
		}
		d.Board.Store()
		return nil
	})
}
