package web

import (
	"context"
	"math"
	"sync"
	"time"

	"tailrace/internal/status"
)

const (
	sampleEvery = time.Second
	keptPoints  = 300
)

// point is one sample of a subscriber.
type point struct {
	// At is in Unix milliseconds.
	At  int64   `json:"at"`
	Lag float64 `json:"lag"`
	// Changes and Loaded are rows per second.
	Changes float64 `json:"changes"`
	Loaded  float64 `json:"loaded"`
}

type trend struct {
	// points is only appended to, so readers share it.
	points          []point
	loaded, changes int64
}

// trends remember the last minutes, so that a page that has just opened can plot them.
type trends struct {
	mu      sync.Mutex
	byName  map[string]trend
	sampled time.Time
}

func (t *trends) follow(ctx context.Context, board *status.Board) {
	ticker := time.NewTicker(sampleEvery)
	defer ticker.Stop()
	for ctx.Err() == nil {
		t.sample(board.Report(), time.Now())
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

func (t *trends) sample(report status.Report, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// A reload starts its count anew.
	rate := func(rows int64) float64 {
		return math.Round(float64(max(rows, 0)) / max(now.Sub(t.sampled), sampleEvery).Seconds())
	}
	byName := make(map[string]trend, len(report.Subscribers))
	for _, subscriber := range report.Subscribers {
		was, is := t.byName[subscriber.Name], sum(subscriber.Tables)
		latest := point{now.UnixMilli(), subscriber.LagSeconds, rate(is.Changes - was.changes), rate(is.Loaded - was.loaded)}
		byName[subscriber.Name] = trend{append(was.points[max(len(was.points)+1-keptPoints, 0):], latest), is.Loaded, is.Changes}
	}
	t.byName, t.sampled = byName, now
}

func (t *trends) of(subscriber string) []point {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byName[subscriber].points
}
