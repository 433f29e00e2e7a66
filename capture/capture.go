package capture

import (
	"context"
	"errors"
	"sync"

	"tailrace/change"
	"tailrace/publish"
)

// Capture ties a source to its log.
type Capture struct {
	Source Source
	// Log is nil for a capture into a log that is not on this disk.
	Log *publish.Log
	// Remote, if set, takes the place of Run, and of the Source's snapshots.
	Remote Remote
	// AwaitRoom, if set, is called between transactions, and blocks while the log is full.
	AwaitRoom func(context.Context) error
	feed      *Feed

	mu sync.Mutex
	// streamEnded is closed and replaced each time that Stream returns.
	streamEnded chan struct{}
}

// New captures source into log.
func New(source Source, log *publish.Log) *Capture {
	c := Into(source, log)
	c.Log = log
	return c
}

// Into captures source into a log that is read elsewhere.
func Into(source Source, log Writer) *Capture {
	return &Capture{Source: source, feed: NewFeed(log), streamEnded: make(chan struct{})}
}

// Withhold keeps the columns at the chosen positions out of the log. Call it before Run.
func (c *Capture) Withhold(choose func(*change.Table) []int) { c.feed.withholder.choose = choose }

// Run streams until ctx ends or the source fails. It can then be called again.
func (c *Capture) Run(ctx context.Context) error {
	if c.AwaitRoom != nil {
		c.feed.awaitRoom = func() error { return errors.Join(c.feed.Flush(), c.AwaitRoom(ctx)) }
	}
	err := c.Source.Stream(ctx, c.feed)
	c.mu.Lock()
	close(c.streamEnded)
	c.streamEnded = make(chan struct{})
	c.mu.Unlock()
	return errors.Join(err, c.feed.Rollback(), c.feed.Sync())
}

// CatchUp waits until all that the source committed before the call is in the
// log, however often Run has to reconnect, and returns the log's head.
func (c *Capture) CatchUp(ctx context.Context) (change.Checkpoint, error) {
	if c.Remote != nil {
		return c.Remote.CatchUp(ctx)
	}
	for {
		c.mu.Lock()
		ended := c.streamEnded
		c.mu.Unlock()
		request := CatchUp{done: make(chan struct{})}
		select {
		case c.feed.catchUps <- request:
		case <-ended:
		case <-ctx.Done():
		}
		select {
		case <-request.done:
			return c.feed.log.Head(), nil
		case <-ended:
		case <-ctx.Done():
			return change.Checkpoint{}, ctx.Err()
		}
	}
}
