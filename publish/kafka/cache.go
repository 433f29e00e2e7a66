package kafka

import (
	"context"
	"errors"
	"os"

	"tailrace/change"
	"tailrace/publish"
)

// Cache is a copy of a part of the log on the local disk. It lasts until Close.
type Cache struct {
	*publish.Log
	// Pin, if set, keeps awaitRoom from blocking until the function that it returns is called.
	Pin     func() (unpin func())
	dir     string
	entries *entries
	alive   context.Context
	end     context.CancelCauseFunc

	monitor
	// copied is the Kafka offset before which all Commits can be read.
	copied int64
}

// AwaitLog returns once a writer has begun the log.
func (l *Log) AwaitLog(ctx context.Context) error {
	return l.until(ctx, func() bool { return l.unit(Source).values[indexName] != nil })
}

// Cache starts in dir, at or before an offset of the log with that id, if it can. Otherwise it starts with the oldest
// record. An empty id means any. Reads that wait for the cache end with ctx.
func (l *Log) Cache(ctx context.Context, dir, id string, from change.Offset) (*Cache, error) {
	found, err := l.index()
	if err != nil {
		return nil, err
	} else if id != "" && id != found.ID {
		from = 0
	}
	c := &Cache{dir: dir}
	// If someone has deleted records, a later segment may be whole.
	for _, s := range found.Segments[found.holding(from):] {
		if c.entries, err = l.enter(ctx, found.ID, s); !errors.Is(err, publish.ErrNotRetained) {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	c.alive, c.end = within(ctx, l.alive)
	c.Log, err = publish.OpenCache(dir, found.ID, c.entries.passed.Checkpoint(), func(offset change.Offset) error { return c.Reach(c.alive, offset) })
	if err != nil {
		c.end(err)
		return nil, err
	}
	return c, nil
}

// Run copies until ctx ends or something fails, and cannot be called again. It calls awaitRoom, if that is set, between fetches.
func (c *Cache) Run(ctx context.Context, awaitRoom func(context.Context) error) (err error) {
	defer func() { c.end(err) }()
	ctx, cancel := within(ctx, c.alive)
	defer cancel(nil)
	for err == nil {
		var aborts bool
		if aborts, err = c.entries.play(ctx, c.Append); aborts {
			err = c.Rollback()
		}
		if err != nil || len(c.entries.got.messages) > 0 {
			continue
		} else if err = c.Sync(); err == nil {
			c.update(func() { c.copied = c.entries.got.Next })
		}
		if err == nil && awaitRoom != nil {
			err = awaitRoom(ctx)
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// Reach returns once the cache has an offset, or else all that Kafka had at the call.
func (c *Cache) Reach(ctx context.Context, offset change.Offset) error {
	if c.Pin != nil {
		defer c.Pin()()
	}
	ctx, cancel := within(ctx, c.alive)
	defer cancel(nil)
	end, err := c.entries.End(ctx)
	if err != nil {
		return err
	}
	return c.await(ctx, func() bool {
		head, _ := c.Watch()
		return head >= offset || c.copied >= end
	})
}

// Close follows the end of Run, and deletes the copy.
func (c *Cache) Close() error {
	c.end(publish.ErrClosed)
	return errors.Join(c.Log.Close(), os.RemoveAll(c.dir))
}
