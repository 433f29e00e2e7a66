package daemon

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize"

	"tailrace/config"
	"tailrace/internal/fault"
	"tailrace/internal/preflight"
	"tailrace/internal/status"
	"tailrace/subscribe"
)

// leastLogBytes leaves a few segments on a disk that is nearly full.
const leastLogBytes = 128 * humanize.MByte

// logLimit is by default the log's share of half of the space that logs could take.
func (p *pipeline) logLimit() (int64, error) {
	if p.config.MaxLogBytes > 0 {
		return p.config.MaxLogBytes, nil
	}
	free, err := preflight.FreeSpace(p.Config.StateDir)
	if err != nil {
		return 0, fault.Setting("measure the disk of the state directory, or set max_log_size: %w", err)
	}
	return max((free/int64(len(p.Config.Sources))+p.log.Size())/2, leastLogBytes), nil
}

// follow gives a subscriber a cursor, in place of the one that it had.
func (p *pipeline) follow(cfg *config.Subscriber, down func() bool) *subscribe.Cursor {
	if old := p.followed[cfg.Name]; old != nil {
		defer old.Close()
	}
	p.followed[cfg.Name] = p.cursors.Follow(subscribe.Follower{Name: cfg.Name, Reloads: cfg.ReloadsWhenFull() && p.captures(), Down: down})
	return p.followed[cfg.Name]
}

func (p *pipeline) awaitRoom(ctx context.Context) error {
	waited := false
	err := p.cursors.AwaitRoom(ctx, func(holder subscribe.Follower) error {
		reason := "the log has reached max_log_size, so the source keeps its changes until subscriber " + holder.Name + " catches up"
		if p.finite && !holder.Reloads && holder.Down() {
			return fault.Setting("%s: see to that, raise max_log_size, or give it on_full: reload", reason)
		}
		waited = true
		p.Board.Source(p.config.Name, func(s *status.Source) { s.Waiting = reason })
		return nil
	})
	if waited {
		p.Board.Source(p.config.Name, func(s *status.Source) { s.Waiting = "" })
	}
	return err
}

// retentionWarning says what will happen if the log goes on growing.
func (p *pipeline) retentionWarning() string {
	laggard := p.cursors.Laggard()
	if laggard == nil {
		return ""
	}
	outcome := "capture will wait and the source will keep its changes, unless the subscriber has on_full: reload"
	if laggard.Reloads {
		outcome = "the subscriber will have to load its tables again"
	}
	return fmt.Sprintf("the log is growing for subscriber %s; at %s %s", laggard.Name, humanize.Bytes(uint64(p.cursors.Limit())), outcome)
}
