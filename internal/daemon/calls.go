package daemon

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"tailrace/config"
	"tailrace/internal/relay"
	"tailrace/publish/kafka"
)

// A tenure takes commands through Kafka, so whoever may write to its log's topics may command it.
// A request is a command's path, a line feed, and its body.
const relayPath = "/v1/snapshot"

func addressed(path string, body []byte) []byte { return append([]byte(path+"\n"), body...) }

func (c command[Request, Result]) ask(ctx context.Context, call relay.Call, request Request) (result Result, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return result, err
	}
	var reply answer[Result]
	if err := call(ctx, addressed(c.path, body), func(body []byte) error { return json.Unmarshal(body, &reply) }); err != nil {
		return result, err
	}
	return reply.Result, reply.err()
}

func (c command[Request, Result]) reply(ctx context.Context, body []byte, work func(context.Context, Request) (Result, error), send func([]byte) error) error {
	encoded, err := json.Marshal(c.perform(ctx, body, work))
	if err != nil || ctx.Err() != nil {
		return cmp.Or(err, ctx.Err())
	}
	return send(encoded)
}

func (c command[Request, Result]) in(s *Supervisor) func(context.Context, Request) (Result, error) {
	return func(ctx context.Context, request Request) (Result, error) { return c.work(ctx, s.open(), request) }
}

func (t *tenure) handle(ctx context.Context, request []byte, send func([]byte) error) error {
	select {
	case <-t.inner.started:
	case <-ctx.Done():
		return ctx.Err()
	}
	switch path, body, _ := bytes.Cut(request, []byte("\n")); string(path) {
	case relayPath:
		return t.relay.Handle(ctx, body, send)
	case sharedCatchUp.path:
		return sharedCatchUp.reply(ctx, body, sharedCatchUp.in(t.inner), send)
	case reloadCommand.path:
		return reloadCommand.reply(ctx, body, reloadCommand.in(t.inner), send)
	case verifyCommand.path:
		return verifyCommand.reply(ctx, body, verifyCommand.in(t.inner), send)
	case pausesCommand.path:
		return pausesCommand.reply(ctx, body, func(ctx context.Context, revive string) (struct{}, error) {
			// This write returns after the caller's notes show.
			if err := t.lease.Renew(ctx); err != nil {
				return struct{}{}, err
			}
			return t.inner.followPauses(ctx, revive)
		}, send)
	default:
		return fmt.Errorf("the other daemon does not know the request %s: run one version of Tailrace on all hosts", path)
	}
}

// callTo reaches the daemon that runs a unit.
func callTo(log *kafka.Log, to kafka.Unit) relay.Call {
	return func(ctx context.Context, request []byte, receive func([]byte) error) error {
		return log.Call(ctx, to, request, receive)
	}
}

// call reaches the daemon that runs a source, which may be this one.
func (n *nearby) call(ctx context.Context, source *config.Source, log *kafka.Log, request []byte, receive func([]byte) error) error {
	t := n.get(source.Name)
	if t == nil {
		if err := log.Call(ctx, kafka.Source, request, receive); !errors.Is(err, kafka.ErrNoHolder) {
			return err
		}
		return fmt.Errorf("%s: %w", title("source", source.Name), kafka.ErrNoHolder)
	}
	called, cancel := context.WithCancel(t.held) // It has the source's badge.
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	err := t.handle(called, request, receive)
	if err != nil && t.held.Err() != nil {
		return fmt.Errorf("%s: %w", title("source", source.Name), kafka.ErrNoHolder)
	}
	return ended(ctx, err)
}

type catchUpRequest struct {
	// Pinned lets the log outgrow its limit meanwhile. Patient waits for a source that is paused or down.
	Pinned  bool `json:"pinned,omitempty"`
	Patient bool `json:"patient,omitempty"`
}

var sharedCatchUp = command[catchUpRequest, sharedCursor]{"/v1/head", func(ctx context.Context, pipelines []*pipeline, request catchUpRequest) (head sharedCursor, err error) {
	if len(pipelines) == 0 || pipelines[0].supervisor.tenure.subscriber != nil {
		return head, kafka.ErrNoHolder
	}
	p := pipelines[0]
	if request.Pinned {
		defer p.cursors.Pin().Close()
	}
	if request.Patient {
		_, err = p.capture.CatchUp(ctx)
	} else {
		err = p.catchUpUnlessDown(ctx)
	}
	return sharedCursor{Log: p.supervisor.tenure.writer.ID(), Offset: p.log.Head().Offset}, err
}}
