package daemon

import (
	"context"
	"errors"
	"slices"
	"time"

	"tailrace/change"
	"tailrace/config"
	"tailrace/internal/fault"
	"tailrace/internal/status"
)

type catchUpRequest struct {
	Source string `json:"source"`
	// Pinned lets the log outgrow its limit meanwhile, for a caller whose own cursor may fill it.
	Pinned bool `json:"pinned,omitempty"`
	// Patient waits for a source that is paused or down.
	Patient bool `json:"patient,omitempty"`
}

// logHead is where a log ends.
type logHead struct {
	Log    string        `json:"log"`
	Offset change.Offset `json:"offset"`
}

var catchUpCommand = command[catchUpRequest, logHead]{"/v1/head", func(ctx context.Context, pipelines []*pipeline, request catchUpRequest) (head logHead, err error) {
	at := slices.IndexFunc(pipelines, func(p *pipeline) bool { return p.config.Name == request.Source })
	if at < 0 {
		return head, fault.Usage("the running daemon has no source %q", request.Source)
	}
	p := pipelines[at]
	if request.Pinned {
		defer p.cursors.Pin().Close()
	}
	if request.Patient {
		_, err = p.capture.CatchUp(ctx)
	} else {
		err = p.catchUpUnlessDown(ctx)
	}
	return logHead{p.log.ID(), p.log.Head().Offset}, err
}}

// catchUpUnlessDown does not wait for a source that the daemon keeps failing to reach.
func (p *pipeline) catchUpUnlessDown(ctx context.Context) error {
	const patience = 5 * time.Second
	if p.idle.Load() {
		return p.refusal()
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for sleep(ctx, patience) {
			if err := p.obstacle(); err != nil {
				cancel(named("source", p.config.Name, err))
			}
		}
	}()
	_, err := p.capture.CatchUp(ctx)
	return ended(ctx, err)
}

// obstacle returns why capture does not run now, if it does not.
func (p *pipeline) obstacle() (err error) {
	if p.idle.Load() || p.supervisor.pipeline(p.config.Name) != p {
		return errReplaced
	}
	p.Board.Source(p.config.Name, func(s *status.Source) {
		if s.State == status.Retrying {
			err = errors.New(s.LastError)
		}
	})
	return err
}

// CatchUp returns when all that a source committed before the call is in its log. It writes to no target.
func (d *Daemon) CatchUp(ctx context.Context, source string) error {
	request := catchUpRequest{Source: source, Pinned: true}
	if d.Config.Source(source).InKafka() {
		return fault.Usage("a job cannot read the changes of source %s, whose log is in Kafka: pull them with `tailrace tail --subscriber NAME --once`", source)
	} else if status.IsRunning(d.Config.StateDir) {
		_, err := catchUpCommand.ask(ctx, d.callDaemon, request)
		return err
	}
	narrowed, only := *d, *d.Config
	only.Sources, narrowed.Config = []config.Source{*d.Config.Source(source)}, &only
	return narrowed.operate(ctx, mode{finite: true, captureOnly: true}, func(ctx context.Context, pipelines []*pipeline) error {
		_, err := catchUpCommand.work(ctx, pipelines, request)
		return err
	})
}
