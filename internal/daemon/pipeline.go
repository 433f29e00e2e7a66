package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"tailrace/capture"
	"tailrace/config"
	"tailrace/internal/fault"
	"tailrace/internal/status"
	"tailrace/jobs/load"
	"tailrace/publish"
	"tailrace/subscribe"
)

// pipeline is one source, its log and its subscribers.
type pipeline struct {
	*Daemon
	mode
	config      *config.Source
	logger      *slog.Logger
	id          identity
	selection   *selection
	capture     *capture.Capture
	cursors     *subscribe.Cursors
	limits      *load.Limits
	subscribers []*subscriber
	followers   []follower
	started     atomic.Bool
}

func (d *Daemon) openPipeline(ctx context.Context, cfg *config.Source, m mode) (_ *pipeline, err error) {
	p := &pipeline{Daemon: d, mode: m, config: cfg, logger: d.Logger.With("source", cfg.Name)}
	if m.forgets == cfg.Name {
		if err := p.forgetOtherSource(ctx); err != nil {
			return nil, fmt.Errorf("%s: %w", title("source", cfg.Name), err)
		}
	}
	id, stored, err := identityOf(d.Config, cfg)
	if err != nil {
		return nil, err
	} else if id.Capture != cfg.Capture && m.frozenIn == "" {
		return nil, fault.Usage("source %s was set up with capture %q: ask for that, or run `tailrace teardown` before changing it", cfg.Name, id.Capture)
	}
	log, err := p.openLog()
	if err != nil {
		return nil, err
	}
	if p.capture = capture.New(nil, log); !cfg.Rules.Empty() {
		p.capture.Withhold(cfg.Rules.Hidden)
	}
	defer func() {
		if err != nil {
			p.close()
		}
	}()
	p.selection = &selection{config: cfg}
	if cfg.NewTables == config.Ignore && m.frozenIn == "" {
		p.selection.admitted = p.firstTables
	} else if id.Tables != nil {
		id.Tables, stored = nil, false
	}
	if p.capture.Source, err = d.sourceOf(cfg, id, p.selection); err != nil {
		return nil, err
	}
	limit, err := p.logLimit()
	if err != nil {
		return nil, err
	}
	p.cursors, p.limits = subscribe.New(log, limit), load.NewLimits(cfg.Connections, cfg.MaxRowsPerSecond)
	p.capture.AwaitRoom = p.awaitRoom
	for _, cfg := range d.subscribersOf(cfg) {
		if err := p.subscribe(cfg); err != nil {
			return nil, err
		}
	}
	if p.id = id; log.Head().Offset == 0 {
		p.doubtRules()
	}
	if err := p.preflight(ctx); err != nil {
		return nil, err
	}
	if m.frozenIn != "" {
		p.capture.Source = capture.Frozen(p.capture.Source)
	} else if !stored || !slices.Equal(id.Checked, p.id.Checked) {
		err = p.id.store(d.Config, cfg.Name)
	}
	return p, err
}

func (d *Daemon) subscribersOf(source *config.Source) (found []*config.Subscriber) {
	for i := range d.Config.Subscribers {
		if d.Config.Subscribers[i].Source == source.Name {
			found = append(found, &d.Config.Subscribers[i])
		}
	}
	return found
}

func (d *Daemon) sourceOf(cfg *config.Source, id identity, tables *selection) (capture.Source, error) {
	asSetUp := *cfg
	asSetUp.Capture = id.Capture
	return d.Engines.Source(&asSetUp, capture.Options{
		URL: cfg.Resolve, Pipeline: id.Pipeline, Wants: tables.wants, WholeRows: d.wholeRows(cfg), AlterSource: cfg.AlterSource,
		Connections: cfg.Connections, Logger: d.Logger.With("source", cfg.Name),
		Waiting: func(reason string) { d.Board.Source(cfg.Name, func(s *status.Source) { s.Waiting = reason }) },
	})
}

