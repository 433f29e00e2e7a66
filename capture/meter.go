package capture

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const (
	gaugeEvery   = time.Second
	gaugeTimeout = 10 * time.Second
	// gaugeRetry spares a source that the stream cannot reach either.
	gaugeRetry = 10 * time.Second
	// readingLife is how long a reading's sizes are believed.
	readingLife = 5 * time.Second
)

// Metered is a further ability of a [Source], which it gets by embedding a [Meter].
type Metered interface {
	Progress() Progress
	Follow(ctx context.Context, source Source, logger *slog.Logger)
}

// Gauged is a further ability of a [Source] that streams a log of its server's.
type Gauged interface {
	// OpenGauge makes a connection of its own, which answers whatever holds the stream up.
	OpenGauge(ctx context.Context) (Gauge, error)
}

// Gauge asks a server where its log ends.
type Gauge interface {
	// Read is given the last mark that a stream of this process has reached, or 0.
	Read(ctx context.Context, reached uint64) (Reading, error)
	Close()
}

// Reading is the answer of a [Gauge].
type Reading struct {
	// End is the mark that the stream has to reach to have all that is committed.
	End uint64
	// Unread is how many bytes lie before that, and Retained how many the server keeps for the stream. Nil is unknown.
	Unread, Retained *int64
}

// Progress is how far capture is known to have come.
type Progress struct {
	// Current is a time before which the source committed nothing that capture lacks, or zero.
	Current time.Time
	// Reading is empty unless it is recent.
	Reading
}

// Meter tells a source that has nothing to send from one that is not heard. Any goroutine may use it.
type Meter struct {
	// left is where the last stream ended.
	reached, left atomic.Uint64
	// current is in Unix microseconds.
	current atomic.Int64

	mu      sync.Mutex
	reading Reading
	readAt  time.Time
}

// Reach says how far the stream has read. Marks grow along the server's log, and 0 says that no stream runs.
func (m *Meter) Reach(mark uint64) {
	if last := m.reached.Swap(mark); mark == 0 && last != 0 {
		m.left.Store(last)
	}
}

// Confirm says that capture has all that the source committed before a time.
func (m *Meter) Confirm(at time.Time) {
	// The source's clock may be ahead.
	for micros := min(at.UnixMicro(), time.Now().UnixMicro()); ; {
		if known := m.current.Load(); known >= micros || m.current.CompareAndSwap(known, micros) {
			return
		}
	}
}

// Progress implements [Metered].
func (m *Meter) Progress() (progress Progress) {
	if micros := m.current.Load(); micros != 0 {
		progress.Current = time.UnixMicro(micros)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.readAt) < readingLife {
		progress.Reading = m.reading
	}
	return progress
}

// Follow reads the source's gauge, if it has one, until ctx ends.
func (m *Meter) Follow(ctx context.Context, source Source, logger *slog.Logger) {
	gauged, is := source.(Gauged)
	if !is {
		return
	}
	ticker := time.NewTicker(gaugeEvery)
	defer ticker.Stop()
	var failedAt time.Time
	for tick(ctx, ticker) {
		if m.reached.Load() == 0 && time.Since(failedAt) < gaugeRetry {
			continue
		}
		err := m.follow(ctx, gauged, ticker)
		if ctx.Err() == nil && m.reached.Load() != 0 && time.Since(failedAt) > time.Minute {
			logger.Warn("cannot ask the source where its log ends, so it counts as lagging while it is idle", "error", err)
		}
		failedAt = time.Now()
	}
}

func tick(ctx context.Context, ticker *time.Ticker) bool {
	select {
	case <-ticker.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// goal is where the server's log ended at a time.
type goal struct {
	end uint64
	at  time.Time
}

func (m *Meter) follow(ctx context.Context, source Gauged, ticker *time.Ticker) error {
	opening, cancel := context.WithTimeout(ctx, gaugeTimeout)
	defer cancel()
	gauge, err := source.OpenGauge(opening)
	if err != nil {
		return err
	}
	defer gauge.Close()
	// A busy source's end has moved on by the time that the stream gets there.
	var pending goal
	for more := true; more; more = tick(ctx, ticker) {
		latest, err := m.read(ctx, gauge)
		if err != nil {
			return err
		}
		if m.meet(latest) || m.meet(pending) || pending.end == 0 {
			pending = latest
		}
	}
	return ctx.Err()
}

func (m *Meter) read(ctx context.Context, gauge Gauge) (goal, error) {
	ctx, cancel := context.WithTimeout(ctx, gaugeTimeout)
	defer cancel()
	asked := time.Now()
	reading, err := gauge.Read(ctx, cmp.Or(m.reached.Load(), m.left.Load()))
	if err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.reading, m.readAt = reading, asked
	}
	return goal{reading.End, asked}, err
}

func (m *Meter) meet(g goal) bool {
	met := g.end != 0 && m.reached.Load() >= g.end
	if met {
		m.Confirm(g.at)
	}
	return met
}
