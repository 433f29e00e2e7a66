package daemon

import (
	"bytes"
	"context"
	"errors"
	"sync"

	"tailrace/internal/relay"
	"tailrace/publish/kafka"
)

// relayPath starts the requests for a source's snapshots.
const relayPath = "/v1/snapshot"

// handle takes commands through Kafka, so whoever may write to the log's topics may command a tenure.
func (t *tenure) handle(ctx context.Context, request []byte, send func([]byte) error) error {
	select {
	case <-t.inner.started:
	case <-ctx.Done():
		return ctx.Err()
	}
	if body, lends := bytes.CutPrefix(request, addressed(relayPath, nil)); lends {
		return t.relay.Handle(ctx, body, send)
	}
	return t.inner.handle(ctx, request, send)
}

// callTo reaches the daemon that runs a unit.
func callTo(log *kafka.Log, to kafka.Unit) relay.Call {
	return func(ctx context.Context, request []byte, receive func([]byte) error) error {
		return log.Call(ctx, to, request, receive)
	}
}

// nearby spares the calls to a source that this process runs their way through Kafka.
type nearby struct {
	mu      sync.Mutex
	tenures map[string]*tenure
}

func (n *nearby) set(t *tenure) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.tenures == nil {
		n.tenures = make(map[string]*tenure)
	}
	n.tenures[t.source.Name] = t
}

func (n *nearby) get(source string) *tenure {
	n.mu.Lock()
	defer n.mu.Unlock()
	if t := n.tenures[source]; t != nil && t.held.Err() == nil {
		return t
	}
	return nil
}

// callSource reaches the daemon that runs the source, which may be this one.
func (v *visit) callSource(ctx context.Context, request []byte, receive func([]byte) error) error {
	t := v.nearby.get(v.source.Name)
	if t == nil {
		if err := v.log.Call(ctx, kafka.Source, request, receive); !errors.Is(err, kafka.ErrNoHolder) {
			return err
		}
		return named("source", v.source.Name, kafka.ErrNoHolder)
	}
	called, cancel := context.WithCancel(t.held) // It has the source's badge.
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	err := t.handle(called, request, receive)
	if err != nil && t.held.Err() != nil {
		return named("source", v.source.Name, kafka.ErrNoHolder)
	}
	return ended(ctx, err)
}
