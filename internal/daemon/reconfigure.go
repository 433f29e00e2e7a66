package daemon

import (
	"context"
	"errors"
	"fmt"
	"path"
	"reflect"
	"slices"
	"time"

	"tailrace/apply/staged"
	"tailrace/change"
	"tailrace/config"
	"tailrace/internal/fault"
	"tailrace/subscribe"
)

const (
	// vetPatience bounds the checks of a new config, and trialPatience the wait for a source to object to its new address.
	vetPatience   = time.Minute
	trialPatience = 30 * time.Second
)

// Reconfigure puts another config in force. If that is wrong, the old one stays.
func (s *Supervisor) Reconfigure(ctx context.Context, cfg *config.Config) error {
	return s.change(ctx, func() error {
		old := s.inForce.Load()
		next := *old
		next.Config = cfg
		if err := s.vet(old.Config, &next); err != nil {
			return err
		}
		err := s.arrange(&next)
		if err == nil {
			err = s.tryNewAddresses(old.Config)
		}
		if err != nil {
			if err := s.arrange(old); err != nil {
				s.fail(fmt.Errorf("go back to the old config: %w", err))
			}
			return err
		}
		for _, source := range old.Config.Sources {
			if cfg.Source(source.Name) == nil {
				old.Logger.Warn("a source is no longer captured, and keeps its changes until `tailrace teardown` is run with a config that has only it", "source", source.Name)
			}
		}
		for _, p := range s.open() {
			if !s.pauses.hasSource(p.config.Name) && differs(old.Config, cfg, p.config.Name) {
				p.noteChecked(p.claims(&next))
			}
		}
		return nil
	})
}

// vet finds what it can of a config's mistakes while the old one runs undisturbed.
func (s *Supervisor) vet(old *config.Config, d *Daemon) error {
	if d.Config.StateDir != old.StateDir {
		return fault.Usage("state_dir has changed, which takes a restart")
	} else if d.Config.Listen != old.Listen || d.Config.ListenToken != old.ListenToken {
		return fault.Usage("listen or listen_token has changed, which takes a restart")
	} else if err := d.checkPlacement(); err != nil {
		return err
	}
	for _, was := range old.Sources {
		if cfg := d.Config.Source(was.Name); cfg != nil && was.InKafka() && (!cfg.InKafka() || path.Base(cfg.Log.Identity()) != path.Base(was.Log.Identity())) {
			return fault.Usage("the log of source %s has left its topic, which takes a stop of all its daemons", was.Name)
		}
	}
	ctx, cancel := context.WithTimeout(s.running, vetPatience)
	defer cancel()
	for i := range d.Config.Sources {
		if cfg := &d.Config.Sources[i]; d.runs(cfg.Name) && differs(old, d.Config, cfg.Name) {
			if err := s.vetSource(ctx, d, cfg, old.Source(cfg.Name)); err != nil {
				return named("source", cfg.Name, err)
			}
		}
	}
	if err := d.checkSharedTargets(ctx, s.pauses); err != nil {
		return err
	}
	for i := range d.Config.Subscribers {
		cfg := &d.Config.Subscribers[i]
		if was := old.Subscriber(cfg.Name); was != nil && was.Endpoint == cfg.Endpoint || s.pauses.Holds(cfg) || !d.runs(cfg.Name) {
			continue
		} else if err := d.ping(ctx, cfg); err != nil {
			return named("subscriber", cfg.Name, err)
		}
	}
	return s.checkTasks(ctx, d)
}

func (s *Supervisor) vetSource(ctx context.Context, d *Daemon, cfg, was *config.Source) error {
	id, err := d.identityOf(ctx, cfg)
	if err != nil {
		return err
	} else if err := id.allows(cfg); err != nil || s.pauses.hasSource(cfg.Name) {
		return err
	}
	var catalog change.Catalog
	if p := s.pipeline(cfg.Name); p != nil {
		id, catalog = p.identity(), p.log.Head().Catalog
	} else if t := s.nearby.get(cfg.Name); t != nil {
		catalog = t.writer.Head().Catalog
	}
	if was == nil || was.Endpoint != cfg.Endpoint || len(id.unchecked(claimsOf(cfg, d.subscribersOf(cfg)))) > 0 {
		return d.checkClaims(ctx, cfg, id, catalog)
	}
	return nil
}

func (d *Daemon) ping(ctx context.Context, cfg *config.Subscriber) error {
	if cfg.Engine() == config.Pull {
		return nil
	} else if cfg.TakesEvents() {
		target, err := d.Engines.Events(cfg, EventSettings(d.Config, cfg))
		if err != nil {
			return err
		}
		return target.Ping(ctx)
	}
	database, err := d.Engines.Target(cfg, d.Logger)
	if err != nil {
		return err
	}
	target := staged.New(database, cfg.Name)
	return errors.Join(target.Ping(ctx), target.Close())
}

// tryNewAddresses waits for what only capture finds out, such as that an address is another database's.
func (s *Supervisor) tryNewAddresses(old *config.Config) error {
	ctx, cancel := context.WithTimeout(s.running, trialPatience)
	defer cancel()
	for _, p := range s.open() {
		if was := old.Source(p.config.Name); was != nil && was.Endpoint == p.config.Endpoint || p.idle.Load() {
			continue
		}
		select {
		case err := <-p.firstOutcome:
			if fault.IsSetting(err) || fault.IsUsage(err) {
				return named("source", p.config.Name, err)
			}
		case <-ctx.Done():
		}
	}
	return nil
}

// differs reports whether a source or one of its subscribers is new or changed.
func differs(old, next *config.Config, source string) bool {
	if was := old.Source(source); was == nil || !sameSource(*was, *next.Source(source)) {
		return true
	}
	return slices.ContainsFunc(next.Subscribers, func(cfg config.Subscriber) bool {
		was := old.Subscriber(cfg.Name)
		return cfg.Source == source && (was == nil || !sameSubscriber(*was, cfg))
	})
}

func sameSource(a, b config.Source) bool {
	a.Rules, b.Rules = comparableRules(a.Rules), comparableRules(b.Rules)
	return reflect.DeepEqual(a, b)
}

func sameSubscriber(a, b config.Subscriber) bool {
	a.Rules, b.Rules = comparableRules(a.Rules), comparableRules(b.Rules)
	return reflect.DeepEqual(a, b)
}

// comparableRules leaves out the functions, which follow from the patterns.
func comparableRules(rules subscribe.Rules) subscribe.Rules {
	rules.Tables = slices.Clone(rules.Tables)
	for i := range rules.Tables {
		rules.Tables[i].Matches = nil
	}
	return rules
}
