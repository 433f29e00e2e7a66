package daemon

import (
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"tailrace/change"
	"tailrace/config"
)

// follower does the work of a subscriber of any kind.
type follower interface {
	// ping finds mistakes in the address before anything is put at the source.
	ping(context.Context) error
	start(context.Context, *errgroup.Group)
	// settle returns when the subscriber has all that the source has committed by now.
	settle(context.Context) error
	report(head change.Checkpoint)
	// close ends the commands that use the follower, and releases its target. What start began has ended.
	close()
}

// passive is the part of a follower that has no target in this process.
type passive struct{}

func (passive) ping(context.Context) error { return nil }

func (passive) start(context.Context, *errgroup.Group) {}

func (passive) close() {}

// member is a subscriber in its pipeline. It is replaced when its config or its pauses change.
type member struct {
	follower
	config *config.Subscriber
	pause  pause
	// unit is nil until it has started.
	unit *unit
}

var errReplaced = errors.New("it was paused, changed or stopped meanwhile")

func notReading() bool { return true }

func (p *pipeline) newFollower(cfg *config.Subscriber, paused pause) (follower, error) {
	switch {
	case p.supervisor.tenure != nil && p.captures():
		return p.newElsewhere(cfg), nil
	case cfg.Engine() == config.Pull:
		return p.newPuller(cfg)
	case p.captureOnly || paused.whole:
		return p.newResting(cfg), nil
	case cfg.TakesEvents():
		return p.newForwarder(cfg)
	default:
		return p.newSubscriber(cfg, paused.tables)
	}
}

// current returns the members that there are now.
func (p *pipeline) current() []*member {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.members)
}

func (p *pipeline) has(subscriber string) bool {
	return slices.ContainsFunc(p.current(), func(m *member) bool { return m.config.Name == subscriber })
}

// subscribeMissing makes the members that the config has and the pipeline lacks, and starts none.
func (p *pipeline) subscribeMissing(d *Daemon) error {
	for _, cfg := range d.subscribersOf(p.config) {
		if p.has(cfg.Name) || !p.captures() && cfg != p.supervisor.tenure.subscriber {
			continue
		}
		paused := p.supervisor.pauses.of(cfg)
		f, err := p.newFollower(cfg, paused)
		if err != nil {
			return named("subscriber", cfg.Name, err)
		}
		p.mu.Lock()
		p.members = append(p.members, &member{follower: f, config: cfg, pause: paused})
		p.mu.Unlock()
	}
	return nil
}

// dismiss stops members. Their cursors keep the log for their successors.
func (p *pipeline) dismiss(goes func(*member) bool) {
	leaving := slices.DeleteFunc(p.current(), func(m *member) bool { return !goes(m) })
	for _, m := range leaving {
		m.unit.stop()
	}
	p.Board.Report() // It has the board show where they ended.
	p.mu.Lock()
	p.members = slices.DeleteFunc(p.members, func(m *member) bool { return slices.Contains(leaving, m) })
	p.mu.Unlock()
	defer p.supervisor.watchStop()()
	var closing sync.WaitGroup
	for _, m := range leaving {
		closing.Go(m.close)
	}
	closing.Wait()
}

func (p *pipeline) reportMembers(head change.Checkpoint) {
	for _, m := range p.current() {
		m.report(head)
	}
}

// followers returns those of one kind.
func followers[Kind follower](pipelines []*pipeline) (all []Kind) {
	for _, p := range pipelines {
		for _, m := range p.current() {
			if f, is := m.follower.(Kind); is {
				all = append(all, f)
			}
		}
	}
	return all
}
