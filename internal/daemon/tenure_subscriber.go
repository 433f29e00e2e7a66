package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/config"
	"tailrace/internal/fault"
	"tailrace/internal/relay"
	"tailrace/internal/status"
	"tailrace/jobs/load"
	"tailrace/publish/kafka"
	"tailrace/subscribe"
)

// openSubscriber makes the pipeline of a subscriber whose source is captured elsewhere.
func (t *tenure) openSubscriber(ctx context.Context, p *pipeline) (err error) {
	if p.id, err = t.awaitConsent(ctx); err != nil {
		return t.named(err)
	}
	// This source never connects. It only reads positions.
	source, err := p.sourceOf(p.config, p.id, &selection{config: p.config})
	if err != nil {
		return err
	}
	from := cursorOf(t.log, t.subscriber)
	if t.subscriber.TakesEvents() {
		progress, err := t.home().Load()
		if err != nil {
			return t.named(err)
		}
		from = sharedCursor{Log: progress.Log, Offset: progress.Offset}
	}
	if t.cache, err = openCache(ctx, t.Config.StateDir, t.log, from.Log, from.Offset); err != nil {
		return t.named(err)
	}
	p.log, p.capture, p.cursors = t.cache, capture.New(source, t.cache.Log), t.cache.cursors
	p.capture.Remote, p.limits = remote{t}, load.NewLimits(p.config.Connections, p.config.MaxRowsPerSecond)
	return p.subscribeMissing(p.Daemon)
}

// fillCache cannot be tried again, so its failure ends the tenure.
func (t *tenure) fillCache(ctx context.Context) error {
	if err := t.cache.fill(ctx); ctx.Err() == nil {
		t.abort(err)
	}
	return nil
}

// awaitConsent returns the source's identity, provided that its daemon keeps the log for the subscriber and has checked its rules.
func (t *tenure) awaitConsent(ctx context.Context) (id identity, err error) {
	if err := t.log.AwaitLog(ctx); err != nil {
		return id, err
	}
	for asked := false; ; asked = true {
		if id, _, err = decodeIdentity(t.log.Value(kafka.Source, identityValue), t.source, "the log's identity", t.log.Name); err != nil {
			return id, err
		}
		claims := append(t.subscriber.Rules.Claims(), t.subscriber.Tables...)
		if id.Subscribers[t.subscriber.Name] != "" && len(id.unchecked(claims)) == 0 {
			return id, nil
		} else if asked {
			err = fmt.Errorf("the daemon that runs source %s lacks this subscriber, or has other tables or rules for it: give it this config", t.source.Name)
			if t.finite {
				err = fault.Usage("%w", err)
			}
			return id, err
		}
		// A source that has caught up has stored its identity, and this write returns after that one shows.
		if _, err := t.awaitCatchUp(ctx, true); err != nil {
			return id, err
		} else if err := t.lease.Renew(ctx); err != nil {
			return id, err
		}
	}
}

// awaitCatchUp asks whichever daemon runs the source, until one has done it.
func (t *tenure) awaitCatchUp(ctx context.Context, pinned bool) (head logHead, err error) {
	for warned := false; ; warned = true {
		if head, err = catchUpCommand().ask(ctx, t.callSource, catchUpRequest{Source: t.source.Name, Pinned: pinned, Patient: true}); err == nil {
			return head, nil
		} else if !warned && !t.finite && errors.Is(err, kafka.ErrNoHolder) {
			t.logger().Info("waiting for a daemon to run the source")
		}
		if !sleep(ctx, reportEvery) {
			return head, ctx.Err()
		}
	}
}

// remote is the source's capture as a subscriber's tenure reaches it.
type remote struct{ *tenure }

func (r remote) CatchUp(ctx context.Context) (change.Checkpoint, error) {
	_, pinned := r.cache.cursors.Needs()
	head, err := r.awaitCatchUp(ctx, pinned)
	if err == nil && head.Log != r.cache.ID() {
		r.abort(errors.New("the source has begun another log"))
		<-ctx.Done()
		err = ctx.Err()
	} else if err == nil && head.Offset > 0 {
		err = r.cache.Wait(ctx, head.Offset-1)
	}
	return r.cache.Head(), err
}

func (r remote) Snapshot(ctx context.Context) (capture.Snapshot, error) {
	return relay.Call(func(ctx context.Context, request []byte, receive func([]byte) error) error {
		return r.callSource(ctx, addressed(relayPath, request), func(reply []byte) error {
			// No owner token guards the rows that go into a shadow table.
			if err := r.lease.Confirm(ctx); err != nil {
				return err
			}
			return receive(reply)
		})
	}).Snapshot(ctx, r.cache.ID())
}

func (t *tenure) storeCursor(ctx context.Context) error {
	if !t.hasBegun() || t.subscriber == nil {
		return nil
	}
	needs, _ := t.cache.cursors.Needs()
	down := slices.ContainsFunc(t.status().Subscribers, func(s status.Subscriber) bool { return s.State != status.Streaming && s.State != status.Starting })
	return storeValue(ctx, t, cursorValue, sharedCursor{Log: t.cache.ID(), Offset: max(needs, t.cache.Oldest()), Down: down})
}

// homeOf is where a subscriber of the pipeline keeps its progress.
func (p *pipeline) homeOf(cfg *config.Subscriber) subscribe.Home {
	if t := p.supervisor.tenure; t != nil {
		return t.home()
	}
	return subscribe.HomeOf(p.Config.StateDir, cfg.Name)
}

func (t *tenure) home() subscribe.Home {
	home := subscribe.HomeOf(t.Config.StateDir, t.subscriber.Name)
	home.Shelf = shelf{t}
	return home
}

// shelf keeps a subscriber's progress in Kafka.
type shelf struct{ *tenure }

func (s shelf) String() string {
	return "the progress of subscriber " + s.subscriber.Name + " in Kafka"
}

func (s shelf) Get() []byte { return s.log.Value(unitOf(s.subscriber), progressValue) }

func (s shelf) Put(content []byte) error {
	// A session that is told to end stores its progress first.
	ctx, cancel := context.WithCancel(context.WithoutCancel(s.held))
	defer cancel()
	defer context.AfterFunc(s.held, func() {
		sleep(ctx, partingTime)
		cancel()
	})()
	return s.lease.Put(ctx, progressValue, content)
}
