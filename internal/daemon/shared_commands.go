package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"tailrace/config"
	"tailrace/publish/kafka"
	"tailrace/subscribe"
)

// visit is a command's stay at a log in Kafka.
type visit struct {
	post
	log *kafka.Log
}

// visit does work while some daemon runs the source. If none does, this process runs it.
func (d *Daemon) visit(ctx context.Context, m mode, source *config.Source, create bool, work func(context.Context, *visit) error) error {
	p := post{Daemon: d, mode: m, source: source, nearby: new(nearby)}
	var outcome error
	err := withLog(ctx, source, create && d.runs(source.Name), func(log *kafka.Log) error {
		var standing sync.WaitGroup
		defer standing.Wait()
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		if d.runs(source.Name) {
			standby := p
			standing.Go(func() { cancel(standby.keep(ctx)) })
		} else if holder, err := log.Holder(ctx, kafka.Source); holder == "" {
			return cmp.Or(err, fmt.Errorf("%w: start one, or name it in --only too", kafka.ErrNoHolder))
		}
		outcome = ended(ctx, work(ctx, &visit{p, log}))
		return nil
	})
	return cmp.Or(p.named(err), outcome)
}

// catchUp fails if the source is paused or keeps failing.
func (v *visit) catchUp(ctx context.Context, pinned bool) (head sharedCursor, err error) {
	for {
		head, err = sharedCatchUp.ask(ctx, func(ctx context.Context, request []byte, receive func([]byte) error) error {
			return v.nearby.call(ctx, v.source, v.log, request, receive)
		}, catchUpRequest{Pinned: pinned})
		if !errors.Is(err, kafka.ErrNoHolder) || !v.runs(v.source.Name) || !sleep(ctx, firstRetry) {
			return head, err
		}
	}
}

// as does work in a tenure of a subscriber. If a daemon runs that, the error is a [kafka.HeldError].
func (v *visit) as(ctx context.Context, subscriber *config.Subscriber, work func(context.Context, *tenure) error) error {
	p := v.post
	p.subscriber = subscriber
	lease, err := v.log.Acquire(ctx, unitOf(subscriber), false)
	if err == nil {
		err = p.hold(ctx, v.log, lease, work)
	}
	return p.namedOnce(err)
}

// settleAll is settle for the pipelines here and those in Kafka.
func (d *Daemon) settleAll(ctx context.Context, m mode) error {
	return d.operate(ctx, m, func(ctx context.Context, pipelines []*pipeline) error {
		parts := []func() error{func() error { return settle(ctx, pipelines) }}
		for _, source := range d.sharedSources() {
			parts = append(parts, func() error { return d.settleShared(ctx, m, source) })
		}
		return each(parts, func(part func() error) error { return part() })
	})
}

func (d *Daemon) settleShared(ctx context.Context, m mode, source *config.Source) error {
	subscribers := slices.DeleteFunc(d.subscribersOf(source), func(s *config.Subscriber) bool { return !d.runs(s.Name) || s.Engine() == config.Pull })
	if len(subscribers) == 0 && !d.runs(source.Name) {
		return nil
	} else if m.forgets == source.Name {
		if err := d.forgetOtherSource(ctx, source); err != nil {
			return fmt.Errorf("%s: %w", title("source", source.Name), err)
		}
		m.forgets = ""
	}
	return d.visit(ctx, m, source, true, func(ctx context.Context, v *visit) error {
		// The subscribers work while the source catches up, and would wait for one that never does.
		var catching sync.WaitGroup
		var caught error
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		catching.Go(func() {
			if _, caught = v.catchUp(ctx, false); caught != nil {
				cancel(caught)
			}
		})
		err := each(subscribers, func(subscriber *config.Subscriber) error {
			return stopFirst(v.as(ctx, subscriber, func(ctx context.Context, t *tenure) error { return settle(ctx, t.inner.open()) }))
		})
		if err != nil {
			cancel(err)
		}
		catching.Wait()
		return ended(ctx, cmp.Or(err, caught))
	})
}

