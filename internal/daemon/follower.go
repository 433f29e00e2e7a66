package daemon

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"tailrace/change"
	"tailrace/config"
	"tailrace/subscribe"
)

// follower is a subscriber that takes a source's changes as events, and has no tables to verify.
type follower interface {
	// ping finds mistakes in the address before anything is put at the source.
	ping(context.Context) error
	start(context.Context, *errgroup.Group)
	// settle returns when the subscriber has all that the source has committed by now.
	settle(context.Context) error
	report(head change.Checkpoint)
}

// newFollower returns nil for a subscriber that mirrors tables in SQL.
func (p *pipeline) newFollower(cfg *config.Subscriber) (follower, error) {
	if cfg.Engine() == config.Pull {
		return p.newPuller(cfg), nil
	} else if cfg.TakesEvents() {
		return p.newForwarder(cfg)
	}
	return nil, nil
}

func notReading() bool { return true }

// subscribe adds a subscriber of any kind.
func (p *pipeline) subscribe(cfg *config.Subscriber) error {
	if p.captureOnly && cfg.Engine() != config.Pull {
		p.cursors.Follow(subscribe.Follower{Name: cfg.Name, Down: notReading}) // It keeps the log for a later run.
		return nil
	}
	f, err := p.newFollower(cfg)
	if err != nil {
		return fmt.Errorf("%s: %w", title("subscriber", cfg.Name), err)
	} else if f != nil {
		p.followers = append(p.followers, f)
		return nil
	}
	s, err := p.newSubscriber(cfg)
	if err == nil {
		p.subscribers = append(p.subscribers, s)
	}
	return err
}

// settler is a subscriber of either kind.
type settler interface{ settle(context.Context) error }

func allSettlers(pipelines []*pipeline) (all []settler) {
	for _, p := range pipelines {
		for _, s := range p.subscribers {
			all = append(all, s)
		}
		for _, f := range p.followers {
			all = append(all, f)
		}
	}
	return all
}
