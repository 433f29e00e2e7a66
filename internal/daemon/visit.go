package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"tailrace/config"
	"tailrace/publish/kafka"
)

// visit is a post while it is connected to its log.
type visit struct {
	*post
	log *kafka.Log
}

// visitLog does work while some daemon runs the source. If none does, this process runs it.
func (d *Daemon) visitLog(ctx context.Context, m mode, source *config.Source, create bool, work func(context.Context, *visit) error) error {
	p := &post{Daemon: d, mode: m, source: source, nearby: new(nearby)}
	var outcome error
	err := withLog(ctx, source, create && d.runs(source.Name), func(log *kafka.Log) error {
		var standing sync.WaitGroup
		defer standing.Wait()
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		if d.runs(source.Name) {
			standby := *p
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
func (v *visit) catchUp(ctx context.Context, pinned bool) (head logHead, err error) {
	for {
		head, err = catchUpCommand().ask(ctx, v.callSource, catchUpRequest{Source: v.source.Name, Pinned: pinned})
		if !errors.Is(err, kafka.ErrNoHolder) || !v.runs(v.source.Name) || !sleep(ctx, firstRetry) {
			return head, err
		}
	}
}

// as does work in a tenure of a subscriber. If a daemon runs that, the error is a [kafka.HeldError].
func (v *visit) as(ctx context.Context, subscriber *config.Subscriber, work func(context.Context, *tenure) error) error {
	p := *v.post
	p.subscriber = subscriber
	lease, err := v.log.Acquire(ctx, unitOf(subscriber), false)
	if err == nil {
		err = p.hold(ctx, v.log, lease, work)
	}
	return p.namedOnce(err)
}
