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

	"tailrace/capture"
	"tailrace/change"
	"tailrace/config"
	"tailrace/internal/fault"
	"tailrace/internal/status"
	"tailrace/jobs/load"
	"tailrace/publish"
	"tailrace/subscribe"
)

// pipeline is one source, its log and its subscribers.
type pipeline struct {
	// Daemon has the config that the pipeline was opened with. The supervisor has later lists of subscribers.
	*Daemon
	mode
	supervisor *Supervisor
	config     *config.Source
	logger     *slog.Logger
	capture    *capture.Capture
	log        writableLog
	cursors    *subscribe.Cursors
	limits     *load.Limits
	wholeRows  wholeRowAnswers
	// started says that capture has ever caught up, and idle that it is not to run.
	started, idle atomic.Bool
	// firstOutcome holds nil if capture first caught up, and otherwise its first error.
	firstOutcome chan error

	// These change under the supervisor's lock. followed has each subscriber's cursor.
	capturing, reporting *unit
	followed             map[string]*subscribe.Cursor

	mu      sync.Mutex
	id      identity
	members []*member
}

// writableLog is a log on disk, a cache of one in Kafka, or the writer of that.
type writableLog interface {
	subscribe.Log
	Oldest() change.Offset
	Close() error
}

// openPipeline starts nothing.
func (s *Supervisor) openPipeline(ctx context.Context, d *Daemon, cfg *config.Source) (_ *pipeline, err error) {
	m := s.mode
	p := &pipeline{
		Daemon: d, mode: m, supervisor: s, config: cfg, logger: d.Logger.With("source", cfg.Name),
		firstOutcome: make(chan error, 1), followed: make(map[string]*subscribe.Cursor),
	}
	if s.tenure != nil && s.tenure.subscriber != nil {
		return p, s.tenure.openSubscriber(ctx, p)
	} else if m.forgets == cfg.Name {
		if err := d.forgetOtherSource(ctx, cfg); err != nil {
			return nil, fmt.Errorf("%s: %w", title("source", cfg.Name), err)
		}
	}
	id, stored, err := p.readIdentity()
	if err != nil {
		return nil, err
	} else if err := id.allows(cfg); err != nil && m.frozenIn == "" {
		return nil, err
	}
	if s.tenure != nil {
		err = s.tenure.openWriter(p)
	} else if log, failure := p.openLog(); failure == nil {
		p.log, p.capture = log, capture.New(nil, log)
	} else {
		err = failure
	}
	if err != nil {
		return nil, err
	} else if !cfg.Rules.Empty() {
		p.capture.Withhold(cfg.Rules.Hidden)
	}
	defer func() {
		if err != nil {
			p.close()
		}
	}()
	tables := &selection{config: cfg, wholeRows: func(schema, table string) bool {
		return p.wholeRows.answer(s.inForce.Load().wholeRows(cfg), schema, table)
	}}
	if cfg.NewTables == config.Ignore && m.frozenIn == "" {
		tables.admitted = p.firstTables
	} else if id.Tables != nil {
		id.Tables, stored = nil, false
	}
	if p.capture.Source, err = d.sourceOf(cfg, id, tables); err != nil {
		return nil, err
	}
	limit, err := p.logLimit()
	if err != nil {
		return nil, err
	}
	p.cursors, p.limits = subscribe.New(p.log, limit), load.NewLimits(cfg.Connections, cfg.MaxRowsPerSecond)
	p.capture.AwaitRoom = p.awaitRoom
	if err := p.subscribeMissing(d); err != nil {
		return nil, err
	}
	if p.id = id; p.log.Head().Offset == 0 {
		p.doubtRules()
	}
	if err := p.preflight(ctx); err != nil {
		return nil, err
	}
	if m.frozenIn != "" {
		p.capture.Source = capture.Frozen(p.capture.Source)
	} else if s.tenure != nil {
		err = s.tenure.lend(p)
	} else if !stored || !slices.Equal(id.Checked, p.id.Checked) {
		err = p.storeIdentity()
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
	if tables.wholeRows == nil {
		tables.wholeRows = d.wholeRows(cfg)
	}
	return d.Engines.Source(&asSetUp, capture.Options{
		URL: cfg.Resolve, Pipeline: id.Pipeline, Wants: tables.wants, WholeRows: tables.wholeRows, AlterSource: cfg.AlterSource,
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
		return err != nil && (p.impatient() || fault.IsSetting(err) || fault.IsUsage(err))
	}
	if p.supervisor.pauses.hasSource(p.config.Name) {
		return nil
	} else if err := p.checkPatterns(ctx); final(err) {
		return fmt.Errorf("%s: %w", title("source", p.config.Name), err)
	} else if p.log.Head().Offset > 0 {
		return nil
	}
	for _, m := range p.current() {
		if err := m.ping(ctx); final(err) {
			return err
		}
	}
	return nil
}
