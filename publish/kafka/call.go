package kafka

import (
	"context"
	"crypto/rand"
	"errors"
	"hash/crc32"
	"sync"
	"sync/atomic"
	"time"

	"tailrace/internal/fault"
)

const (
	// window is how many pieces of its replies a holder may be ahead of the caller.
	window = 32
	// A caller speaks this often, and a holder drops a call that has been silent for callPatience.
	speakEvery, callPatience = 2 * time.Second, 30 * time.Second
)

// Handler answers a request with any number of replies. Neither keeps the other's bytes after a call returns.
type Handler func(ctx context.Context, request []byte, reply func([]byte) error) error

// lane is where the replies of a call go.
func (l *Log) lane(id string) partition {
	lane := l.calls
	lane.Index = 1 + int(crc32.ChecksumIEEE([]byte(id))%replyLanes)
	return lane
}

// Call has the unit's holder handle a request. It fails with [ErrNoHolder] if there is none, or as soon as
// that has gone. A request may be handled more than once.
func (l *Log) Call(ctx context.Context, to Unit, body []byte, receive func([]byte) error) (err error) {
	l.Lock()
	u := l.unit(to)
	head, isFree := message{key: rand.Text(), epoch: u.epoch}, l.isFree(u)
	l.Unlock()
	if isFree {
		return ErrNoHolder
	}
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, cancel := within(ctx, l.alive)
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		cancel(nil)
	}()
	helpers.Go(func() {
		_ = l.await(ctx, func() bool { return u.epoch != head.epoch || l.isFree(u) }) // Any other end has its cause already.
		cancel(ErrNoHolder)
	})
	c := &outbound{log: l, head: head, wake: make(chan struct{}, 1)}
	from, err := l.lane(head.key).End(ctx)
	if err != nil {
		return err
	}
	defer c.hangUp()
	head.kind, head.body = request, body
	for piece := range head.pieces(l.calls.limit, new(uint64)) {
		if _, err := l.calls.produce(ctx, piece); err != nil {
			return err
		}
	}
	helpers.Go(func() { cancel(c.speak(ctx)) })
	return c.listen(ctx, from, receive)
}

// outbound is a call as its caller sees it. The epoch, which no other claim has, is all the address that it needs.
type outbound struct {
	log   *Log
	head  message
	taken atomic.Uint64
	wake  chan struct{}
	ended bool
}

func (c *outbound) say(ctx context.Context, k kind) error {
	_, err := c.log.calls.produce(ctx, message{key: c.head.key, kind: k, epoch: c.head.epoch, sequence: c.taken.Load()})
	return err
}

func (c *outbound) speak(ctx context.Context) (err error) {
	for ; err == nil; err = c.say(ctx, taken) {
		select {
		case <-time.After(speakEvery):
		case <-c.wake:
		case <-ctx.Done():
			return nil
		}
	}
	return err
}

func (c *outbound) hangUp() {
	if !c.ended {
		ctx, cancel := context.WithTimeout(c.log.alive, farewell)
		defer cancel()
		_ = c.say(ctx, hangUp) // Otherwise the holder's patience runs out.
	}
}

func (c *outbound) listen(ctx context.Context, from int64, receive func([]byte) error) error {
	var replies joiner
	for {
		got, err := c.log.lane(c.head.key).fetch(ctx, from)
		if err != nil {
			return errors.New(err.Error()) // This is not the log, whose losses have their own remedy.
		}
		for _, m := range got.messages {
			if m.key != c.head.key {
				continue
			} else if m.kind == forgotten {
				return errors.New("the other daemon has dropped the request")
			}
			whole, err := replies.add(&m)
			if err != nil {
				return errors.New("replies of the other daemon were lost")
			} else if c.ended = whole && m.kind != reply; c.ended {
				return outcomeOf(&m)
			} else if whole {
				if err := receive(m.body); err != nil {
					return err
				}
			}
			if c.taken.Store(replies.next); replies.next%(window/4) == 0 && len(c.wake) == 0 {
				c.wake <- struct{}{}
			}
		}
		from = got.Next
	}
}

// classes carry an error's mark to the caller. The body of a failure is 1 more than a position here, or 0, and the text.
var classes = [...]struct {
	is   func(error) bool
	mark func(string, ...any) error
}{{fault.IsSetting, fault.Setting}, {fault.IsTable, fault.Table}, {fault.IsUsage, fault.Usage}}

func outcome(err error) (kind, []byte) {
	if err == nil {
		return success, nil
	}
	body := append([]byte{0}, err.Error()...)
	for i, class := range classes {
		if class.is(err) {
			body[0] = byte(i + 1)
		}
	}
	return failure, body
}

func outcomeOf(m *message) error {
	if m.kind == success {
		return nil
	} else if len(m.body) == 0 || m.body[0] == 0 || int(m.body[0]) > len(classes) {
		return errors.New(string(m.body[min(1, len(m.body)):]))
	}
	return classes[m.body[0]-1].mark("%s", m.body[1:])
}
