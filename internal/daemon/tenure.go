package daemon

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"reflect"
	"time"

	"golang.org/x/sync/errgroup"

	"tailrace/internal/fault"
	"tailrace/internal/relay"
	"tailrace/internal/status"
	"tailrace/publish/kafka"
)

const (
	// tendEvery is how often a tenure stores its status and cursor, and looks for notes.
	tendEvery = 500 * time.Millisecond
	// partingTime is what the brokers get for a tenure's last writes.
	partingTime = 2 * time.Second
	evictEvery  = 2 * time.Second
)

// tenure is the time for which a daemon runs a post. It has a supervisor of its own, with one pipeline:
// the source with stand-ins for its subscribers, or one subscriber with a cache of the log.
type tenure struct {
	visit
	lease *kafka.Lease
	// held ends with the tenure, and abort ends it with an error.
	held  context.Context
	abort context.CancelCauseFunc
	inner *Supervisor
	began time.Time
	// retaken says that the target has been taken back once under this lease. Whoever takes it again is not raced.
	retaken bool

	// These are the source's.
	writer *kafka.Writer
	relay  relay.Server

	// cache is a subscriber's.
	cache *cache
}

func (t *tenure) run(ctx context.Context, work func(context.Context, *tenure) error) error {
	t.held, t.abort = t.lease.Within(t.wearing(ctx, t.log))
	defer t.abort(nil)
	d := *t.Daemon
	d.Board, d.Beside = new(status.Board), nil
	t.inner, t.began = d.supervisor(t.mode), time.Now()
	t.inner.tenure, t.inner.overdue = t, cmp.Or(t.overdue, t.inner.overdue)
	t.inner.rearranged.Store(t.seasoned)
	_ = json.Unmarshal(t.log.Value(unitOf(t.subscriber), statusValue), &t.inner.earlier) // It only serves to describe what is paused.
	defer t.Board.Track(t.copyStatus)()

	var helpers errgroup.Group
	help := func(task func(context.Context) error) {
		helpers.Go(func() error {
			if err := task(t.held); err != nil {
				t.abort(err)
			}
			return nil
		})
	}
	if t.evict(t.held) != nil {
		help(t.evictLater)
	}
	help(t.tend)
	help(func(ctx context.Context) error { return t.lease.Serve(ctx, t.handle) })
	err := t.inner.supervise(t.held, func(ctx context.Context, _ []*pipeline) error { return work(ctx, t) })
	if err != nil && t.held.Err() == nil {
		err = tenureError{err}
	}
	err = ended(t.held, err)
	if t.abort(nil); err != nil && ctx.Err() == nil && !t.hasBegun() {
		(&post{Daemon: &d, source: t.source, subscriber: t.subscriber}).show(status.Retrying, err.Error())
	}
	defer t.inner.watchStop()()
	_ = helpers.Wait() // They report through abort.
	t.part(ctx)
	return err
}

func (t *tenure) hasBegun() bool {
	if t.inner == nil {
		return false
	}
	select {
	case <-t.inner.started:
		return true
	default:
		return false
	}
}

// evictLater keeps trying a database that could not be reached. It may end this tenure's own sessions once, too.
func (t *tenure) evictLater(ctx context.Context) error {
	for sleep(ctx, evictEvery) {
		if err := t.evict(ctx); err == nil {
			break
		} else if fault.IsSetting(err) {
			t.logger().Warn("the sessions of an earlier daemon, if it has left any, cannot be ended", "error", err)
			break
		}
	}
	return nil
}

// status has the post's own entry, if there is one yet.
func (t *tenure) status() status.Report {
	report := t.inner.inForce.Load().Board.Report()
	if t.subscriber == nil {
		return status.Report{Sources: report.Sources}
	}
	for i := range report.Subscribers {
		report.Subscribers[i].LagSeconds = max(report.Subscribers[i].LagSeconds, t.sourceLag())
	}
	return status.Report{Subscribers: report.Subscribers}
}

// sourceLag is how long the log may have lacked changes.
func (t *tenure) sourceLag() (lag float64) {
	if t.finite {
		return 0
	}
	var stored status.Report
	if json.Unmarshal(t.log.Value(kafka.Source, statusValue), &stored) == nil && len(stored.Sources) > 0 {
		lag = stored.Sources[0].LagSeconds
	}
	if t.log.IsFree(kafka.Source) {
		lag += seconds(t.log.Silence(kafka.Source).Round(time.Second))
	}
	return lag
}

func (t *tenure) copyStatus() {
	report := t.status()
	if len(report.Sources)+len(report.Subscribers) == 0 {
		t.show(status.Starting, "")
	}
	for _, source := range report.Sources {
		t.Board.Source(source.Name, func(shown *status.Source) { *shown = source })
	}
	for _, subscriber := range report.Subscribers {
		t.Board.Subscriber(subscriber.Name, func(shown *status.Subscriber) { *shown = subscriber })
	}
}

func (t *tenure) tend(ctx context.Context) error {
	var stored status.Report
	for sleep(ctx, tendEvery) {
		if report := t.status(); !reflect.DeepEqual(report, stored) {
			if err := t.storeStatus(ctx, report); err != nil {
				return err
			}
			stored = report
		}
		if !t.hasBegun() {
			continue
		} else if err := t.storeCursor(ctx); err != nil {
			return err
		}
		t.noticePauses(ctx)
	}
	return nil
}

func (t *tenure) storeStatus(ctx context.Context, report status.Report) error {
	if len(report.Sources)+len(report.Subscribers) == 0 {
		return nil
	}
	return storeValue(ctx, t, statusValue, status.Publish(report))
}

// storeValue writes a value as JSON, unless it is stored already.
func storeValue[Value identity | sharedCursor | status.Published](ctx context.Context, t *tenure, name string, content Value) error {
	encoded, err := json.Marshal(content)
	if err != nil || bytes.Equal(encoded, t.log.Value(unitOf(t.subscriber), name)) {
		return err
	}
	return t.lease.Put(ctx, name, encoded)
}

// part stores what the others should know of a tenure that has ended.
func (t *tenure) part(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), partingTime)
	defer cancel()
	if t.lease.Confirm(ctx) == nil {
		_ = cmp.Or(t.storeStatus(ctx, t.status()), t.storeCursor(ctx)) // An older cursor only keeps more of the log.
	}
}
