package daemon

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/gofrs/flock"

	"tailrace/change"
	"tailrace/internal/durable"
	"tailrace/publish"
	"tailrace/publish/kafka"
	"tailrace/subscribe"
)

// readAhead is the size at which a cache waits for its reader.
const readAhead = 4 * publish.SegmentSize

// cache is one reader's copy of a log in Kafka.
type cache struct {
	*kafka.Cache
	dir     string
	lock    *flock.Flock
	cursors *subscribe.Cursors
}

// openCache takes the first of the state directory's caches that no process has, so a crash leaves nothing behind for long.
func openCache(ctx context.Context, stateDir string, log *kafka.Log, id string, from change.Offset) (_ *cache, err error) {
	c, caches := new(cache), filepath.Join(stateDir, "cache")
	if err := durable.MkdirAll(caches); err != nil {
		return nil, fmt.Errorf("write to the state directory: %w", err)
	}
	for number, free := 0, false; !free; number++ {
		c.dir = filepath.Join(caches, strconv.Itoa(number))
		c.lock = flock.New(c.dir + ".lock")
		if free, err = c.lock.TryLock(); err != nil {
			return nil, fmt.Errorf("write to the state directory: %w", err)
		}
	}
	if c.Cache, err = log.Cache(ctx, c.dir, id, from); err != nil {
		return nil, errors.Join(err, c.lock.Close())
	}
	c.cursors = subscribe.New(c.Log, readAhead)
	c.Pin = func() func() { return c.cursors.Pin().Close }
	return c, nil
}

// fill copies until ctx ends or something fails.
func (c *cache) fill(ctx context.Context) error {
	return c.Run(ctx, func(ctx context.Context) error {
		return c.cursors.AwaitRoom(ctx, func(subscribe.Follower) error { return nil })
	})
}

func (c *cache) Close() error { return errors.Join(c.Cache.Close(), c.lock.Close()) }
