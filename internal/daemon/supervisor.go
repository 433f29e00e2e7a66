package daemon

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"tailrace/config"
	"tailrace/internal/stall"
	"tailrace/internal/status"
)

// Supervisor is one run of a daemon. It starts and stops units until they are
// what the config in force and the pauses ask for.
type Supervisor struct {
	mode
	// inForce is the daemon with the config that was last accepted.
	inForce atomic.Pointer[Daemon]
	started chan struct{}
	// running ends with the run, and fail ends the run with an error.
	running context.Context
	fail    func(error)
	// earlier is what the last run left in the state directory.
	earlier status.Report
	// rearranged is set by the first change after the start. A unit that then cannot start keeps trying, and ends no other.
	rearranged atomic.Bool
	// overdue counts the parts that were told to end long ago, those of tenures included.
	overdue *atomic.Int32
	lookout stall.Lookout

	// changing is held while units start and stop, and guards pauses and tasks.
	changing sync.Mutex
	pauses   Pauses
	tasks    map[string]*unit
	// posts are for the logs in Kafka. tenure is set if this supervisor runs one of them, and nothing else.
	posts  []*post
	nearby nearby
	tenure *tenure

	mu        sync.Mutex
	pipelines []*pipeline
}

// Supervisor prepares a run that can be watched and given another config.
func (d *Daemon) Supervisor() *Supervisor { return d.supervisor(mode{}) }

func (d *Daemon) supervisor(m mode) *Supervisor {
	s := &Supervisor{mode: m, overdue: new(atomic.Int32), started: make(chan struct{}), tasks: make(map[string]*unit)}
	s.inForce.Store(d)
	return s
}

// Run keeps the targets current until ctx ends. Call it once.
func (s *Supervisor) Run(ctx context.Context) error {
	return s.operate(ctx, func(ctx context.Context, _ []*pipeline) error { return s.serveControl(ctx) })
}

// Config returns the one in force.
func (s *Supervisor) Config() *config.Config { return s.inForce.Load().Config }

// Started is closed once the config has been accepted and its units run. Databases may still be down.
func (s *Supervisor) Started() <-chan struct{} { return s.started }

// operate runs the units for as long as work does.
func (s *Supervisor) operate(ctx context.Context, work func(context.Context, []*pipeline) error) error {
	stopProfile, err := StartProfile()
	if err != nil {
		return err
	}
	defer stopProfile()
	d := s.inForce.Load()
	if err := cmp.Or(d.Config.Incomplete, d.checkPlacement()); err != nil {
		return err
	}
	published, _ := status.Read(d.Config.StateDir) // It only serves to describe what is paused.
	release, err := d.Board.Claim(d.Config.StateDir)
	if err != nil {
		return err
	}
	defer release()
	s.earlier = published.Report
	return s.supervise(ctx, work)
}

func (s *Supervisor) supervise(ctx context.Context, work func(context.Context, []*pipeline) error) (err error) {
	running, end := context.WithCancel(ctx)
	failures := make(chan error, 1)
	s.running, s.fail = running, func(err error) {
		select {
		case failures <- err:
		default:
		}
		end()
	}
	if err = s.begin(s.inForce.Load()); err == nil {
		close(s.started)
		err = work(running, s.open())
	}
	s.fail(nil)
	s.closeAll()
	return cmp.Or(<-failures, err)
}

func (s *Supervisor) begin(d *Daemon) (err error) {
	if s.pauses, err = s.readPauses(d); err != nil {
		return err
	}
	if !s.finite {
		if err := s.checkTasks(s.running, d); err != nil {
			return err
		}
	}
	if err := s.openMissing(d); err != nil {
		return err
	}
	if !s.captureOnly && s.tenure == nil {
		if err := d.checkSharedTargets(s.running, s.pauses); err != nil {
			return err
		}
	}
	s.startMissing(d)
	return nil
}

// open returns the pipelines that there are now.
func (s *Supervisor) open() []*pipeline {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.pipelines)
}

func (s *Supervisor) pipeline(source string) *pipeline {
	for _, p := range s.open() {
		if p.config.Name == source {
			return p
		}
	}
	return nil
}

// arrange puts a config in force, and leaves alone each unit that it has as it is.
// After an error, call it again with the config before.
func (s *Supervisor) arrange(d *Daemon) error {
	s.rearranged.Store(true)
	for _, p := range s.open() {
		if cfg := d.Config.Source(p.config.Name); cfg != nil && sameSource(*cfg, *p.config) {
			p.stopOutdated(d)
			continue
		}
		s.mu.Lock()
		s.pipelines = slices.DeleteFunc(s.pipelines, func(other *pipeline) bool { return other == p })
		s.mu.Unlock()
		p.close()
		d.Board.Forget(p.config.Name)
	}
	s.inForce.Store(d)
	if err := s.openMissing(d); err != nil {
		return err
	}
	s.startMissing(d)
	return nil
}

// sources are those that have a pipeline under this supervisor. A log in Kafka has posts instead.
func (s *Supervisor) sources(d *Daemon) (found []*config.Source) {
	if s.tenure != nil {
		return []*config.Source{s.tenure.source}
	}
	for i := range d.Config.Sources {
		if cfg := &d.Config.Sources[i]; !cfg.InKafka() && d.runs(cfg.Name) {
			found = append(found, cfg)
		}
	}
	return found
}

func (s *Supervisor) openMissing(d *Daemon) error {
	for _, cfg := range s.sources(d) {
		if p := s.pipeline(cfg.Name); p != nil {
			if err := p.subscribeMissing(d); err != nil {
				return err
			}
			continue
		}
		p, err := s.openPipeline(s.running, d, cfg)
		if err != nil {
			return err
		}
		s.mu.Lock()
		s.pipelines = append(s.pipelines, p)
		s.mu.Unlock()
	}
	return nil
}

func (s *Supervisor) startMissing(d *Daemon) {
	for _, p := range s.open() {
		p.startMissing()
	}
	if !s.finite && s.tenure == nil {
		s.arrangePosts(d)
		s.arrangeTasks(d)
	}
}

func (s *Supervisor) closeAll() {
	s.changing.Lock()
	defer s.changing.Unlock()
	for _, task := range s.tasks {
		task.stop()
	}
	for _, p := range s.posts {
		p.unit.stop()
	}
	for _, p := range s.open() {
		p.close()
	}
}

// change does work on a daemon that has started, with no other change under way.
func (s *Supervisor) change(ctx context.Context, work func() error) error {
	select {
	case <-s.started:
	case <-ctx.Done():
		return ctx.Err()
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	if s.running.Err() != nil {
		return errors.New("the daemon is stopping")
	}
	return work()
}