// openLog replaces a damaged log, which has the targets loaded again.
func (p *pipeline) openLog() (*publish.Log, error) {
	dir := LogDir(p.Config, p.config.Name)
	if p.frozenIn != "" {
		dir = filepath.Join(p.frozenIn, p.config.Name)
	}
	log, err := publish.Open(dir)
	if !errors.Is(err, publish.ErrDamaged) {
		return log, err
	}
	aside := dir + ".damaged"
	p.logger.Error("starting a new log; all tables will be reloaded", "error", err, "kept", aside)
	if err := errors.Join(os.RemoveAll(aside), os.Rename(dir, aside)); err != nil {
		return nil, err
	}
	return publish.Open(dir)
}

// preflight finds mistakes before anything is put at the source.
func (p *pipeline) preflight(ctx context.Context) error {
	final := func(err error) bool {
		return err != nil && (p.Attended || p.finite || fault.IsSetting(err) || fault.IsUsage(err))
	}
	if err := p.checkPatterns(ctx); final(err) {
		return fmt.Errorf("%s: %w", title("source", p.config.Name), err)
	} else if p.capture.Log.Head().Offset > 0 {
		return nil
	}
	for _, s := range p.subscribers {
		if err := s.applier.Target.Ping(ctx); final(err) {
			return s.named(err)
		}
	}
	for _, f := range p.followers {
		if err := f.ping(ctx); final(err) {
			return err
		}
	}
	return nil
}

func (p *pipeline) close() {
	var closing sync.WaitGroup
	for _, s := range p.subscribers {
		closing.Go(func() {
			if err := s.applier.Target.Close(); err != nil {
				s.logger.Warn("closing the target failed", "error", err)
			}
		})
	}
	closing.Wait()
	if err := p.capture.Log.Close(); err != nil {
		p.logger.Warn("closing the log failed", "error", err)
	}
}

func (p *pipeline) start(ctx context.Context, group *errgroup.Group) {
	group.Go(func() error {
		retry := retrier{logger: p.logger, finite: p.finite, attended: p.Attended || p.finite, started: p.started.Load, failed: p.noteFailure}
		if err := retry.run(ctx, p.stream); ctx.Err() == nil {
			return fmt.Errorf("%s: %w", title("source", p.config.Name), err)
		}
		return nil
	})
	for _, s := range p.subscribers {
		s.start(ctx, group)
	}
	for _, f := range p.followers {
		f.start(ctx, group)
	}
	group.Go(func() error {
		ticker := time.NewTicker(reportEvery)
		defer ticker.Stop()
		for p.report(); ctx.Err() == nil; p.report() {
			select {
			case <-ticker.C:
			case <-ctx.Done():
			}
		}
		return nil
	})
}

// stream is one attempt at capture. The source counts as up once it has caught up.
func (p *pipeline) stream(ctx context.Context) error {
	if err := p.checkPatterns(ctx); err != nil {
		return err // The source could not be reached before.
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	attempt, stop := context.WithCancel(ctx)
	defer stop()
	watching.Go(func() {
		if _, err := p.capture.CatchUp(attempt); err == nil {
			if p.started.Store(true); !p.finite {
				p.logger.Info("capture has caught up and is streaming")
			}
			p.Board.Source(p.config.Name, func(s *status.Source) { s.State, s.LastError = status.Streaming, "" })
		}
	})
	err := p.capture.Run(attempt)
	if errors.Is(err, capture.ErrOtherDatabase) {
		return otherSource{err, p.config.Name}
	}
	if err != nil && p.frozenIn != "" && p.started.Load() {
		return fault.Setting("%w: run the command again", err)
	}
	return errors.Join(err, ctx.Err())
}

func (p *pipeline) noteFailure(err error) {
	p.Board.Source(p.config.Name, func(s *status.Source) { s.State, s.LastError, s.Waiting = status.Retrying, err.Error(), "" })
}
