package daemon

import (
	"context"
	"errors"
	"time"

	"tailrace/change"
	"tailrace/config"
	"tailrace/internal/fault"
	"tailrace/internal/status"
	"tailrace/publish/kafka"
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

func catchUpCommand() command[catchUpRequest, logHead] {
	return command[catchUpRequest, logHead]{"/v1/head", (*Supervisor).catchUp}
}

func (s *Supervisor) catchUp(ctx context.Context, request catchUpRequest) (head logHead, err error) {
	p := s.pipeline(request.Source)
	if p == nil {
		return head, fault.Usage("the running daemon has no source %q", request.Source)
	}
	if request.Pinned {
		defer p.cursors.Pin().Close()
	}
	if request.Patient {
		_, err = p.capture.CatchUp(ctx)
	} else {
		err = p.catchUpUnlessDown(ctx)
	}
	return logHead{p.log.ID(), p.log.Head().Offset}, err
}

// catchUpUnlessDown does not wait for a source that the daemon keeps failing to reach.
func (p *pipeline) catchUpUnlessDown(ctx context.Context) error {
	const patience = 5 * time.Second
	if p.idle.Load() {
		return p.refusal()
	} else if !p.captures() {
		// A command runs the source itself if no daemon does.
		if _, err := p.supervisor.tenure.catchUp(ctx, false); err != nil && !errors.Is(err, kafka.ErrNoHolder) {
			return err
		}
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
		_, err := catchUpCommand().ask(ctx, d.callDaemon, request)
		return err
	}
	narrowed, only := *d, *d.Config
	only.Sources, narrowed.Config = []config.Source{*d.Config.Source(source)}, &only
	_, err := catchUpCommand().runAlone(ctx, &narrowed, mode{finite: true, captureOnly: true}, request)
	return err
}
