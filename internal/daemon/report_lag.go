package daemon

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/status"
)

// captureGrace is how long a source that is well may take to confirm that it has nothing to send.
const captureGrace = 3 * time.Second

// startReporting keeps the pipeline's entries on the board true until ctx ends.
func (p *pipeline) startReporting(ctx context.Context, group *errgroup.Group) {
	lags := lagMeter{pipeline: p, began: time.Now(), clocks: make(map[string]*lagClock)}
	if !p.finite && p.captures() {
		lags.source, _ = p.capture.Source.(capture.Metered)
	}
	untrack := p.Board.Track(func() {
		head := p.log.Head() // Before the subscribers are asked, lest they seem behind one that came since.
		p.report()
		lags.measure(head, time.Now())
	})
	group.Go(func() error {
		defer untrack()
		if lags.source != nil {
			lags.source.Follow(ctx, p.capture.Source, p.logger)
		}
		<-ctx.Done()
		return nil
	})
}

// lagMeter adds the lags to a pipeline's entries.
type lagMeter struct {
	*pipeline
	// source is nil if capture's own lag is not measured.
	source capture.Metered
	began  time.Time
	clocks map[string]*lagClock
}

func (m *lagMeter) measure(head change.Checkpoint, now time.Time) {
	var progress capture.Progress
	if m.source != nil {
		progress = m.source.Progress()
	}
	var captureLag time.Duration
	m.Board.Source(m.config.Name, func(s *status.Source) {
		if m.source != nil && s.State != status.Standby {
			captureLag = m.captureLag(progress.Current, head, now)
		}
		s.Engine, s.LagSeconds, s.LagBytes, s.RetainedBytes = m.config.Engine(), seconds(captureLag), progress.Unread, progress.Retained
	})
	size, first := m.log.Size(), m.log.Oldest()
	m.Board.SubscribersOf(m.config.Name, func(s *status.Subscriber) {
		if m.clocks[s.Name] == nil {
			m.clocks[s.Name] = &lagClock{level: m.began}
		}
		if cfg := m.supervisor.Config().Subscriber(s.Name); cfg != nil {
			s.Engine = cfg.Engine()
		}
		if s.LagSeconds, s.LagBytes = 0, 0; s.State == status.Standby {
			return
		}
		s.LagSeconds = seconds(max(captureLag, m.clocks[s.Name].read(s, head, now)))
		if applied := max(s.Offset, first); applied < head.Offset {
			s.LagBytes = int64(float64(size) * float64(head.Offset-applied) / float64(head.Offset-first))
		}
	})
}

// captureLag is the time since the log was last known to be complete.
func (m *lagMeter) captureLag(current time.Time, head change.Checkpoint, now time.Time) time.Duration {
	if current.IsZero() {
		// Until the source has been heard, it may have committed anything since the log's last commit.
		if current = head.Time; current.IsZero() || now.Sub(m.began) < captureGrace {
			current = m.began
		}
	}
	if lag := now.Sub(current); lag >= captureGrace {
		return lag
	}
	return 0
}

func seconds(lag time.Duration) float64 { return lag.Round(time.Millisecond).Seconds() }

// lagClock times how long a subscriber has been behind its log.
type lagClock struct {
	// level is when it last had all of the log.
	level time.Time
	// since is when the first transaction after offset was committed, or zero.
	since  time.Time
	offset change.Offset
}

func (c *lagClock) read(s *status.Subscriber, head change.Checkpoint, now time.Time) time.Duration {
	switch {
	case s.Offset >= head.Offset:
		c.level, c.since = now, time.Time{}
		return 0
	case !s.Oldest.IsZero():
		c.since = s.Oldest
	case c.offset == s.Offset && !c.since.IsZero():
	case s.State == status.Streaming:
		c.since = head.Time // It is about to read the true time.
	case s.Committed.After(c.level) || c.offset != s.Offset && !c.since.IsZero() && !s.Committed.IsZero():
		c.since = s.Committed // It stopped in the midst of a backlog.
	default:
		c.since = c.level
	}
	c.offset = s.Offset
	return max(now.Sub(c.since), 0)
}
