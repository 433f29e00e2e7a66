package client

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"tailrace/internal/dialect"
	"tailrace/internal/dialect/mysql/schema"
)

const (
	probePause = 200 * time.Millisecond
	// probeRest is how many times longer than a probe its pause is at least.
	probeRest = 10
)

// ErrYielded is why a snapshot that was in the way has ended.
var ErrYielded = errors.New("the snapshot was given up, since DDL or LOCK TABLES was waiting for it and held up the application")

// heldTables are those that a session's transaction keeps from being altered.
type heldTables struct {
	mu    sync.Mutex
	names map[schema.Name]bool
	// forGood says that only the transaction's end frees them.
	forGood bool
}

func (h *heldTables) set(name schema.Name, held bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if held {
		h.names[name] = true
	} else if !h.forGood {
		delete(h.names, name)
	}
}

// BeginSnapshot starts the transaction that a [Reader] needs. The session must never write.
func (c *Conn) BeginSnapshot(ctx context.Context) error {
	c.held.mu.Lock()
	defer c.held.mu.Unlock()
	if c.held.names == nil && c.Server.MariaDB && c.Server.Variables["log_bin"] == "ON" {
		// Only then does MariaDB free a table after it is read. Most users may not do this.
		c.held.forGood = c.Exec(ctx, "SET sql_log_bin = 0") != nil
	}
	c.held.names = map[schema.Name]bool{}
	count := c.countTruncations(func(count string) error { c.truncations = count; return nil })
	return c.Run(ctx, append(count, Step{SQL: "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"})...)
}

// YieldWith has the reader watch, until it is closed, whether new queries on its tables
// have to wait. They do behind DDL that waits for it. It then ends, and fails with [ErrYielded].
func (r *Reader) YieldWith(url func() (string, error)) *Reader {
	go func() {
		if r.awaitQueue(url) {
			r.end(ErrYielded)
			r.Close()
		}
	}()
	return r
}

func (r *Reader) awaitQueue(url func() (string, error)) bool {
	var probe *Conn
	defer func() {
		if probe != nil {
			probe.Close()
		}
	}()
	for pause := probePause; ; {
		select {
		case <-r.open.Done():
			return false
		case <-time.After(pause):
		}
		held := r.heldTables()
		if len(held) > 0 && probe == nil {
			probe, _ = Dial(r.open, url) // The next round tries again.
		}
		if len(held) == 0 || probe == nil {
			continue
		}
		start := time.Now()
		err := probe.Exec(r.open, dialect.Join(held, " UNION ALL ", func(_ int, name schema.Name) string {
			return "SELECT 1 FROM " + Qualified(name) + " WHERE FALSE"
		}))
		stillHeld := func(name schema.Name) bool { return slices.Contains(held, name) }
		if IsBusy(err) && slices.ContainsFunc(r.heldTables(), stillHeld) {
			return true
		}
		if pause = max(probePause, probeRest*time.Since(start)); err != nil {
			probe.Close()
			probe, pause = nil, probePause
		}
	}
}

func (r *Reader) heldTables() []schema.Name {
	held := map[schema.Name]bool{}
	for _, conn := range r.all {
		conn.held.mu.Lock()
		maps.Copy(held, conn.held.names)
		conn.held.mu.Unlock()
	}
	return slices.Collect(maps.Keys(held))
}
