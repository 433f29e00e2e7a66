package kafka

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	beatName  = "beat"
	beatEvery = time.Second
	// term is the silence after which a unit is free.
	term = 5 * time.Second
	// certainFor is how long after a beat no standby can have claimed the unit, with a margin for clocks.
	certainFor = term - time.Second
	// farewell is how long the brokers get for a message that only saves others a wait.
	farewell = 2 * time.Second
)

// Lease is the right to run a unit.
type Lease struct {
	log   *Log
	unit  Unit
	epoch int64
	// sequence numbers what it stores.
	sequence atomic.Uint64
	// requests is where the calls for this epoch begin.
	requests int64
	held     context.Context
	lose     context.CancelCauseFunc
	keepers  sync.WaitGroup
	// beatAt is when the last beat that came back was sent. The log's monitor guards it.
	beatAt time.Time
}

// HeldError names the process that holds a unit.
type HeldError struct{ Holder string }

func (e HeldError) Error() string { return "it is being run by " + e.Holder }

func (l *Log) isFree(u *unit) bool { return u.released || l.listened-u.heardAt >= term }

// Silence is how long a unit's holders have not been heard, as far as this connection knows.
func (l *Log) Silence(of Unit) time.Duration {
	l.Lock()
	defer l.Unlock()
	return l.listened - l.unit(of).heardAt
}

// IsFree reports whether a unit is known to have no holder.
func (l *Log) IsFree(of Unit) bool {
	l.Lock()
	defer l.Unlock()
	return l.isFree(l.unit(of))
}

// Holder returns the process that is running a unit, or "". Just after Open, finding out can take five seconds.
func (l *Log) Holder(ctx context.Context, of Unit) (holder string, err error) {
	err = l.until(ctx, func() bool {
		u := l.unit(of)
		if holder = u.holder; l.isFree(u) {
			holder = ""
		}
		return holder == "" || u.heard
	})
	return holder, err
}

// Acquire claims a unit once that is free. If it is not to wait for a living holder, its error is a [HeldError].
func (l *Log) Acquire(ctx context.Context, of Unit, waits bool) (*Lease, error) {
	if !waits {
		if holder, err := l.Holder(ctx, of); err != nil {
			return nil, err
		} else if holder != "" {
			return nil, HeldError{holder}
		}
	} else if err := l.until(ctx, func() bool { return l.isFree(l.unit(of)) }); err != nil {
		return nil, err
	}
	requests, err := l.calls.End(ctx)
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname() // It is only shown.
	lease := &Lease{log: l, unit: of, requests: requests, beatAt: time.Now()}
	if lease.epoch, err = l.write(ctx, message{key: string(of) + "/claim", kind: claim, body: fmt.Appendf(nil, "process %d on %s", os.Getpid(), host)}); err != nil {
		return nil, err
	}
	lease.held, lease.lose = context.WithCancelCause(l.alive)
	lease.keepers.Go(func() {
		_ = l.await(lease.held, lease.isFenced) // Any other end has its cause already.
		lease.lose(ErrFenced)
	})
	if err := lease.inherit(ctx); err != nil {
		lease.Release()
		return nil, err
	}
	// Beats sweep the keys of older epochs away, so they wait until the values are inherited.
	lease.keepers.Go(func() { lease.lose(lease.beat()) })
	return lease, nil
}

func (lease *Lease) isFenced() bool { return lease.log.unit(lease.unit).epoch != lease.epoch }

// inherit stores the values again in this epoch, so that they outrank a stale holder's once compaction has removed the claim.
func (lease *Lease) inherit(ctx context.Context) error {
	var messages []message
	lease.log.Lock()
	for name, content := range lease.log.unit(lease.unit).values {
		messages = append(messages, lease.message(value, name, content))
	}
	lease.log.Unlock()
	return lease.write(ctx, append(messages, lease.message(value, beatName, nil))...)
}

// message gives each value a key of its own, since compaction keeps the record that came last, even one that came late.
func (lease *Lease) message(k kind, name string, content []byte) message {
	m := message{key: valueKey(lease.unit, name, lease.epoch), kind: k, epoch: lease.epoch, sequence: lease.sequence.Add(1), body: content}
	if name != beatName {
		m.key = fmt.Sprintf("%s/%d", m.key, m.sequence)
	}
	return m
}

// sweep returns tombstones for the keys that no longer count. None ever will again, so the tombstones may arrive late.
func (lease *Lease) sweep() (tombstones []message) {
	lease.log.Lock()
	defer lease.log.Unlock()
	if lease.isFenced() {
		return nil
	}
	u := lease.log.unit(lease.unit)
	for key, name := range u.keys {
		if newest := u.newest[name]; key != newest.key || newest.epoch < lease.epoch {
			tombstones = append(tombstones, message{key: key})
		}
	}
	return tombstones
}

func (lease *Lease) write(ctx context.Context, messages ...message) error {
	ctx, cancel := within(ctx, lease.held)
	defer cancel(nil)
	began := time.Now()
	_, err := lease.log.write(ctx, messages...)
	lease.log.update(func() {
		if lease.isFenced() {
			err = ErrFenced
		} else if err == nil && began.After(lease.beatAt) {
			lease.beatAt = began
		}
	})
	return err
}

func (lease *Lease) beat() error {
	for {
		select {
		case <-time.After(beatEvery):
		case <-lease.held.Done():
			return nil
		}
		if err := lease.Renew(lease.held); err != nil {
			return err
		}
	}
}

// Epoch is higher than that of any earlier lease.
func (lease *Lease) Epoch() int64 { return lease.epoch }

// Renew returns once the state shows all that was written to it before the call, unless the lease has been lost.
func (lease *Lease) Renew(ctx context.Context) error { return lease.Put(ctx, beatName, nil) }

// Put stores a value, unless the lease has been lost. Nil deletes it.
func (lease *Lease) Put(ctx context.Context, name string, content []byte) error {
	return lease.write(ctx, append(lease.sweep(), lease.message(value, name, content))...)
}

// Within returns a context that also ends, with the cause, when the lease does.
func (lease *Lease) Within(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	return within(ctx, lease.held)
}

// Confirm returns at once while no other process can have the unit. Otherwise it waits to learn whether one does.
func (lease *Lease) Confirm(ctx context.Context) error {
	ctx, cancel := lease.Within(ctx)
	defer cancel(nil)
	// The monotonic clock may stand still while a machine is suspended.
	err := lease.log.await(ctx, func() bool {
		return !lease.isFenced() && max(time.Since(lease.beatAt), time.Since(lease.beatAt.Round(0))) < certainFor
	})
	if err == nil {
		err = context.Cause(lease.held)
	}
	return err
}

// Disown spares the wait for a lease of this process that has ended, but whose release the brokers may have missed.
func (l *Log) Disown(lease *Lease) {
	l.update(func() {
		if u := l.unit(lease.unit); l.Name == lease.log.Name && u.epoch == lease.epoch {
			u.released = true
		}
	})
}

// Release lets a standby take over at once.
func (lease *Lease) Release() {
	lease.lose(errors.New("the lease was given up"))
	lease.keepers.Wait()
	ctx, cancel := context.WithTimeout(lease.log.alive, farewell)
	defer cancel()
	_, _ = lease.log.write(ctx, lease.message(release, beatName, nil)) // Otherwise the lease runs out.
}
