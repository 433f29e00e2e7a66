package mysql

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/dialect/mysql/client"
	"tailrace/internal/dialect/mysql/schema"
	"tailrace/internal/fault"
)

// MySQL does not say where in the binlog a snapshot is, and any lock that would stop
// its writers can end one of their transactions as a deadlock. But it commits in the
// binlog's order, so the snapshot is at the end of some group. The rows that changed
// around that time show which: only there do they all read as they do in the snapshot.
//
// If several places fit, the rows that gave evidence are the same at each. The first is
// taken, and it is in doubt only for the opaque tables that changed between them.

const (
	locateTries = 6
	// From this try on, the tables in doubt are locked if that can be done.
	firstLockedTry = 3
	mostLocks      = 8
	lockPatience   = 500 * time.Millisecond
	// lockLease has the server free a lock if the network fails while it is held.
	lockLease = "SET wait_timeout = 2"
)

// locate begins a snapshot in the first session. If it is found, c.doubted lists the tables for which it is not exact.
func (c *cutter) locate(ctx context.Context, patience time.Duration) (found bool, err error) {
	select {
	case c.source.locating <- struct{}{}:
		defer func() { <-c.source.locating }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	var toLock []schema.Name
	for try := 1; try <= locateTries; try++ {
		if found, err = c.locateOnce(ctx, patience, toLock); !found || err != nil || len(c.doubted) == 0 {
			break
		}
		for _, name := range c.doubtedNames {
			if try+1 >= firstLockedTry && len(toLock) < mostLocks && !slices.Contains(toLock, name) {
				toLock = append(toLock, name)
			}
		}
	}
	if found {
		c.keep(1)
	} else {
		c.doubted = nil
	}
	return found, err
}

func (c *cutter) locateOnce(ctx context.Context, patience time.Duration, toLock []schema.Name) (found bool, err error) {
	conn, w := c.sessions[0], &witness{}
	c.source.witness.Store(w)
	defer c.source.witness.Store(nil)
	// The binlog is sent before its transactions show. Once it has had more of them than
	// the server has threads, one has come back for another, so all before the first show.
	threads, err := mostThreads(ctx, conn)
	if err != nil || !w.await(ctx, patience, func() bool { return len(w.ends) > threads+1 }) {
		return false, errors.Join(err, ctx.Err())
	}
	var end place
	var locked []schema.Name
	found, err = c.avoidingXA(ctx, func() (_ bool, err error) {
		lockers := c.lockEach(ctx, toLock)
		if err = conn.BeginSnapshot(ctx); err == nil {
			end, err = binlogEnd(ctx, conn)
		}
		for i, locker := range lockers {
			if locker != nil {
				// The answer proves that the session has held its lock.
				if locker.Exec(ctx, "UNLOCK TABLES") == nil {
					locked = append(locked, toLock[i])
				}
				locker.Close()
			}
		}
		return err == nil, err
	})
	if !found || !w.await(ctx, patience, func() bool { w.closed = w.ends[len(w.ends)-1].reached(end); return w.closed }) {
		return false, errors.Join(err, ctx.Err())
	}
	fits := make([]bool, slices.IndexFunc(w.ends, func(at place) bool { return at.reached(end) })+1)
	for i := range fits {
		fits[i] = end.reached(w.ends[i])
	}
	for _, t := range w.tables {
		if err := t.narrow(ctx, conn, fits, slices.Contains(locked, t.name)); err != nil {
			return false, err
		}
	}
	return c.choose(w, fits), nil
}

func mostThreads(ctx context.Context, conn *client.Conn) (threads int, err error) {
	rows, err := conn.Query(ctx, "SHOW GLOBAL STATUS WHERE Variable_name IN ('Max_used_connections', 'Threads_running')")
	if err != nil {
		return 0, err
	}
	workers, err := conn.Query(ctx, "SHOW GLOBAL VARIABLES LIKE '%parallel_workers'")
	for _, row := range append(rows, workers...) {
		count, _ := strconv.Atoi(row[1]) // All are counts.
		threads += count
	}
	return threads, err
}

// await reports whether a condition, which is asked under the lock, came true in time.
func (w *witness) await(ctx context.Context, patience time.Duration, condition func() bool) bool {
	for start := time.Now(); time.Since(start) < patience && ctx.Err() == nil; time.Sleep(time.Millisecond) {
		w.mu.Lock()
		spoiled, holds := w.spoiled, !w.spoiled && condition()
		w.mu.Unlock()
		if spoiled || holds {
			return holds
		}
	}
	return false
}

// lockEach returns, for each table, a session that has it locked, or nil. Such a READ lock
// holds nobody up while it is asked for, and its session waits for nothing once it has it.
func (c *cutter) lockEach(ctx context.Context, tables []schema.Name) []*client.Conn {
	ctx, cancel := context.WithTimeout(ctx, lockPatience)
	defer cancel()
	lockers := make([]*client.Conn, len(tables))
	var locking sync.WaitGroup
	for i, name := range tables {
		locking.Go(func() {
			conn, err := c.source.dial(ctx)
			if err != nil {
				return
			}
			if conn.Server.Instance == c.sessions[0].Server.Instance && conn.Exec(ctx, lockLease, "LOCK TABLES "+client.Qualified(name)+" READ") == nil {
				lockers[i] = conn
			} else {
				conn.Close()
			}
		})
	}
	locking.Wait()
	return lockers
}

// narrow strikes out the places at which the table is not as the snapshot has it.
func (t *witnessed) narrow(ctx context.Context, conn *client.Conn, fits []bool, locked bool) error {
	for _, group := range t.writtenIn {
		if locked && group < len(fits) && slices.Contains(fits[group:], true) {
			clear(fits[:group])
		}
	}
	if t.opaque {
		return nil
	}
	var identities change.Rows
	for key := range t.rows {
		identities = append(identities, key...)
	}
	seen := make(map[string]uint64, len(t.rows))
	err := client.NewReader(conn).Lookup(ctx, t.table, identities, func(rows change.Rows) error {
		for row := range rows.All() {
			seen[string(change.AppendPicked(nil, row.Cells(nil), t.table.Identity))] = digestOf(row)
		}
		return nil
	})
	if t.opaque = errors.Is(err, capture.ErrTableChanged) || fault.IsTable(err) || fault.IsSetting(err); t.opaque {
		return nil
	} else if err != nil {
		return err
	}
	for key, versions := range t.rows {
		for i, v := range versions {
			until := len(fits)
			if i+1 < len(versions) {
				until = min(until, versions[i+1].since)
			}
			if v.digest != seen[key] && v.since < until {
				clear(fits[v.since:until])
			}
		}
	}
	return nil
}

func (c *cutter) choose(w *witness, fits []bool) (found bool) {
	first, last := slices.Index(fits, true), len(fits)-1
	if first < 0 {
		return false
	}
	for !fits[last] {
		last--
	}
	c.place, c.doubted, c.doubtedNames = w.ends[first], nil, nil
	for id, t := range w.tables {
		if t.opaque && slices.ContainsFunc(t.changedIn, func(group int) bool { return first < group && group <= last }) {
			if c.doubted = append(c.doubted, id); t.table != nil {
				c.doubtedNames = append(c.doubtedNames, t.name)
			}
		}
	}
	return true
}
