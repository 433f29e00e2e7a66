package daemon

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"tailrace/config"
	"tailrace/internal/fault"
	"tailrace/internal/relay"
	"tailrace/internal/status"
	"tailrace/publish/kafka"
)

// command is work that a running daemon does on request, and that is otherwise done with pipelines of its own.
// A request is its path, a line feed and JSON, whether it goes over the control socket or through Kafka.
type command[Request, Result any] struct {
	path string
	work func(*Supervisor, context.Context, Request) (Result, error)
}

type answer[Result any] struct {
	Result Result `json:"result"`
	Error  string `json:"error,omitempty"`
	Usage  bool   `json:"usage,omitempty"`
}

func addressed(path string, body []byte) []byte { return append([]byte(path+"\n"), body...) }

// ask has the daemon that call reaches do the work.
func (c command[Request, Result]) ask(ctx context.Context, call relay.Call, request Request) (result Result, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return result, err
	}
	var reply answer[Result]
	if err := call(ctx, addressed(c.path, body), func(body []byte) error { return json.Unmarshal(body, &reply) }); err != nil {
		return result, err
	} else if reply.Usage {
		return reply.Result, fault.Usage("%s", reply.Error)
	} else if reply.Error != "" {
		return reply.Result, errors.New(reply.Error)
	}
	return reply.Result, nil
}

// handle is the other end of a call.
func (s *Supervisor) handle(ctx context.Context, request []byte, send func([]byte) error) error {
	switch path, body, _ := bytes.Cut(request, []byte("\n")); string(path) {
	case catchUpCommand().path:
		return catchUpCommand().reply(ctx, s, body, send)
	case reloadCommand().path:
		return reloadCommand().reply(ctx, s, body, send)
	case verifyCommand().path:
		return verifyCommand().reply(ctx, s, body, send)
	case pausesCommand().path:
		return pausesCommand().reply(ctx, s, body, send)
	default:
		return fmt.Errorf("the daemon does not know the request %s: run one version of Tailrace everywhere", path)
	}
}

func (c command[Request, Result]) reply(ctx context.Context, s *Supervisor, body []byte, send func([]byte) error) error {
	var request Request
	var reply answer[Result]
	err := json.Unmarshal(body, &request)
	if err == nil {
		reply.Result, err = c.work(s, ctx, request)
	}
	if err != nil {
		reply.Error, reply.Usage = err.Error(), fault.IsUsage(err)
	}
	encoded, err := json.Marshal(reply)
	if err != nil || ctx.Err() != nil {
		return cmp.Or(err, ctx.Err())
	}
	return send(encoded)
}

// runHere is for the logs on this disk.
func (c command[Request, Result]) runHere(ctx context.Context, d *Daemon, request Request) (result Result, err error) {
	if status.IsRunning(d.Config.StateDir) {
		return c.ask(ctx, d.callDaemon, request)
	}
	for _, source := range d.Config.Sources {
		if _, err := os.Stat(sourceDir(d.Config, source.Name)); err != nil && !source.InKafka() {
			return result, fmt.Errorf("source %s has no state in %s: start it with `tailrace sync` or `tailrace run` first", source.Name, d.Config.StateDir)
		}
	}
	return c.runAlone(ctx, d, mode{finite: true}, request)
}

// runAlone takes the state directory, and runs the pipelines for the time of the work.
func (c command[Request, Result]) runAlone(ctx context.Context, d *Daemon, m mode, request Request) (result Result, err error) {
	s := d.supervisor(m)
	err = s.operate(ctx, func(ctx context.Context, _ []*pipeline) (err error) {
		result, err = c.work(s, ctx, request)
		return err
	})
	return result, err
}

// runShared is for a subscriber whose log is in Kafka.
func (c command[Request, Result]) runShared(ctx context.Context, d *Daemon, subscriber *config.Subscriber, request Request) (result Result, err error) {
	err = d.visitLog(ctx, mode{finite: true}, d.Config.Source(subscriber.Source), false, func(ctx context.Context, v *visit) error {
		err := v.as(ctx, subscriber, func(ctx context.Context, t *tenure) (err error) {
			result, err = c.work(t.inner, ctx, request)
			return err
		})
		if _, held := errors.AsType[kafka.HeldError](err); !held {
			return err
		} else if result, err = c.ask(ctx, callTo(v.log, unitOf(subscriber)), request); errors.Is(err, kafka.ErrNoHolder) {
			return named("subscriber", subscriber.Name, errors.New("its daemon has stopped meanwhile: run the command again"))
		}
		return err
	})
	return result, err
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
		result, err := c.runHere(ctx, d, *request)
		results, failures = append(results, result), append(failures, err)
	}
	for _, subscriber := range shared {
		scope.Subscriber = subscriber.Name
		result, err := c.runShared(ctx, d, subscriber, *request)
		results, failures = append(results, result), append(failures, err)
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