// runEverywhere has each subscriber in scope that takes the command run it, wherever that is.
// scope is a part of the request.
func (c command[Request, Result]) runEverywhere(ctx context.Context, d *Daemon, request *Request, scope *Scope, takes func(*config.Subscriber) bool) (results []Result, err error) {
	var here, shared []*config.Subscriber
	for i := range d.Config.Subscribers {
		switch subscriber := &d.Config.Subscribers[i]; {
		case !takes(subscriber) || scope.Subscriber != "" && scope.Subscriber != subscriber.Name:
		case d.Config.Source(subscriber.Source).InKafka():
			shared = append(shared, subscriber)
		default:
			here = append(here, subscriber)
		}
	}
	if all := slices.Concat(here, shared); len(shared) > 0 && len(all) > 1 && len(scope.Tables) > 0 {
		if scope.Elsewhere, err = d.tablesOf(ctx, all); err != nil {
			return nil, err
		}
	}
	var failures []error
	if len(here) > 0 || len(shared) == 0 {
		result, err := c.run(ctx, d, *request)
		results, failures = append(results, result), append(failures, err)
	}
	for _, subscriber := range shared {
		var result Result
		scope.Subscriber = subscriber.Name
		failures = append(failures, d.visit(ctx, mode{finite: true}, d.Config.Source(subscriber.Source), false, func(ctx context.Context, v *visit) error {
			err := v.as(ctx, subscriber, func(ctx context.Context, t *tenure) (err error) {
				result, err = c.work(ctx, t.inner.open(), *request)
				return err
			})
			if _, held := errors.AsType[kafka.HeldError](err); held {
				if result, err = c.ask(ctx, callTo(v.log, unitOf(subscriber)), *request); errors.Is(err, kafka.ErrNoHolder) {
					err = fmt.Errorf("%s: its daemon has stopped meanwhile: run the command again", title("subscriber", subscriber.Name))
				}
			}
			return err
		}))
		results = append(results, result)
	}
	return results, errors.Join(failures...)
}

func (d *Daemon) tablesOf(ctx context.Context, subscribers []*config.Subscriber) (names []config.TableName, err error) {
	for _, subscriber := range subscribers {
		logged, err := d.loggedTables(ctx, d.Config.Source(subscriber.Source))
		if err != nil {
			return nil, err
		}
		for _, table := range takenBy(subscriber, logged) {
			names = append(names, config.TableName{Schema: table.Schema, Table: table.Name})
		}
	}
	return names, nil
}

// Pull has a consumer take a subscriber's changes, once the log has all that the source committed before the call.
func (d *Daemon) Pull(ctx context.Context, subscriber *config.Subscriber, take func(context.Context, *subscribe.Consumer) error) error {
	source := d.Config.Source(subscriber.Source)
	if !source.InKafka() {
		if err := d.CatchUp(ctx, source.Name); err != nil {
			return err
		} else if err := d.CheckRulesByLog(ctx, subscriber); err != nil {
			return err
		}
		consumer, err := subscribe.Open(d.Config.StateDir, source.Name, subscriber.Name)
		if err != nil {
			return err
		}
		defer consumer.Close()
		return take(ctx, consumer)
	}
	return d.visit(ctx, mode{finite: true, captureOnly: true}, source, true, func(ctx context.Context, v *visit) error {
		// The caller may be the one whose cursor fills the log.
		head, err := v.catchUp(ctx, true)
		if err != nil {
			return err
		}
		return v.as(ctx, subscriber, func(ctx context.Context, t *tenure) error {
			if err := t.cache.Reach(ctx, head.Offset); err != nil {
				return err
			}
			consumer, err := subscribe.OpenAt(t.cache.dir, t.home())
			if err != nil {
				return err
			}
			defer consumer.Close()
			return take(ctx, consumer)
		})
	})
}
