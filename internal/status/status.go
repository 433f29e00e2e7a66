// Package status holds what a running pipeline says about itself.
package status

import (
	"slices"
	"sync"
	"time"

	"tailrace/change"
)

// State is what a source, subscriber or table is doing.
type State string

// The states. The last four, and Stopped, are those of tables.
const (
	Starting  State = "starting"
	Streaming State = "streaming"
	Retrying  State = "retrying"
	Stopped   State = "stopped"
	Loading   State = "loading"
	Live      State = "live"
	Stale     State = "stale"
	Dropped   State = "dropped"
)

// Report is the state of all sources and subscribers.
type Report struct {
	Sources     []Source     `json:"sources"`
	Subscribers []Subscriber `json:"subscribers"`
}

// Source is the state of one source and its log.
type Source struct {
	Name  string `json:"name"`
	State State  `json:"state"`
	// Waiting says what holds the source up.
	Waiting   string `json:"waiting,omitempty"`
	LastError string `json:"last_error,omitempty"`
	// Offset is that of the log's last commit, and Committed its time at the source.
	Offset    change.Offset `json:"offset"`
	Committed time.Time     `json:"committed,omitzero"`
	LogBytes  int64         `json:"log_bytes"`
	// LogLimit is the size at which the log is full, and Warning says whom it grows towards that for.
	LogLimit int64  `json:"log_limit"`
	Warning  string `json:"warning,omitempty"`
}

// Subscriber is the state of one target.
type Subscriber struct {
	Name      string        `json:"name"`
	Source    string        `json:"source"`
	State     State         `json:"state"`
	LastError string        `json:"last_error,omitempty"`
	Offset    change.Offset `json:"offset"`
	// Committed is when the source committed the last transaction applied.
	Committed time.Time `json:"committed,omitzero"`
	// LagSeconds is the age of the oldest transaction in the log that is not applied.
	LagSeconds float64 `json:"lag_seconds"`
	// Verified is the last check of all tables by this process, if there was one.
	Verified *Verification `json:"verified,omitempty"`
	Tables   []Table       `json:"tables"`
}

// Verification sums up a comparison of a target with its source. It is never modified.
type Verification struct {
	At        time.Time `json:"at"`
	Different []string  `json:"different,omitempty"`
	Unchecked []string  `json:"unchecked,omitempty"`
}

// Table is the state of one table at one target. Its counts start with the process.
type Table struct {
	ID change.TableID `json:"-"`
	// Name is the table's name at the source, and Target that at the target.
	Name   string `json:"name"`
	Target string `json:"target"`
	State  State  `json:"state"`
	// Reason says why the table is not live.
	Reason        string `json:"reason,omitempty"`
	RowsLoaded    int64  `json:"rows_loaded"`
	RowsEstimated int64  `json:"rows_estimated"`
	Changes       int64  `json:"changes"`
	Rejects       int64  `json:"rejects"`
}

// Board is the current [Report]. Any goroutine may use it.
type Board struct {
	mu     sync.Mutex
	report Report
}

// Report returns a copy.
func (b *Board) Report() Report {
	b.mu.Lock()
	defer b.mu.Unlock()
	report := Report{Sources: slices.Clone(b.report.Sources), Subscribers: slices.Clone(b.report.Subscribers)}
	for i := range report.Subscribers {
		report.Subscribers[i].Tables = slices.Clone(report.Subscribers[i].Tables)
	}
	return report
}

// Source changes a source's entry, which it adds if need be.
func (b *Board) Source(name string, update func(*Source)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	at := slices.IndexFunc(b.report.Sources, func(s Source) bool { return s.Name == name })
	if at < 0 {
		at, b.report.Sources = len(b.report.Sources), append(b.report.Sources, Source{Name: name, State: Starting})
	}
	update(&b.report.Sources[at])
}

// Subscriber changes a subscriber's entry, which it adds if need be.
func (b *Board) Subscriber(name string, update func(*Subscriber)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	at := slices.IndexFunc(b.report.Subscribers, func(s Subscriber) bool { return s.Name == name })
	if at < 0 {
		at, b.report.Subscribers = len(b.report.Subscribers), append(b.report.Subscribers, Subscriber{Name: name, State: Starting})
	}
	update(&b.report.Subscribers[at])
}
