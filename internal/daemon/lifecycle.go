package daemon

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"golang.org/x/sync/errgroup"

	"tailrace/capture"
	"tailrace/internal/fault"
	"tailrace/internal/status"
)

// impatient says that a database which cannot be reached at the start is not waited for.
func (p *pipeline) impatient() bool {
	return (p.Attended || p.finite) && !p.supervisor.rearranged.Load()
}

func (p *pipeline) retrier(logger *slog.Logger, started func() bool, failed func(error)) retrier {
	return retrier{
		logger: logger, finite: p.finite, attended: p.impatient(), failed: failed,
		started: func() bool { return p.supervisor.rearranged.Load() || started() },
	}
}

func (p *pipeline) close() {
	p.dismiss(func(*member) bool { return true })
	p.stopCapture()
	p.reporting.stop()
	if err := p.log.Close(); err != nil {
		p.logger.Warn("closing the log failed", "error", err)
	}
}

func (p *pipeline) stopCapture() {
	p.capturing.stop()
	p.capturing = nil
}

// stopOutdated stops the units that the config or the pauses no longer have as they are.
func (p *pipeline) stopOutdated(d *Daemon) {
	pauses := p.supervisor.pauses
	p.dismiss(func(m *member) bool {
		cfg := d.Config.Subscriber(m.config.Name)
		return cfg == nil || !sameSubscriber(*cfg, *m.config) || !pauses.of(cfg).equal(m.pause)
	})
	if p.captures() && (pauses.hasSource(p.config.Name) || p.superseded() || p.wholeRows.fallShortOf(d.wholeRows(p.config))) {
		p.stopCapture()
	}
}

// startMissing starts the units that should run and do not, and forgets the subscribers that are gone.
func (p *pipeline) startMissing() {
	s := p.supervisor
	paused := s.pauses.hasSource(p.config.Name)
	if p.idle.Store(paused || p.capturing == nil && p.superseded()); p.capturing == nil {
		state, waiting := status.Starting, ""
		if p.idle.Load() {
			if state = status.Paused; !paused {
				waiting = supersededReason
			}
		}
		p.Board.Source(p.config.Name, func(s *status.Source) { s.State, s.LastError, s.Waiting = state, "", waiting })
		if !p.idle.Load() || !p.captures() {
			p.capturing = s.startUnit(p.startCapture)
		}
	}
	for _, m := range p.current() {
		if m.unit == nil {
			m.unit = s.startUnit(m.start)
		}
	}
	for name, cursor := range p.followed {
		if !p.has(name) {
			cursor.Close()
			delete(p.followed, name)
			p.Board.ForgetSubscriber(p.config.Name, name)
		}
	}
	if p.reporting == nil {
		p.reporting = s.startUnit(p.startReporting)
	}
}

func (p *pipeline) startCapture(ctx context.Context, group *errgroup.Group) {
	group.Go(func() error {
		if !p.captures() {
			return p.supervisor.tenure.fillCache(ctx)
		} else if err := p.retrier(p.logger, p.started.Load, p.noteFailure).run(ctx, watched("source", p.config.Name, p.stream)); ctx.Err() == nil {
			return named("source", p.config.Name, err)
		}
		return nil
	})
}

// stream is one attempt at capture. The source counts as up once it has caught up.
func (p *pipeline) stream(ctx context.Context) error {
	// The source may have been out of reach until now.
	if checked, err := p.checkPatterns(ctx); err != nil {
		return err
	} else if checked != nil {
		p.noteChecked(checked)
	}
	if err := p.listFirstTables(ctx); err != nil {
		return err
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	attempt, stop := context.WithCancel(ctx)
	defer stop()
	watching.Go(func() {
		if _, err := p.capture.CatchUp(attempt); err == nil {
			p.noteOutcome(nil)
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

func (p *pipeline) noteOutcome(err error) {
	select {
	case p.firstOutcome <- err:
	default:
	}
}

func (p *pipeline) noteFailure(err error) {
	p.noteOutcome(err)
	p.Board.Source(p.config.Name, func(s *status.Source) { s.State, s.LastError, s.Waiting = status.Retrying, err.Error(), "" })
}
