package events

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tailrace/change"
	"tailrace/internal/status"
	"tailrace/publish"
	"tailrace/subscribe"
)

// Source is what a forwarder needs of capture.
type Source interface {
	// CatchUp returns the log's head once it has all that the source has committed. It fails only when the context ends.
	CatchUp(context.Context) (change.Checkpoint, error)
	// Snapshot takes one that is not before since.
	Snapshot(ctx context.Context, since change.Checkpoint) (Snapshot, error)
}

// Snapshot is the source as it was at an offset of the log.
type Snapshot interface {
	Offset() change.Offset
	// Read passes on a table's rows, from several goroutines. It reports false if
	// the table is not as defined, so that another snapshot is needed.
	Read(ctx context.Context, table *change.Table, estimated func(rows int64), emit func(change.Rows) error) (whole bool, err error)
	Close()
}

// Options are the parts of a [Forwarder].
type Options struct {
	Target  Target
	Home    subscribe.Home
	Source  Source
	Log     *publish.Log
	Cursors *subscribe.Cursors
	Cursor  *subscribe.Cursor
	Logger  *slog.Logger
	// Fence, if set, precedes each batch of events, and fails if another daemon has taken the subscriber over.
	Fence func(context.Context) error

	Wants             func(*change.Table) bool
	Rules             *subscribe.Rules
	IgnoresNewColumns bool
	// MayReload reports whether a stale table may be reloaded unasked at that time.
	MayReload func(time.Time) bool
	// SkipsLoad has a new subscriber begin with the changes after From, or else from now on.
	SkipsLoad bool
	From      *Start
}

// Forwarder sends one source's events to one target.
type Forwarder struct {
	Options
	wake chan struct{}

	mu        sync.Mutex
	view      View
	counters  map[change.TableID]*counters
	requested map[change.TableID]bool
}

type counters struct {
	loaded, estimated, changes, rejects, reloads atomic.Int64
	rejected                                     func(int64)
}

// View is what a forwarder says of itself.
type View struct {
	// Ready says that the target is open, and Started that it ever was.
	Ready, Started bool
	// Place is the last that the target has acknowledged.
	subscribe.Place
	// Oldest is when the source committed the first transaction that was read after it.
	Oldest time.Time
	Tables []status.Table
}

// New makes a forwarder.
func New(options Options) *Forwarder {
	return &Forwarder{
		Options: options, wake: make(chan struct{}, 1),
		counters: make(map[change.TableID]*counters), requested: make(map[change.TableID]bool),
	}
}

// Run forwards until ctx ends or something fails. It can then be called again.
func (f *Forwarder) Run(ctx context.Context) error {
	_, err := f.run(ctx, nil)
	return err
}

// Settle takes the place of Run until the target has all that the source
// committed before the call. Tables that it cannot load it names in unsettled.
func (f *Forwarder) Settle(ctx context.Context) (unsettled, err error) {
	var catching sync.WaitGroup
	defer catching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Forwarding does not wait for the goal, which a full log would keep from coming.
	goal := make(chan change.Offset, 1)
	catching.Go(func() {
		if head, err := f.Source.CatchUp(ctx); err == nil {
			goal <- head.Offset
		}
	})
	return f.run(ctx, goal)
}

// Request has tables loaded again.
func (f *Forwarder) Request(ids []change.TableID) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, id := range ids {
		f.requested[id] = true
	}
	select {
	case f.wake <- struct{}{}:
	default:
	}
}

// Requested reports whether the [View] has yet to show a request.
func (f *Forwarder) Requested() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.requested) > 0
}

func (f *Forwarder) requests() []change.TableID {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Keys(f.requested))
}

// View may be called by any goroutine.
func (f *Forwarder) View() View {
	f.mu.Lock()
	defer f.mu.Unlock()
	view := f.view
	view.Tables = slices.Clone(view.Tables)
	for i := range view.Tables {
		table := &view.Tables[i]
		if counted := f.counters[table.ID]; counted != nil {
			table.RowsLoaded, table.RowsEstimated, table.Changes = counted.loaded.Load(), counted.estimated.Load(), counted.changes.Load()
			table.Rejects, table.Reloads = counted.rejects.Load(), counted.reloads.Load()
		}
	}
	return view
}

func (f *Forwarder) show(update func(*View)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	update(&f.view)
}

func (f *Forwarder) countersOf(table *change.Table) *counters {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.counters[table.ID] == nil {
		c := new(counters)
		f.counters[table.ID], c.rejected = c, func(values int64) {
			if values > 0 && c.rejects.Add(values) == values {
				f.Logger.Warn("values that the target's types cannot hold are NULL there, with the originals beside them; status counts them", "table", table.String())
			}
		}
	}
	return f.counters[table.ID]
}
