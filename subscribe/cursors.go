// Package subscribe serves a log's subscribers: it keeps records for as long as
// they need them, shapes their tables, and lets programs pull changes.
package subscribe

import (
	"context"
	"slices"
	"sync"
	"time"

	"tailrace/change"
)

// A subscriber that can reload falls off a full log once it has held capture back for this long.
const (
	graceWhenDown  = 5 * time.Second
	graceWhenStuck = 10 * time.Minute
)

// Log is what retention needs of one. The methods are those of package publish.
type Log interface {
	Head() change.Checkpoint
	Size() int64
	SizeBehind(change.Offset) int64
	TrimTo(size int64, through change.Offset) error
}

// Cursors are the readers of one log. They live in memory: each subscriber is the
// authority on its own offset, and holds the whole log until it has been asked.
type Cursors struct {
	log      Log
	maxBytes int64

	mu      sync.Mutex
	cursors []*Cursor
	// moved is closed and replaced when the log may have room again.
	moved chan struct{}
}

// Follower is a subscriber as its log sees it.
type Follower struct {
	Name string
	// Reloads says that it would rather load its tables again than have capture wait for good.
	Reloads bool
	// Down reports whether it is not reading now.
	Down func() bool
}

// Cursor keeps the records after its offset.
type Cursor struct {
	Follower
	cursors *Cursors
	offset  change.Offset
	// needsHead says that the cursor cannot move unless capture goes on.
	needsHead bool
	// holdsSince is when the cursor first kept the log full at this offset.
	holdsSince time.Time
}

// New manages a log that counts as full above maxBytes.
func New(log Log, maxBytes int64) *Cursors {
	return &Cursors{log: log, maxBytes: maxBytes, moved: make(chan struct{})}
}

// Follow adds a subscriber's cursor at the start of the log.
func (c *Cursors) Follow(follower Follower) *Cursor { return c.add(&Cursor{Follower: follower}) }

// Pin keeps all records until the cursor is moved or closed. It is for work that
// waits for capture, so the log may outgrow its limit meanwhile.
func (c *Cursors) Pin() *Cursor { return c.add(&Cursor{needsHead: true}) }

func (c *Cursors) add(cursor *Cursor) *Cursor {
	c.mu.Lock()
	defer c.mu.Unlock()
	cursor.cursors, c.cursors = c, append(c.cursors, cursor)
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
	if to != cursor.offset {
		cursor.offset, cursor.holdsSince = to, time.Time{}
	}
	return c.log.TrimTo(0, c.slowest(func(*Cursor) bool { return true }).offset)
}

// Close removes the cursor.
func (cursor *Cursor) Close() {
	c := cursor.cursors
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cursors = slices.DeleteFunc(c.cursors, func(other *Cursor) bool { return other == cursor })
}

func (c *Cursors) slowest(among func(*Cursor) bool) (slowest *Cursor) {
	for _, cursor := range c.cursors {
		if among(cursor) && (slowest == nil || cursor.offset < slowest.offset) {
			slowest = cursor
		}
	}
	return slowest
}

// Needs returns the offset after which the cursors want records, and whether one of them is a pin.
func (c *Cursors) Needs() (after change.Offset, pinned bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if slowest := c.slowest(func(*Cursor) bool { return true }); slowest != nil {
		after = slowest.offset
	}
	return after, c.pinned()
}

func (c *Cursors) pinned() bool {
	return slices.ContainsFunc(c.cursors, func(cursor *Cursor) bool { return cursor.needsHead })
}

// Limit is the size above which the log is full.
func (c *Cursors) Limit() int64 { return c.maxBytes }

// Laggard returns the subscriber for which the log keeps a quarter of its limit or more, if there is one.
// It prefers one that would hold capture back.
func (c *Cursors) Laggard() *Follower {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, reloads := range [...]bool{false, true} {
		slowest := c.slowest(func(cursor *Cursor) bool { return !cursor.needsHead && cursor.Reloads == reloads })
		if slowest != nil && c.log.SizeBehind(slowest.offset) >= c.maxBytes/4 {
			return &slowest.Follower
		}
	}
	return nil
}

// AwaitRoom blocks while the log is full, and tells waiting whose cursor fills it. An error from that ends the wait.
func (c *Cursors) AwaitRoom(ctx context.Context, waiting func(Follower) error) error {
	for {
		holder, moved, err := c.makeRoom()
		if holder == nil || err != nil {
			return err
		} else if err := waiting(*holder); err != nil {
			return err
		}
		select {
		case <-moved:
		case <-time.After(graceWhenDown / 10):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// makeRoom deletes the oldest segments that only fallen cursors need, and returns who is in the way of more.
func (c *Cursors) makeRoom() (holder *Follower, moved <-chan struct{}, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.log.Size() <= c.maxBytes {
		return nil, nil, nil
	}
	head := c.log.Head().Offset
	through, slowest := head, c.slowest(func(cursor *Cursor) bool { return cursor.offset < head && !cursor.falls() })
	if slowest != nil {
		through = slowest.offset
	}
	if err := c.log.TrimTo(c.maxBytes, through); err != nil || slowest == nil || c.log.Size() <= c.maxBytes || c.pinned() {
		return nil, nil, err
	}
	return &slowest.Follower, c.moved, nil
}

// falls is asked of a cursor that is behind in a full log.
func (cursor *Cursor) falls() bool {
	if cursor.holdsSince.IsZero() {
		cursor.holdsSince = time.Now()
	}
	held := time.Since(cursor.holdsSince)
	return cursor.Reloads && (held >= graceWhenStuck || held >= graceWhenDown && cursor.Down())
}
