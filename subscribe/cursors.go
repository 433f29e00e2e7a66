// Package subscribe keeps a log's records for as long as a subscriber needs them.
package subscribe

import (
	"context"
	"sync"

	"tailrace/change"
	"tailrace/publish"
)

// Cursors are the readers of one log. They live in memory: each target is the
// authority on its own offset, and holds the whole log until it has been asked.
type Cursors struct {
	log      *publish.Log
	maxBytes int64

	mu      sync.Mutex
	cursors map[*Cursor]struct{}
	// moved is closed and replaced when the log may have room again.
	moved chan struct{}
}

// Cursor keeps the records after its offset.
type Cursor struct {
	cursors *Cursors
	name    string
	offset  change.Offset
	// needsHead says that the cursor cannot move unless capture goes on.
	needsHead bool
}

// New manages a log that counts as full above maxBytes.
func New(log *publish.Log, maxBytes int64) *Cursors {
	return &Cursors{log: log, maxBytes: maxBytes, cursors: make(map[*Cursor]struct{}), moved: make(chan struct{})}
}

// Follow adds a subscriber's cursor at the start of the log.
func (c *Cursors) Follow(name string) *Cursor { return c.add(&Cursor{name: name}) }

// Pin keeps all records until the cursor is moved or closed. It is for work that
// waits for capture, so the log may outgrow its limit meanwhile.
func (c *Cursors) Pin() *Cursor { return c.add(&Cursor{needsHead: true}) }

func (c *Cursors) add(cursor *Cursor) *Cursor {
	c.mu.Lock()
	defer c.mu.Unlock()
	cursor.cursors = c
	c.cursors[cursor] = struct{}{}
	c.signal()
	return cursor
}

func (c *Cursors) signal() {
	close(c.moved)
	c.moved = make(chan struct{})
}

// Move sets the offset, and deletes the segments that all cursors have passed.
func (cursor *Cursor) Move(to change.Offset) error {
	c := cursor.cursors
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.signal()
	cursor.offset = to
	return c.log.Trim(c.slowest().offset)
}

// Close removes the cursor.
func (cursor *Cursor) Close() {
	cursor.cursors.mu.Lock()
	defer cursor.cursors.mu.Unlock()
	delete(cursor.cursors.cursors, cursor)
}

func (c *Cursors) slowest() (slowest *Cursor) {
	for cursor := range c.cursors {
		if slowest == nil || cursor.offset < slowest.offset {
			slowest = cursor
		}
	}
	return slowest
}

// AwaitRoom blocks while the log is full, and tells waiting whose cursor fills it.
func (c *Cursors) AwaitRoom(ctx context.Context, waiting func(subscriber string)) error {
	for {
		holder, moved := c.holder()
		if holder == "" {
			return nil
		}
		waiting(holder)
		select {
		case <-moved:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *Cursors) holder() (name string, moved <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	slowest := c.slowest()
	if slowest == nil || c.log.Size() <= c.maxBytes || slowest.offset >= c.log.Head().Offset {
		return "", nil
	}
	for cursor := range c.cursors {
		if cursor.needsHead {
			return "", nil
		}
	}
	return slowest.name, c.moved
}
