//go:build cgo

package duckdb

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	api "github.com/duckdb/duckdb-go-bindings"
)

// Only one process can have a DuckDB file open for writing, and none can read it meanwhile.
const (
	// idleHold is how long the file stays open with nothing to do.
	idleHold = 200 * time.Millisecond
	// busyHold is how long the file stays open before readers get their pause.
	busyHold = 5 * time.Second
	// pause is how long the file then stays free.
	pause = 500 * time.Millisecond
	// patience is how long new work waits for the pause when older work keeps the file open.
	patience = time.Second
	// poll is how often a wait looks again.
	poll = 20 * time.Millisecond
)

// holds has the *hold of each path. File locks do not keep one process from opening a file twice.
var holds sync.Map

// hold opens a file while it is needed and lends its connections.
type hold struct {
	// creating makes sessions take turns, since DuckDB fails one where a server would have it wait.
	creating sync.Mutex

	mutex sync.Mutex
	db    api.Database
	idle  []*conn
	// lent counts all connections in use, and pinned those of snapshots, which cannot pause.
	lent, pinned int
	// until is when the file is due for its pause. Being free for less than a pause does not move it.
	until time.Time
	// freed is when the file was last closed.
	freed   time.Time
	timer   *time.Timer
	waiting bool
}

func holdOf(path string) *hold {
	h, _ := holds.LoadOrStore(path, &hold{})
	return h.(*hold)
}

func (h *hold) borrow(ctx context.Context, path string, pin bool, logger *slog.Logger) (*conn, error) {
	for {
		if c, err := h.tryBorrow(ctx, path, pin, logger); c != nil || err != nil {
			return c, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(poll):
		}
	}
}

// tryBorrow returns no connection and no error if the caller has to wait.
func (h *hold) tryBorrow(ctx context.Context, path string, pin bool, logger *slog.Logger) (c *conn, err error) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.due() && h.lent == 0 {
		h.letGo()
	}
	switch {
	case h.due() && time.Since(h.until) < patience:
		return nil, nil
	case h.due():
		h.until = time.Now().Add(busyHold)
	case h.db.Ptr == nil && time.Now().After(h.until) && time.Since(h.freed) < pause:
		return nil, nil
	case h.db.Ptr == nil:
		h.db, err = openDatabase(ctx, path)
		if errors.Is(err, errLocked) {
			if !h.waiting {
				logger.Info("waiting until the DuckDB file is closed", "file", path, "reason", err)
			}
			// Each try starts an engine, so the next waits for the last fifth of a pause.
			h.waiting, h.until, h.freed = true, time.Time{}, time.Now().Add(-pause*4/5)
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		if h.waiting = false; time.Since(h.freed) >= pause {
			h.until = time.Now().Add(busyHold)
		}
	}
	if last := len(h.idle) - 1; last >= 0 {
		c, h.idle = h.idle[last], h.idle[:last]
	} else if c, err = connect(ctx, h.db); err != nil {
		h.rest()
		return nil, err
	}
	h.lent++
	if pin {
		h.pinned++
	}
	return c, nil
}

func (h *hold) due() bool { return h.db.Ptr != nil && h.pinned == 0 && time.Now().After(h.until) }

// wantsPause tells long work to give its connection back and borrow another.
func (h *hold) wantsPause() bool {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return h.due()
}

// giveBack keeps the connection only if it is clean. Closing one rolls its transaction back.
func (h *hold) giveBack(c *conn, clean, pinned bool) {
	if !clean {
		c.close()
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if clean {
		h.idle = append(h.idle, c)
	}
	if pinned {
		h.pinned--
	}
	h.lent--
	h.rest()
}

// rest lets go of an unused file, at once if it is due and otherwise if it stays unused.
func (h *hold) rest() {
	switch {
	case h.lent > 0:
	case h.due():
		h.letGo()
	case h.timer == nil:
		h.timer = time.AfterFunc(idleHold, h.closeIfUnused)
	default:
		h.timer.Reset(idleHold)
	}
}

func (h *hold) closeIfUnused() {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.lent == 0 && h.db.Ptr != nil {
		h.letGo()
	}
}

func (h *hold) letGo() {
	for _, c := range h.idle {
		c.close()
	}
	api.Close(&h.db)
	h.idle, h.freed = nil, time.Now()
}
