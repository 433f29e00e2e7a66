package kafka

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"tailrace/internal/broker"
	"tailrace/publish"
)

// Unit is what one process at a time runs.
type Unit string

// Source is the unit that writes the log.
const Source Unit = "source"

// Subscriber is the unit of that name.
func Subscriber(name string) Unit { return Unit("subscriber:" + name) }

const (
	// notes is a unit that is never claimed, so that anyone can write its values.
	notes Unit = "notes"
	// unclaimed is the epoch of such a unit.
	unclaimed = -1
)

// Log is a connection to one log's topics, and follows their state. Any goroutine may use it.
type Log struct {
	// Name tells the log's topic from any other, in any cluster.
	Name                  string
	records, state, calls partition

	// alive ends when the state can no longer be followed.
	alive   context.Context
	end     context.CancelCauseFunc
	stopped chan struct{}

	monitor
	units map[Unit]*unit
	// read is the offset of the next record of the state.
	read int64
	// listened only runs while the brokers answer, so that their absence is not taken for a holder's.
	listened time.Duration
}

// unit is what the state says of one.
type unit struct {
	epoch    int64
	holder   string
	released bool
	values   map[string][]byte
	// newest is the message that counts for each name.
	newest map[string]message
	// keys are those that have not been deleted, with the name in each.
	keys map[string]string
	// heardAt is when the holder last wrote, by [Log.listened]. Heard says that this was since Open.
	heardAt time.Duration
	heard   bool
}

// Open reads the state. Unless it is to create the topics, its error may be [ErrNoLog].
func (t Topics) Open(ctx context.Context, create bool) (_ *Log, err error) {
	defer func() {
		if err != nil {
			t.cluster.Disconnect()
		}
	}()
	name, err := t.identify(ctx)
	if err != nil {
		return nil, err
	}
	found, err := t.find(ctx, create)
	if err != nil {
		return nil, err
	}
	l := &Log{Name: name, records: found[0], state: found[1], calls: found[2], units: make(map[Unit]*unit), stopped: make(chan struct{})}
	first, end, err := l.state.bounds(ctx)
	if err != nil {
		return nil, err
	}
	l.read = first
	l.alive, l.end = context.WithCancelCause(context.Background())
	go func() {
		defer close(l.stopped)
		l.end(l.follow(end))
	}()
	if err := l.until(ctx, func() bool { return l.read >= end }); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// Close ends the leases without releasing them.
func (l *Log) Close() {
	l.end(publish.ErrClosed)
	<-l.stopped
	l.state.Cluster.Disconnect()
}

// until waits for a condition of the state.
func (l *Log) until(ctx context.Context, holds func() bool) error {
	ctx, cancel := within(ctx, l.alive)
	defer cancel(nil)
	return l.await(ctx, holds)
}

// follow reads the state until that fails. What comes before the offset present says nothing of who is alive.
func (l *Log) follow(present int64) error {
	for {
		began := time.Now()
		got, err := l.state.fetch(l.alive, l.read)
		if err != nil {
			return err
		}
		l.update(func() {
			if got.Retried {
				for _, u := range l.units {
					u.heardAt = l.listened
				}
			} else if got.Next >= got.End {
				// A fetch that took longer was held up, here or there.
				l.listened += min(time.Since(began), 2*broker.FetchWait)
			}
			for i := range got.messages {
				l.take(&got.messages[i], got.messages[i].at >= present)
			}
			l.read = got.Next
		})
	}
}

func (l *Log) unit(name Unit) *unit {
	if l.units[name] == nil {
		l.units[name] = &unit{epoch: unclaimed, released: true, values: make(map[string][]byte), newest: make(map[string]message), keys: make(map[string]string)}
	}
	return l.units[name]
}

func valueKey(of Unit, name string, epoch int64) string {
	return fmt.Sprintf("%s/%s/%d", of, name, epoch)
}

// nameOf takes the rest of a value's key, after the unit.
func nameOf(m *message, rest string) string {
	if name, numbered := strings.CutSuffix(rest, fmt.Sprintf("/%d/%d", m.epoch, m.sequence)); numbered {
		return name
	}
	return strings.TrimSuffix(rest, fmt.Sprintf("/%d", m.epoch))
}

func (l *Log) take(m *message, isRecent bool) {
	of, rest, _ := strings.Cut(m.key, "/")
	u := l.unit(Unit(of))
	if m.kind == claim {
		u.epoch, u.holder, u.released, u.heardAt, u.heard = m.at, string(m.body), false, l.listened, isRecent
		return
	}
	if m.kind == tombstone {
		if name := u.keys[m.key]; u.newest[name].key == m.key {
			delete(u.newest, name)
			delete(u.values, name)
		}
		delete(u.keys, m.key)
		return
	}
	name := nameOf(m, rest)
	u.keys[m.key] = name
	if newest := u.newest[name]; m.epoch < u.epoch || m.epoch == newest.epoch && m.sequence < newest.sequence {
		return // Its writer was fenced out, or had given the request up.
	}
	u.newest[name] = *m
	// The claim of a higher epoch is one that compaction has removed.
	if u.epoch, u.released, u.heardAt, u.heard = m.epoch, m.kind == release, l.listened, isRecent; m.kind == value && len(m.body) > 0 {
		u.values[name] = m.body
	} else {
		delete(u.values, name)
	}
}

// write returns once the messages show in the state.
func (l *Log) write(ctx context.Context, messages ...message) (first int64, err error) {
	if first, err = l.state.produce(ctx, messages...); err != nil {
		return 0, err
	}
	return first, l.until(ctx, func() bool { return l.read >= first+int64(len(messages)) })
}

// Value returns what a unit's holders last stored under a name, or nil. It must not be modified.
func (l *Log) Value(of Unit, name string) []byte {
	l.Lock()
	defer l.Unlock()
	return l.unit(of).values[name]
}

// Note stores a value that needs no lease. Nil deletes it.
func (l *Log) Note(ctx context.Context, name string, content []byte) error {
	m := message{key: valueKey(notes, name, unclaimed), epoch: unclaimed, body: content}
	if content != nil {
		m.kind = value
	}
	_, err := l.write(ctx, m)
	return err
}

// Notes returns them by name.
func (l *Log) Notes() map[string][]byte {
	l.Lock()
	defer l.Unlock()
	return maps.Clone(l.unit(notes).values)
}

// Destroy deletes the log's records and all values of the source, whose lease this is.
// The subscribers' values stay, so that they notice the loss.
func (lease *Lease) Destroy(ctx context.Context) error {
	l := lease.log
	// The claim stops a writer that has yet to notice the lease.
	end, err := l.records.produce(ctx, message{kind: claim})
	if err != nil {
		return err
	}
	l.Lock()
	values := maps.Clone(l.unit(lease.unit).values)
	l.Unlock()
	for name := range values {
		if err := lease.Put(ctx, name, nil); err != nil {
			return err
		}
	}
	return l.records.deleteBefore(ctx, end)
}
