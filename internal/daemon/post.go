package daemon

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"tailrace/apply/staged"
	"tailrace/config"
	"tailrace/internal/badge"
	"tailrace/internal/status"
	"tailrace/publish/kafka"
)

// post is a source or subscriber whose log is in Kafka. Any number of daemons stand by for it, and one has a tenure.
type post struct {
	*Daemon
	mode
	source *config.Source
	// subscriber is nil for the source's post.
	subscriber *config.Subscriber
	nearby     *nearby
	// seasoned says that a mistake at the start is no longer likely, and no reason to end the daemon.
	seasoned bool
	// former is the last lease that it held, if any.
	former *kafka.Lease
	// unit is nil for the post of a command.
	unit *unit
	// overdue is that of the unit's supervisor.
	overdue *atomic.Int32
}

func (p *post) identify() (kind, name string, endpoint config.Endpoint) {
	if p.subscriber != nil {
		return "subscriber", p.subscriber.Name, p.subscriber.Endpoint
	}
	return "source", p.source.Name, p.source.Endpoint
}

func (p *post) logger() *slog.Logger {
	kind, name, _ := p.identify()
	return p.Logger.With(kind, name)
}

func (p *post) named(err error) error {
	kind, name, _ := p.identify()
	return named(kind, name, err)
}

// show describes a post that has no tenure here.
func (p *post) show(state status.State, lastError string) {
	if p.subscriber == nil {
		p.Board.Source(p.source.Name, func(s *status.Source) {
			*s = status.Source{Name: s.Name, Engine: p.source.Engine(), State: state, LastError: lastError}
		})
		return
	}
	p.Board.Subscriber(p.subscriber.Name, func(s *status.Subscriber) {
		*s = status.Subscriber{Name: s.Name, Source: p.source.Name, Engine: p.subscriber.Engine(), State: state, LastError: lastError, Tables: []status.Table{}}
	})
}

// wearing marks the post's sessions at its database.
func (p *post) wearing(ctx context.Context, log *kafka.Log) context.Context {
	return badge.Wear(ctx, log.Name+"/"+string(unitOf(p.subscriber)))
}

// evict ends the sessions of a predecessor that is frozen or cut off, which hold its slot and its locks.
func (p *post) evict(ctx context.Context) error {
	if p.Engines.Evict == nil {
		return nil
	}
	_, _, endpoint := p.identify()
	return p.Engines.Evict(ctx, endpoint)
}

// keep runs the post whenever no other daemon does, until ctx ends.
func (p *post) keep(ctx context.Context) error {
	err := retrier{
		logger: p.logger(), finite: p.finite, attended: p.Attended || p.finite, started: func() bool { return p.seasoned },
		failed: func(err error) { p.show(status.Retrying, err.Error()) },
	}.run(ctx, func(ctx context.Context) error {
		return p.namedOnce(withLog(ctx, p.source, true, func(log *kafka.Log) error { return p.standBy(ctx, log) }))
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// tenureError is one that a tenure's supervisor has given up on. It names its source or subscriber already.
type tenureError struct{ error }

func (e tenureError) Unwrap() error { return e.error }

func (p *post) namedOnce(err error) error {
	if _, hasName := errors.AsType[tenureError](err); hasName {
		return err
	}
	return p.named(err)
}

// standBy takes the post again each time that it was taken away.
func (p *post) standBy(ctx context.Context, log *kafka.Log) error {
	if p.former != nil {
		log.Disown(p.former)
	}
	for {
		if !log.IsFree(unitOf(p.subscriber)) {
			p.show(status.Standby, "")
			p.logger().Info("standing by while another daemon runs it")
		}
		if p.subscriber == nil {
			if err := p.followIdentity(ctx, log); err != nil {
				return err
			}
		}
		lease, err := log.Acquire(ctx, unitOf(p.subscriber), true)
		if err == nil {
			p.former = lease
			err = p.hold(ctx, log, lease, func(ctx context.Context, _ *tenure) error {
				<-ctx.Done()
				return ctx.Err()
			})
		}
		if !errors.Is(err, kafka.ErrFenced) {
			return err
		}
		p.seasoned = true
		p.logger().Warn("fenced out: another daemon has taken over")
	}
}

// hold does work in a tenure, and gives the lease up.
func (p *post) hold(ctx context.Context, log *kafka.Log, lease *kafka.Lease, work func(context.Context, *tenure) error) error {
	defer lease.Release()
	if !p.finite {
		p.logger().Info("running it here", "epoch", lease.Epoch())
	}
	for retaken := false; ; {
		t := &tenure{visit: visit{p, log}, lease: lease, retaken: retaken}
		err := t.run(ctx, work)
		_, own := errors.AsType[tenureError](err)
		p.seasoned = p.seasoned || t.hasBegun() && !own
		if !errors.Is(err, staged.ErrFenced) || p.finite {
			return err
		}
		// If the lease holds, the target's new owner may be a stale daemon that has claimed it late.
		if err := lease.Renew(ctx); err != nil {
			return err
		}
		retaken, p.seasoned = true, true
	}
}

// arrangePosts stops the posts that the config no longer has as they are, and starts those that are missing.
func (s *Supervisor) arrangePosts(d *Daemon) {
	s.posts = slices.DeleteFunc(s.posts, func(p *post) bool {
		if p.isAsIn(d) {
			return false
		}
		if p.unit.stop(); p.subscriber == nil {
			d.Board.Forget(p.source.Name)
		} else {
			d.Board.ForgetSubscriber(p.source.Name, p.subscriber.Name)
		}
		return true
	})
	for _, source := range d.sharedSources() {
		for _, subscriber := range append([]*config.Subscriber{nil}, d.subscribersOf(source)...) {
			p := &post{Daemon: d, mode: s.mode, source: source, subscriber: subscriber, nearby: &s.nearby, overdue: s.overdue, seasoned: s.rearranged.Load()}
			kind, name, endpoint := p.identify()
			if !d.runs(name) || endpoint.Engine() == config.Pull || slices.ContainsFunc(s.posts, func(other *post) bool {
				otherKind, otherName, _ := other.identify()
				return otherKind == kind && otherName == name
			}) {
				continue
			}
			p.show(status.Starting, "")
			p.unit = s.startUnit(func(ctx context.Context, group *errgroup.Group) { group.Go(func() error { return p.keep(ctx) }) })
			s.posts = append(s.posts, p)
		}
	}
}

// isAsIn reports whether another config has the post as it is. A source's depends on all of its subscribers.
func (p *post) isAsIn(d *Daemon) bool {
	source := d.Config.Source(p.source.Name)
	if source == nil || !sameSource(*source, *p.source) {
		return false
	} else if p.subscriber == nil {
		return !differs(p.Config, d.Config, source.Name) && len(d.subscribersOf(source)) == len(p.subscribersOf(source))
	}
	subscriber := d.Config.Subscriber(p.subscriber.Name)
	return subscriber != nil && sameSubscriber(*subscriber, *p.subscriber)
}
