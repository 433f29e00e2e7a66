package daemon

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"tailrace/apply"
	"tailrace/apply/staged"
	"tailrace/change"
	"tailrace/config"
	"tailrace/internal/status"
	"tailrace/jobs/load"
)

// subscriber is one target with its applier and loader.
type subscriber struct {
	pipeline *pipeline
	config   *config.Subscriber
	logger   *slog.Logger
	applier  *apply.Applier
	loader   *load.Loader
	// paused tables are not taken, so they keep their rows and are loaded again when they come back.
	paused []PausedTable
	// users are the calls that use the target. None joins them, under joining, once alive has ended.
	users   sync.WaitGroup
	joining sync.Mutex
	// alive ends, with the cause, when the applier has given up.
	alive   context.Context
	gaveUp  context.CancelCauseFunc
	failure atomic.Pointer[failure]
	// verifying is held by the one check that may run.
	verifying chan struct{}
	verified  atomic.Pointer[status.Verification]
	shown     shownTables
}

// failure is the last error of a subscriber, and the revision of its tables then.
type failure struct {
	text     string
	revision int
}

func (p *pipeline) newSubscriber(cfg *config.Subscriber, paused []PausedTable) (*subscriber, error) {
	s := &subscriber{pipeline: p, config: cfg, paused: paused, logger: p.Logger.With("subscriber", cfg.Name), verifying: make(chan struct{}, 1)}
	database, err := p.Engines.Target(cfg, s.logger)
	if err != nil {
		return nil, err
	}
	target := staged.New(database, cfg.Name)
	target.Rules = cfg.Rules
	s.applier = apply.New(apply.Options{
		Target: target, Log: p.capture.Log, Cursor: p.follow(cfg, s.isDown), Logger: s.logger,
		Wants: func(table *change.Table) bool {
			return cfg.Tables.Match(table.Schema, table.Name) && !s.pauses(table.Schema, table.Name)
		},
		IgnoresNewColumns: p.config.NewColumns == config.Ignore,
	})
	s.loader = &load.Loader{
		Capture: p.capture, Cursors: p.cursors, Limits: p.limits, Applier: s.applier, Logger: s.logger, MayReload: cfg.Reload.Allows,
	}
	if p.frozenIn != "" {
		s.loader.MayReload = func(time.Time) bool { return true }
	}
	if cfg.Adopt {
		s.loader.Adoption = apply.AdoptAll
	} else if p.newSource {
		s.loader.Adoption = apply.AdoptOwn
	}
	s.alive, s.gaveUp = context.WithCancelCause(context.Background())
	return s, nil
}

func (s *subscriber) pauses(schema, table string) bool {
	return slices.Contains(s.paused, PausedTable{s.config.Name, schema, table})
}

func (s *subscriber) close() {
	s.joining.Lock()
	s.gaveUp(errReplaced)
	s.joining.Unlock()
	s.users.Wait()
	if err := s.applier.Target.Close(); err != nil {
		s.logger.Warn("closing the target failed", "error", err)
	}
}

func (s *subscriber) isDown() bool { return s.failure.Load() != nil && !s.applier.View().Ready }

func (s *subscriber) named(err error) error { return named("subscriber", s.config.Name, err) }

func (s *subscriber) retrier(started func() bool) retrier {
	return s.pipeline.retrier(s.logger, started, func(err error) { s.failure.Store(&failure{err.Error(), s.applier.View().Revision}) })
}

func (s *subscriber) start(ctx context.Context, group *errgroup.Group) {
	group.Go(func() error {
		if s.lacksFile() {
			s.pipeline.awaitTables(ctx)
		}
		err := s.retrier(func() bool { return s.applier.View().Revision > 0 }).run(ctx, watched("subscriber", s.config.Name, s.applier.Run))
		if ctx.Err() != nil {
			return nil
		}
		s.gaveUp(err)
		if s.pipeline.finite {
			return nil // The work that waits for this subscriber reports it.
		} else if t := s.pipeline.supervisor.tenure; errors.Is(err, staged.ErrRestoring) || errors.Is(err, staged.ErrFenced) && (t == nil || t.retaken) {
			// Were the daemon to end, its next start would take the target from the other one, or write into the restore.
			s.logger.Error("stopped", "error", err)
			s.pipeline.restIfSuperseded()
			return nil
		}
		return s.named(err)
	})
	if !s.pipeline.finite {
		group.Go(func() error {
			_ = s.whileAlive(ctx, s.loader.Run) // It only ends with ctx or the applier.
			return nil
		})
		group.Go(func() error {
			s.applier.Patrol(ctx)
			return nil
		})
	}
	if !s.pipeline.finite && s.config.VerifyEvery > 0 {
		group.Go(func() error {
			s.verifyOnSchedule(ctx)
			return nil
		})
	}
}

// bound returns a context that also ends when the applier gives up.
func (s *subscriber) bound(ctx context.Context) (bound context.Context, release func()) {
	bound, cancel := context.WithCancel(ctx)
	s.joining.Lock()
	defer s.joining.Unlock()
	if s.alive.Err() != nil {
		cancel()
		return bound, cancel
	}
	s.users.Add(1)
	unhook := context.AfterFunc(s.alive, cancel)
	return bound, func() {
		s.users.Done()
		unhook()
		cancel()
	}
}

// whileAlive retries work that needs the applier.
func (s *subscriber) whileAlive(ctx context.Context, work func(context.Context) error) error {
	ctx, release := s.bound(ctx)
	defer release()
	err := s.retrier(func() bool { return true }).run(ctx, work)
	return s.named(cmp.Or(context.Cause(s.alive), err))
}

// settle brings the target up to all that the source has committed by now.
func (s *subscriber) settle(ctx context.Context) error {
	var outcome error
	var goal change.Checkpoint
	err := s.whileAlive(ctx, func(ctx context.Context) (err error) {
		if goal.Offset == 0 {
			if goal, err = s.pipeline.capture.CatchUp(ctx); err != nil {
				return err
			}
		}
		outcome, err = s.loader.Settle(ctx, goal.Offset)
		return err
	})
	return cmp.Or(err, s.named(outcome))
}
