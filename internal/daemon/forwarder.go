package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"tailrace/apply/events"
	"tailrace/capture"
	"tailrace/change"
	"tailrace/config"
	"tailrace/internal/fault"
	"tailrace/internal/status"
	"tailrace/subscribe"
)

// forwarder is a subscriber whose target takes events.
type forwarder struct {
	*events.Forwarder
	pipeline *pipeline
	config   *config.Subscriber
	logger   *slog.Logger
	failure  atomic.Pointer[error]
	gaveUp   atomic.Bool
}

// EventSettings describe a subscriber to its target.
func EventSettings(cfg *config.Config, subscriber *config.Subscriber) events.Settings {
	source := cfg.Source(subscriber.Source)
	database := filepath.Base(source.Identity())
	if source.Path() != "" {
		database = strings.TrimSuffix(database, filepath.Ext(database))
	}
	return events.Settings{
		URL: subscriber.Resolve, Home: subscribe.HomeOf(cfg.StateDir, subscriber.Name), Adopt: subscriber.Adopt,
		Source: source.Name, Engine: source.Engine(), Database: database,
	}
}

func (p *pipeline) newForwarder(cfg *config.Subscriber) (*forwarder, error) {
	f := &forwarder{pipeline: p, config: cfg, logger: p.Logger.With("subscriber", cfg.Name)}
	settings := EventSettings(p.Config, cfg)
	options := events.Options{
		Source: snapshotter{p}, Log: p.capture.Log, Cursors: p.cursors, Cursor: p.follow(cfg, f.isDown), Logger: f.logger,
		Wants: func(table *change.Table) bool { return cfg.Tables.Match(table.Schema, table.Name) },
		Rules: &cfg.Rules, IgnoresNewColumns: p.config.NewColumns == config.Ignore,
		MayReload: cfg.Reload.Allows, SkipsLoad: cfg.SkipsLoad,
	}
	var err error
	if options.From, err = startOf(cfg, p.capture.Source); err != nil {
		return nil, err
	}
	if settings.Locator = capture.LocatorOf(p.capture.Source); p.frozenIn != "" {
		settings.Home, options.SkipsLoad, options.From = subscribe.HomeOf(filepath.Join(p.frozenIn, ".state"), cfg.Name), false, nil
	}
	// It is not new, although its progress may have gone with a log in Kafka.
	if first := p.identity().Subscribers[cfg.Name]; first != "" && first != p.log.ID() {
		options.SkipsLoad, options.From = false, nil
	}
	if t := p.supervisor.tenure; t != nil {
		settings.Home, settings.Shared = t.home(), &events.Shared{Subscriber: cfg.Name, Epoch: t.lease.Epoch()}
		options.Fence = t.lease.Confirm
	}
	if options.Target, err = p.Engines.Events(cfg, settings); err != nil {
		return nil, err
	}
	options.Home = settings.Home
	f.Forwarder = events.New(options)
	return f, nil
}

func (f *forwarder) named(err error) error { return named("subscriber", f.config.Name, err) }

func (f *forwarder) ping(ctx context.Context) error { return f.named(f.Target.Ping(ctx)) }

func (f *forwarder) close() { f.failure.Store(&errReplaced) }

func (f *forwarder) isDown() bool { return f.failure.Load() != nil && !f.View().Ready }

func (f *forwarder) retry(ctx context.Context, attempt func(context.Context) error) error {
	err := f.pipeline.retrier(f.logger, func() bool { return f.View().Started }, func(err error) { f.failure.Store(&err) }).run(ctx, attempt)
	f.gaveUp.Store(err != nil && ctx.Err() == nil)
	return f.named(err)
}

func (f *forwarder) start(ctx context.Context, group *errgroup.Group) {
	if f.pipeline.finite {
		return
	}
	group.Go(func() error {
		err := f.retry(ctx, watched("subscriber", f.config.Name, f.Run))
		if ctx.Err() != nil {
			return nil
		} else if errors.Is(err, events.ErrRefused) && len(f.pipeline.supervisor.Config().Subscribers) > 1 {
			f.logger.Error("stopped", "error", err)
			return nil
		}
		return err
	})
}

func (f *forwarder) settle(ctx context.Context) error {
	var unsettled error
	err := f.retry(ctx, func(ctx context.Context) (err error) {
		unsettled, err = f.Settle(ctx)
		return err
	})
	return errors.Join(err, f.named(unsettled))
}

// reload returns when the tables have been sent again.
func (f *forwarder) reload(ctx context.Context, ids []change.TableID) error {
	if f.pipeline.finite {
		f.Request(ids)
		return f.settle(ctx)
	} else if f.isDown() {
		return f.named(*f.failure.Load()) // It may be what holds capture back.
	} else if err := f.pipeline.catchUpUnlessDown(ctx); err != nil {
		return err
	}
	for f.Request(ids); ctx.Err() == nil; time.Sleep(reportEvery) {
		if f.isDown() {
			return f.named(*f.failure.Load())
		} else if f.Requested() {
			continue
		}
		states := slices.DeleteFunc(f.View().Tables, func(t status.Table) bool { return !slices.Contains(ids, t.ID) })
		if slices.ContainsFunc(states, func(t status.Table) bool { return t.State == status.Loading }) {
			continue
		} else if at := slices.IndexFunc(states, func(t status.Table) bool { return t.State == status.Stopped }); at >= 0 {
			return f.named(fmt.Errorf("table %s cannot be loaded: %s", states[at].Name, states[at].Reason))
		}
		return nil
	}
	return ctx.Err()
}

// startOf returns nil for a subscriber without `from`.
func startOf(cfg *config.Subscriber, source capture.Source) (*events.Start, error) {
	if !cfg.From.IsZero() {
		return events.StartAt(cfg.From), nil
	} else if cfg.FromPlace == "" {
		return nil, nil
	}
	const mistake = "from is %q, but must be a time with its zone, such as 2027-01-04T10:15:00Z"
	places, can := source.(capture.Comparable)
	if !can {
		return nil, fault.Usage(mistake, cfg.FromPlace)
	}
	compare, err := places.CompareTo(cfg.FromPlace)
	if err != nil {
		return nil, fault.Usage(mistake+", or %w", cfg.FromPlace, err)
	}
	return &events.Start{Written: cfg.FromPlace, Compare: func(commit change.Checkpoint) int { return compare(commit.Position) }}, nil
}
