// Package config turns a YAML file, or the two addresses of `tailrace sync`,
// into checked plain structs with every default filled in.
package config

import (
	"slices"
	"time"

	"tailrace/subscribe"
)

// The ways to capture a source.
const (
	CaptureLog     = "log"
	CaptureTrigger = "trigger"
)

// What to do with tables and columns that appear at the source later.
const (
	Add    = "add"
	Ignore = "ignore"
)

// Config describes all pipelines of one daemon.
type Config struct {
	// StateDir is an absolute path. It need not exist yet.
	StateDir string
	// Listen is the address of the console and the metrics: empty for the default, or [Off].
	Listen string
	// ListenToken is set if Listen is not a loopback address.
	ListenToken string
	Sources     []Source
	Subscribers []Subscriber
	Jobs        []Job
	// Incomplete, if set by [Outline], is why passwords, addresses or keys are missing. No pipeline may run on such a config.
	Incomplete error
}

// Source is a database whose changes are captured.
type Source struct {
	// Name is safe as a directory name.
	Name string
	// Capture is CaptureLog or CaptureTrigger.
	Capture string
	Tables  Patterns
	// Rules name the columns that never reach the log.
	Rules subscribe.Rules
	// AlterSource allows changes to the settings of users' tables.
	AlterSource bool
	// Connections and MaxRowsPerSecond limit loads and verify. A rate of 0 is no limit.
	Connections      int
	MaxRowsPerSecond int
	// Log is the Kafka topic that holds the log. Its URL is empty for the local disk.
	Log Endpoint
	// MaxLogBytes is 0 for half of the disk.
	MaxLogBytes int64
	// NewTables and NewColumns are Add or Ignore.
	NewTables  string
	NewColumns string
	// PipelineID, if set, is in the names of Tailrace's objects at the source in place of a derived id.
	PipelineID string
	Endpoint
}

// LeavesNothing reports whether capture keeps nothing at the source, as it only reads a log that is there anyway.
func (s Source) LeavesNothing() bool { return s.Engine() == MySQL && s.Capture == CaptureLog }

// Subscriber is a database that is kept equal to a source.
type Subscriber struct {
	// Name is safe as a directory name.
	Name string
	// Source is the name of one of the config's sources.
	Source string
	Tables Patterns
	Rules  subscribe.Rules
	// Adopt allows taking over tables that hold rows and that Tailrace did not create.
	Adopt  bool
	Reload ReloadPolicy
	// VerifyEvery is 0 if the daemon never verifies by itself.
	VerifyEvery time.Duration
	// OnFull is Hold, Reload or empty; see [Subscriber.ReloadsWhenFull].
	OnFull string
	// SkipsLoad has a new subscriber get only the changes from From on, or else from now on.
	SkipsLoad bool
	From      time.Time
	// FromPlace stands for From if that is not a time. Only the source can read it.
	FromPlace string
	Endpoint
}

// Source returns the source of that name, or nil.
func (c *Config) Source(name string) *Source {
	at := slices.IndexFunc(c.Sources, func(s Source) bool { return s.Name == name })
	if at < 0 {
		return nil
	}
	return &c.Sources[at]
}

// Subscriber returns the subscriber of that name, or nil.
func (c *Config) Subscriber(name string) *Subscriber {
	at := slices.IndexFunc(c.Subscribers, func(s Subscriber) bool { return s.Name == name })
	if at < 0 {
		return nil
	}
	return &c.Subscribers[at]
}
