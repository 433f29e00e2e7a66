package daemon

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"sync"
	"sync/atomic"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/config"
	"tailrace/internal/fault"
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
	ID() string
	Oldest() change.Offset
	Close() error
}

// openPipeline starts nothing.
func (s *Supervisor) openPipeline(ctx context.Context, d *Daemon, cfg *config.Source) (p *pipeline, err error) {
	p = &pipeline{
		Daemon: d, mode: s.mode, supervisor: s, config: cfg, logger: d.Logger.With("source", cfg.Name),
		firstOutcome: make(chan error, 1), followed: make(map[string]*subscribe.Cursor),
	}
	switch t := s.tenure; {
	case t == nil:
		err = p.openLocal(ctx)
	case t.subscriber == nil:
		err = t.openSource(ctx, p)
	default:
		err = t.openSubscriber(ctx, p)
	}
	if err != nil && p.log != nil {
		p.close()
	}
	return p, err
}

// openLocal makes the pipeline of a source whose log is on this disk.
func (p *pipeline) openLocal(ctx context.Context) (err error) {
	if p.forgets == p.config.Name {
		if err := p.forgetOtherSource(ctx, p.config); err != nil {
			return named("source", p.config.Name, err)
		}
	}
	found, stored, err := localIdentity(p.Config, p.config)
	if err != nil {
		return err
	} else if err := found.allows(p.config); err != nil && p.frozenIn == "" {
		return err
	}
	log, err := p.openLog()
	if err != nil {
		return err
	}
	p.id, p.log, p.capture = found, log, capture.New(nil, log)
	limit, err := p.logLimit()
	if err != nil {
		return err
	} else if err := p.prepareCapture(ctx, limit); err != nil {
		return err
	}
	p.id.Topic = "" // The log may have been in Kafka before.
	if p.frozenIn != "" {
		p.capture.Source = capture.Frozen(p.capture.Source)
	} else if !stored || !reflect.DeepEqual(found, p.id) {
		return p.storeIdentity()
	}
	return nil
}

// prepareCapture gives a pipeline that has its identity and its log the source and the members.
func (p *pipeline) prepareCapture(ctx context.Context, logLimit int64) (err error) {
	cfg := p.config
	if !cfg.Rules.Empty() {
		p.capture.Withhold(cfg.Rules.Hidden)
	}
	tables := &selection{config: cfg, wholeRows: func(schema, table string) bool {
		return p.wholeRows.answer(p.supervisor.inForce.Load().wholeRows(cfg), schema, table)
	}}
	if cfg.NewTables == config.Ignore && p.frozenIn == "" {
		tables.admitted = p.firstTables
	} else {
		p.id.Tables = nil
	}
	if p.capture.Source, err = p.sourceOf(cfg, p.id, tables); err != nil {
		return err
	}
	p.cursors, p.limits = subscribe.New(p.log, logLimit), load.NewLimits(cfg.Connections, cfg.MaxRowsPerSecond)
	p.capture.AwaitRoom = p.awaitRoom
	if err := p.subscribeMissing(p.Daemon); err != nil {
		return err
	}
	if p.log.Head().Offset == 0 {
		p.doubtRules()
	}
	return p.preflight(ctx)
}

// captures is false in a subscriber's tenure, whose log is a copy of one that is written elsewhere.
func (p *pipeline) captures() bool { return p.capture.Remote == nil }

// openLog replaces a damaged log, which has the targets loaded again.
func (p *pipeline) openLog() (*publish.Log, error) {
	dir := logDir(p.Config, p.config.Name)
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
	} else if checked, err := p.checkPatterns(ctx); final(err) {
		return named("source", p.config.Name, err)
	} else if checked != nil {
		p.id.Checked = checked
	}
	if p.log.Head().Offset > 0 {
		return nil
	}
	for _, m := range p.current() {
		if err := m.ping(ctx); final(err) {
			return err
		}
	}
	return nil
}
