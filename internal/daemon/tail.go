package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"tailrace/change"
	"tailrace/config"
	"tailrace/publish"
	"tailrace/publish/kafka"
	"tailrace/subscribe"
)

// Tail reads a log that daemons may be writing, and holds none of it back.
type Tail struct {
	*subscribe.Changes
	// Head is where the log ended when it was opened.
	Head change.Offset

	// These are for a log in Kafka. filling ends, with the cause, when the cache stops growing.
	cache   *cache
	cursor  *subscribe.Cursor
	filling context.Context
	closers []func()
}

// OpenTail starts at the head of a source's log, or else with its oldest record.
func (d *Daemon) OpenTail(ctx context.Context, source *config.Source, fromStart bool) (_ *Tail, err error) {
	t := new(Tail)
	if source.InKafka() {
		err = t.openShared(ctx, d.Config.StateDir, source, fromStart)
	} else if err = t.openLocal(logDir(d.Config, source.Name), fromStart); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s has no log in %s: start the pipeline first", source.Name, d.Config.StateDir)
	}
	if err != nil {
		t.Close()
		return nil, named("source", source.Name, err)
	}
	return t, nil
}

func (t *Tail) openLocal(dir string, fromStart bool) error {
	view, err := publish.OpenReadOnly(dir)
	if err != nil {
		return err
	}
	start, head, err := view.Bounds()
	if t.Head = head; !fromStart {
		start = head
	}
	if err == nil {
		t.Changes, err = subscribe.ReadChanges(view.Read, start)
	}
	return err
}

func (t *Tail) openShared(ctx context.Context, stateDir string, source *config.Source, fromStart bool) error {
	topics, err := kafka.At(source.Log.Resolve)
	if err != nil {
		return err
	}
	log, err := topics.Open(ctx, false)
	if err != nil {
		return err
	}
	t.closers = append(t.closers, log.Close)
	head, err := log.Head(ctx)
	if err != nil {
		return err
	}
	start := head.Offset
	if t.Head = head.Offset; fromStart {
		start = 0
	}
	if t.cache, err = openCache(ctx, stateDir, log, "", start); err != nil {
		return err
	}
	filling, stop := context.WithCancelCause(ctx)
	filled := make(chan struct{})
	t.filling, t.cursor = filling, t.cache.cursors.Follow(subscribe.Follower{Down: notReading})
	go func() {
		defer close(filled)
		stop(t.cache.fill(filling))
	}()
	t.closers = append(t.closers, func() {
		stop(nil)
		<-filled
		_ = t.cache.Close() // The next user of its directory empties that.
	})
	t.Changes, err = subscribe.ReadChanges(t.cache.Read, max(start, t.cache.Oldest()))
	return err
}

// Next returns nil at the head of the log, which is never before Head, and can be called again.
func (t *Tail) Next() (*subscribe.Change, error) {
	for {
		next, err := t.Changes.Next()
		if t.cache == nil || next != nil && next.Kind != change.Commit || err != nil {
			return next, err
		} else if next != nil {
			return next, t.cursor.Move(next.Offset)
		} else if t.Offset() >= t.Head || t.cache.Wait(t.filling, t.Offset()) != nil {
			if err := context.Cause(t.filling); !errors.Is(err, context.Canceled) {
				return nil, err
			}
			return nil, nil
		}
	}
}

// Close releases the log.
func (t *Tail) Close() {
	if t.Changes != nil {
		t.Changes.Close()
	}
	for i := len(t.closers) - 1; i >= 0; i-- {
		t.closers[i]()
	}
}

func tablesOnDisk(dir string) ([]*change.Table, error) {
	view, err := publish.OpenReadOnly(dir)
	if err != nil {
		return nil, err
	}
	_, head, err := view.Bounds()
	if err != nil {
		return nil, err
	}
	reader, err := view.Read(head)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	return reader.Catalog().Sorted(), nil
}

// loggedTables reads the tables at the head of a log, which a daemon may be writing. A log that does not exist has none.
func (d *Daemon) loggedTables(ctx context.Context, source *config.Source) (tables []*change.Table, err error) {
	if !source.InKafka() {
		tables, err = tablesOnDisk(logDir(d.Config, source.Name))
	} else {
		err = withLog(ctx, source, false, func(log *kafka.Log) error {
			head, err := log.Head(ctx)
			tables = head.Catalog.Sorted()
			return err
		})
	}
	if errors.Is(err, os.ErrNotExist) || errors.Is(err, kafka.ErrNoLog) {
		return nil, nil
	}
	return tables, err
}
