package kafka

import (
	"context"
	"sync"
	"time"
)

// inbound is a call as its holder sees it.
type inbound struct {
	request joiner
	heardAt time.Time
	ctx     context.Context
	cancel  context.CancelFunc

	monitor
	taken uint64
}

// Serve handles the unit's calls, each in a goroutine of its own, until ctx or the lease ends.
func (lease *Lease) Serve(ctx context.Context, handle Handler) error {
	var handlers sync.WaitGroup
	defer handlers.Wait()
	ctx, cancel := lease.Within(ctx)
	defer cancel(nil)
	calls := make(map[string]*inbound)
	for from := lease.requests; ; {
		got, err := lease.log.calls.fetch(ctx, from)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			return err
		}
		for _, m := range got.messages {
			c := calls[m.key]
			if m.epoch != lease.epoch || c == nil && m.kind == hangUp {
				continue
			} else if c == nil && m.kind != request {
				handlers.Go(func() { _, _ = lease.log.lane(m.key).produce(ctx, message{key: m.key, kind: forgotten}) }) // The caller asks again.
				continue
			} else if c == nil {
				c = new(inbound)
				c.ctx, c.cancel = context.WithCancel(ctx)
				calls[m.key] = c
			}
			switch c.heardAt = time.Now(); m.kind {
			case request:
				// A request that lacks a piece never starts, and is forgotten in time.
				if whole, _ := c.request.add(&m); whole {
					handlers.Go(func() { c.answer(lease.log.lane(m.key), &m, handle) })
				}
			case taken:
				c.update(func() { c.taken = max(c.taken, m.sequence) })
			default:
				c.cancel()
			}
		}
		for id, c := range calls {
			if c.ctx.Err() != nil || time.Since(c.heardAt) > callPatience {
				c.cancel()
				delete(calls, id)
			}
		}
		from = got.Next
	}
}

func (c *inbound) answer(lane partition, request *message, handle Handler) {
	defer c.cancel()
	var sending sync.Mutex
	var next uint64
	var broken error
	send := func(k kind, body []byte) error {
		sending.Lock()
		defer sending.Unlock()
		for piece := range (message{key: request.key, kind: k, body: body}).pieces(lane.limit, &next) {
			if broken == nil {
				broken = c.await(c.ctx, func() bool { return piece.sequence < c.taken+window })
			}
			if broken == nil {
				_, broken = lane.produce(c.ctx, piece)
			}
		}
		return broken
	}
	err := handle(c.ctx, request.body, func(body []byte) error { return send(reply, body) })
	if c.ctx.Err() == nil {
		_ = send(outcome(err)) // The caller will be told that the call is forgotten.
	}
}
