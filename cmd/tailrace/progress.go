package main

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"tailrace/internal/status"
)

const (
	redrawInterval = 200 * time.Millisecond
	logInterval    = 5 * time.Second
	rateWindow     = 10 * time.Second
	barWidth       = 20
)

func withProgress(ctx context.Context, board *status.Board, screen *console, work func(context.Context) error) error {
	showing, stop := context.WithCancel(ctx)
	var group sync.WaitGroup
	defer group.Wait()
	defer stop()
	group.Go(func() { showProgress(showing, board, screen) })
	return work(ctx)
}

// showProgress follows the board until ctx ends.
func showProgress(ctx context.Context, board *status.Board, screen *console) {
	defer screen.show("")
	interval := time.Second
	if screen.isTerminal {
		interval = redrawInterval
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var gauge meter
	logged := time.Now()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			current := gauge.measure(board.Report(), now)
			screen.show(current.line())
			if !screen.isTerminal && current.loading > 0 && now.Sub(logged) >= logInterval {
				slog.Info("loading: " + current.figures())
				logged = now
			}
		}
	}
}

// progress sums up all subscribers.
type progress struct {
	live, loading, others int
	// rows and expected count the tables of the load under way, finished ones included.
	rows, expected int64
	rowsPerSecond  float64
	changes        int64
	lagSeconds     float64
	// holdUp names a source or subscriber that is not moving.
	holdUp string
}

type sample struct {
	at   time.Time
	rows int64
}

// meter remembers which tables belong to the load under way, and its recent pace.
type meter struct {
	inLoad  map[[2]string]bool
	samples []sample
}

func (m *meter) measure(report status.Report, now time.Time) progress {
	var p progress
	for _, source := range report.Sources {
		if source.Waiting != "" {
			p.holdUp = source.Name + " is waiting: " + printable(source.Waiting)
		} else if isHeldUp(source.State) {
			p.holdUp = source.Name + " is " + string(source.State)
		}
	}
	if m.inLoad == nil {
		m.inLoad = map[[2]string]bool{}
	}
	for _, subscriber := range report.Subscribers {
		if subscriber.State != status.Paused {
			p.lagSeconds = max(p.lagSeconds, subscriber.LagSeconds)
		}
		if isHeldUp(subscriber.State) && (p.holdUp == "" || subscriber.State != status.Paused) {
			p.holdUp = subscriber.Name + " is " + string(subscriber.State)
		}
		for _, table := range subscriber.Tables {
			key := [2]string{subscriber.Name, table.Name}
			if table.State == status.Loading {
				m.inLoad[key] = true
			}
			p.add(table, m.inLoad[key])
		}
	}
	if p.loading == 0 {
		*m = meter{}
		return p
	}
	m.samples = append(m.samples, sample{now, p.rows})
	for m.samples[0].rows > p.rows || now.Sub(m.samples[0].at) > rateWindow {
		m.samples = m.samples[1:]
	}
	if first := m.samples[0]; now.After(first.at) {
		p.rowsPerSecond = float64(p.rows-first.rows) / now.Sub(first.at).Seconds()
	}
	return p
}

func isHeldUp(state status.State) bool {
	return state == status.Retrying || state == status.Stopped || state == status.Paused
}

func (p *progress) add(table status.Table, inLoad bool) {
	p.changes += table.Changes
	if inLoad {
		p.rows += table.RowsLoaded
		p.expected += table.RowsLoaded
	}
	switch table.State {
	case status.Loading:
		p.loading++
		p.expected += max(table.RowsEstimated-table.RowsLoaded, 0)
	case status.Live:
		p.live++
	case status.Dropped:
	default:
		p.others++
	}
}

func (p progress) line() string {
	switch {
	case p.holdUp != "":
		return p.holdUp
	case p.loading > 0 && p.rows < p.expected:
		done := int(barWidth * p.rows / p.expected)
		return "[" + strings.Repeat("=", done) + strings.Repeat(" ", barWidth-done) + "] " + p.figures()
	case p.loading > 0:
		return "loading: " + p.figures()
	case p.live+p.others == 0:
		return ""
	}
	line := fmt.Sprintf("streaming: %d of %d tables live, %s changes applied", p.live, p.live+p.others, humanize.Comma(p.changes))
	return line + ", lag " + lag(p.lagSeconds)
}

// lineWithLag is for a reader who sees nothing else.
func (p progress) lineWithLag() string {
	if p.holdUp != "" || p.loading > 0 {
		return p.line() + "; lag " + lag(p.lagSeconds)
	}
	return p.line()
}

// figures leaves out the share and the time left once the estimate has proved too low.
func (p progress) figures() string {
	text := fmt.Sprintf("%s rows, %s rows/s", humanize.Comma(p.rows), humanize.Comma(int64(p.rowsPerSecond)))
	if p.rows >= p.expected {
		return text
	}
	text = fmt.Sprintf("%d%%, %s", 100*p.rows/p.expected, text)
	if p.rowsPerSecond < 1 {
		return text
	}
	left := time.Duration(float64(p.expected-p.rows)/p.rowsPerSecond+1) * time.Second
	return text + ", " + left.String() + " left"
}

func lag(seconds float64) string {
	return time.Duration(seconds * float64(time.Second)).Round(10 * time.Millisecond).String()
}
