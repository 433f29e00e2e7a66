// Package status holds what a running pipeline says about itself.
package status

import (
	"time"

	"tailrace/change"
)

// State is what a source, subscriber or table is doing.
type State string

// The states. The last four, Paused and Stopped are those of tables. In Standby another process does the work.
const (
	Starting  State = "starting"
	Streaming State = "streaming"
	Retrying  State = "retrying"
	Paused    State = "paused"
	Standby   State = "standby"
	Stopped   State = "stopped"
	Loading   State = "loading"
	Live      State = "live"
	Stale     State = "stale"
	Dropped   State = "dropped"
)

// Report is the state of all sources and subscribers.
type Report struct {
	// Console is the address of the web console, if there is one.
	Console string `json:"console,omitempty"`
	// Refused says why the config that the daemon was last told to read is not in force.
	Refused     string       `json:"refused,omitempty"`
	Sources     []Source     `json:"sources"`
	Subscribers []Subscriber `json:"subscribers"`
}

// Source is the state of one source and its log.
type Source struct {
	Name   string `json:"name"`
	Engine string `json:"engine"`
	State  State  `json:"state"`
	// Holder is the process that runs it, if its log is in Kafka. Only the command `status` fills it in.
	Holder string `json:"holder,omitempty"`
	// Waiting says what holds the source up.
	Waiting   string `json:"waiting,omitempty"`
	LastError string `json:"last_error,omitempty"`
	// Offset is that of the log's last commit, and Committed its time at the source.
	Offset    change.Offset `json:"offset"`
	Committed time.Time     `json:"committed,omitzero"`
	// LagSeconds is how long ago the log was last known to have all of the source's changes, if that is more than a moment.
	LagSeconds float64 `json:"lag_seconds"`
	// LagBytes is what capture has yet to read of the source's WAL or binlog, and RetainedBytes
	// the WAL that the source keeps for it. Each is nil unless the source has just said so.
	LagBytes      *int64 `json:"lag_bytes,omitempty"`
	RetainedBytes *int64 `json:"retained_bytes,omitempty"`
	LogBytes      int64  `json:"log_bytes"`
	// LogLimit is the size at which the log is full, and Warning says whom it grows towards that for.
	LogLimit int64  `json:"log_limit"`
	Warning  string `json:"warning,omitempty"`
}

// Subscriber is the state of one target.
type Subscriber struct {
	Name      string        `json:"name"`
	Source    string        `json:"source"`
	Engine    string        `json:"engine"`
	State     State         `json:"state"`
	Holder    string        `json:"holder,omitempty"`
	LastError string        `json:"last_error,omitempty"`
	Offset    change.Offset `json:"offset"`
	// Committed is when the source committed the last transaction applied.
	Committed time.Time `json:"committed,omitzero"`
	// Oldest is when it committed the next one, if that is known.
	Oldest time.Time `json:"-"`
	// LagSeconds is the age of the oldest transaction that the target may lack, be it in the log or still at the source.
	LagSeconds float64 `json:"lag_seconds"`
	// LagBytes estimates how much of the log is not applied.
	LagBytes int64 `json:"lag_bytes"`
	// Verified is the last check of all tables, if there was one.
	Verified *Verification `json:"verified,omitempty"`
	Tables   []Table       `json:"tables"`
	Rejects  []Reject      `json:"rejects,omitempty"`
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
	Reloads       int64  `json:"reloads"`
}
