package subscribe

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"

	"github.com/gofrs/flock"

	"tailrace/change"
	"tailrace/internal/durable"
	"tailrace/publish"
)

// Consumer pulls a source's changes out of the state directory, whether or not a
// daemon is running. The log keeps them for it if the config has a subscriber of
// its name with the url "pull:".
type Consumer struct {
	home   Home
	view   *publish.View
	lock   *flock.Flock
	stored Progress
	first  *FirstColumns
}

// Open takes a subscriber's cursor, which one consumer has at a time.
func Open(stateDir, source, subscriber string) (*Consumer, error) {
	consumer, err := OpenAt(LogDir(stateDir, source), HomeOf(stateDir, subscriber))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s has no log in %s: start the pipeline first; a log in Kafka is read with `tailrace tail`", source, stateDir)
	}
	return consumer, err
}

// OpenAt is [Open] for the log in any directory.
func OpenAt(logDir string, home Home) (*Consumer, error) {
	view, err := publish.OpenReadOnly(logDir)
	if err != nil {
		return nil, err
	}
	if err := durable.MkdirAll(home.Dir); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(home.Dir, "lock"))
	if taken, err := lock.TryLock(); err != nil {
		return nil, err
	} else if !taken {
		return nil, fmt.Errorf("another process is pulling the changes of %s: wait for it", filepath.Base(home.Dir))
	}
	progress, err := home.Load()
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return &Consumer{home: home, view: view, lock: lock, stored: progress}, nil
}

// Cursor is the stored place.
func (c *Consumer) Cursor() Place { return c.stored.Place }

// Detail is what [Consumer.MoveWith] stored.
func (c *Consumer) Detail() json.RawMessage { return c.stored.Detail }

// IgnoreNewColumns has a [Shaper] leave out the columns that tables gain. They are
// remembered with the cursor, until a consumer moves it without this call.
func (c *Consumer) IgnoreNewColumns() *FirstColumns {
	c.first = &FirstColumns{byTable: make(map[string][]string)}
	maps.Copy(c.first.byTable, c.stored.Columns)
	return c.first
}

// Head returns the end of the log, and the tables there.
func (c *Consumer) Head() (Place, change.Catalog, error) {
	_, head, err := c.view.Bounds()
	if err != nil {
		return Place{}, change.Catalog{}, err
	}
	changes, err := ReadChanges(c.view.Read, head)
	if err != nil {
		return Place{}, change.Catalog{}, withRemedy(err)
	}
	defer changes.Close()
	return changes.Place(), changes.Catalog(), nil
}

// Read passes on the whole transactions that the log now holds after a place,
// and returns the place of the last. It does not move the cursor.
//
// If changes after the place are lost, Read starts at the head with a
// transaction that has a [change.Stale] record for each table.
func (c *Consumer) Read(ctx context.Context, after Place, handle func(*Change) error) (Place, error) {
	_, head, err := c.view.Bounds()
	if err != nil {
		return after, err
	}
	changes, lost, err := after.Resume(c.view.Read, head)
	if err != nil {
		return after, withRemedy(err)
	}
	defer changes.Close()
	if handle = c.first.mark(changes.Catalog(), handle); lost != "" {
		err = announceGap(changes.Checkpoint(), lost, handle)
	}
	for err == nil && changes.Offset() < head {
		var next *Change
		if next, err = changes.Next(); next == nil {
			break
		} else if err = handle(next); err == nil {
			err = ctx.Err()
		}
	}
	if errors.Is(err, publish.ErrDamaged) { // No part of the damaged transaction has been passed on.
		return c.skipTo(head, err.Error(), after, handle)
	} else if err != nil {
		return after, err
	}
	return changes.Place(), nil
}

func (c *Consumer) skipTo(head change.Offset, reason string, after Place, handle func(*Change) error) (Place, error) {
	changes, err := ReadChanges(c.view.Read, head)
	if err != nil {
		return after, withRemedy(err)
	}
	defer changes.Close()
	if err := announceGap(changes.Checkpoint(), reason, handle); err != nil {
		return after, err
	}
	return changes.Place(), nil
}

// withRemedy is for a head that cannot be read.
func withRemedy(err error) error {
	if errors.Is(err, publish.ErrDamaged) {
		return fmt.Errorf("%w: restart the daemon, which then starts a new log", err)
	}
	return err
}

func announceGap(at change.Checkpoint, reason string, handle func(*Change) error) error {
	for _, table := range at.Catalog.Sorted() {
		stale := change.Record{Kind: change.Stale, Table: table.ID, Old: []byte(change.WholeSource), New: []byte(reason)}
		if err := handle(&Change{Record: stale, Offset: at.Offset, Definition: table, Catalog: at.Catalog, Committed: at.Time}); err != nil {
			return err
		}
	}
	return handle(&Change{Record: change.CommitRecord(at.Position, at.Time, new([8]byte)), Offset: at.Offset, Committed: at.Time})
}

// Move stores the cursor, after which the log may forget what comes before it.
func (c *Consumer) Move(to Place) error { return c.MoveWith(to, nil) }

// MoveWith is Move that also stores a document of the caller's.
func (c *Consumer) MoveWith(to Place, detail json.RawMessage) error {
	progress := Progress{Place: to, Detail: detail}
	if c.first != nil {
		progress.Columns = c.first.byTable
	}
	if err := c.home.Store(progress); err != nil {
		return err
	}
	c.stored = progress
	return nil
}

// Close releases the cursor.
func (c *Consumer) Close() error { return c.lock.Close() }
