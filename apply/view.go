package apply

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"tailrace/change"
	"tailrace/internal/status"
)

// View is an applier's state between two transactions. It is never modified.
type View struct {
	// Ready is false until the target's state has been read.
	Ready bool
	change.Checkpoint
	Tables []Table
	// Revision changes whenever Tables does.
	Revision int
	// Oldest is when the source committed the first transaction after Offset, if that has been read.
	Oldest time.Time
}

// Table returns the state of a table, or nil.
func (v *View) Table(id change.TableID) *Table {
	for i := range v.Tables {
		if v.Tables[i].ID == id {
			return &v.Tables[i]
		}
	}
	return nil
}

// window is what other goroutines see of an applier.
type window struct {
	mu   sync.Mutex
	view View
	// changed is closed when view changes. It exists only while someone waits.
	changed  chan struct{}
	counters map[change.TableID]*Counters
}

// View returns the current state.
func (w *window) View() View {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.view
}

// Await returns the first view of a ready applier that meets the condition.
func (w *window) Await(ctx context.Context, condition func(*View) bool) (View, error) {
	for {
		w.mu.Lock()
		if w.changed == nil {
			w.changed = make(chan struct{})
		}
		view, changed := w.view, w.changed
		w.mu.Unlock()
		if view.Ready && condition(&view) {
			return view, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return view, context.Cause(ctx)
		}
	}
}

// Reach waits until the target holds all changes up to an offset.
func (w *window) Reach(ctx context.Context, offset change.Offset) (View, error) {
	return w.Await(ctx, func(v *View) bool { return v.Offset >= offset })
}

// Counters returns those of a table.
func (w *window) Counters(id change.TableID) *Counters {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.counters[id] == nil {
		w.counters[id] = new(Counters)
	}
	return w.counters[id]
}

func (w *window) show(update func(*View)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	update(&w.view)
	if w.changed != nil {
		close(w.changed)
		w.changed = nil
	}
}

// CountRejects reports values that landed as NULL.
func (a *Applier) CountRejects(source *change.Table, count int64, misfits map[status.Misfit]int64) {
	for misfit, count := range misfits {
		a.Counters(source.ID).Misfits.Add(misfit, count)
	}
	if count > 0 {
		a.Counters(source.ID).Rejects.Add(count)
		a.Logger.Warn("values that the target cannot hold are NULL there; _tailrace_rejects has the originals", "table", source.String(), "values", count)
	}
}

// Counters count what this process did to a table.
type Counters struct {
	Changes, Rejects, Loaded, Estimated, Reloads atomic.Int64
	Misfits                                      status.Misfits
}

func (w *window) showOldest(at time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.view.Oldest = at
}
