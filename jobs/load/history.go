package load

import (
	"time"

	"tailrace/change"
)

const (
	shortestWait = 100 * time.Millisecond
	longestWait  = time.Hour
	// calmAfter is how long a table must go without a load for its back-off to start afresh.
	calmAfter = 10 * time.Minute
	// maxIdleRatio caps the wait between two good loads as a multiple of their duration.
	maxIdleRatio = 20
	// longestRetry caps the wait after a load that failed.
	longestRetry = time.Minute
)

// history is what this process remembers of a table's loads.
type history struct {
	busy      bool
	inARow    int
	notBefore time.Time
}

func (l *Loader) historyOf(id change.TableID) history {
	l.mu.Lock()
	defer l.mu.Unlock()
	if h := l.history[id]; h != nil {
		return *h
	}
	return history{}
}

func (l *Loader) running() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.rounds
}

func (l *Loader) noteBegun(ids []change.TableID) time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.history == nil {
		l.history = make(map[change.TableID]*history)
	}
	l.rounds++
	for _, id := range ids {
		h := l.history[id]
		if h == nil || time.Since(h.notBefore) > calmAfter {
			h = new(history)
		}
		h.busy, l.history[id] = true, h
	}
	return time.Now()
}

// noteEnded makes the next load of each table wait, the longer the more often
// it has been loaded and the more that cost the source.
func (l *Loader) noteEnded(ids []change.TableID, began time.Time, completed bool) {
	view, took := l.Applier.View(), time.Since(began)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rounds--
	for _, id := range ids {
		h := l.history[id]
		if h.busy = false; !completed {
			continue
		}
		limit := min(longestWait, maxIdleRatio*took)
		if table := view.Table(id); table != nil && table.Stopped != "" {
			limit = max(limit, longestRetry)
		}
		// The first reload follows at once.
		wait := time.Duration(0)
		if h.inARow > 0 {
			wait = min(max(shortestWait, took/4)<<min(h.inARow, 16), limit)
		}
		h.inARow, h.notBefore = h.inARow+1, time.Now().Add(wait)
	}
}
