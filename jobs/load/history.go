package load

import (
	"time"

	"tailrace/change"
	"tailrace/subscribe"
)

// longestRetry is how long the wait after a load that failed may grow, however soon it failed.
const longestRetry = time.Minute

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
		if h == nil || time.Since(h.notBefore) > subscribe.CalmAfter {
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
		var leastLimit time.Duration
		if table := view.Table(id); table != nil && table.Stopped != "" {
			leastLimit = longestRetry
		}
		h.inARow, h.notBefore = h.inARow+1, time.Now().Add(subscribe.ReloadWait(h.inARow, took, leastLimit))
	}
}
