package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tailrace/apply/fold"
	"tailrace/apply/staged"
	"tailrace/change"
	"tailrace/publish"
	"tailrace/subscribe"
)

// batchBytes is how much is folded before it is written. A larger transaction
// goes to the target in chunks of this size.
const batchBytes = 16 << 20

// longBatch is how long a batch goes on past that size, where the next chunk can be folded while the target writes the last.
const longBatch = time.Second

// replay writes a run of the log to one kind of copy: the visible ones, or some shadows.
type replay struct {
	*Applier
	reader *publish.Reader
	// copyOf returns nil for a table that is not replayed.
	copyOf func(*Table) *Copy
	// redefined is told of each Schema and Drop record, and the definition before it.
	redefined func(ctx context.Context, record *change.Record, before *change.Table) error

	catalog change.Catalog
	// lanes are by table id, and made on first use.
	lanes   []*lane
	pending []*lane
	size    int
	// retained is about the memory that idle lanes keep for their next batch.
	retained int
	net      fold.Net
	clock    clock
	links    staged.Links
	cascade  *staged.Cascade
	reached  map[change.TableID]*staged.Layout
}

// lane leads one table's changes to its copy. Without a copy they are passed over.
type lane struct {
	copy       *Copy
	projection *subscribe.Projection
	writer     *staged.Writer
	pending    bool
	changes    int64
	peak       int
}

func (a *Applier) newReplay(reader *publish.Reader, copyOf func(*Table) *Copy,
	redefined func(context.Context, *change.Record, *change.Table) error,
) *replay {
	return &replay{Applier: a, reader: reader, copyOf: copyOf, redefined: redefined, catalog: reader.Catalog()}
}

// run reads whole transactions up to until, and stops early once the batch is full or has changed the catalog.
func (r *replay) run(ctx context.Context, until change.Offset) error {
	var record change.Record
	began := time.Now()
	for first, last := len(r.pending) == 0, false; r.reader.Offset() < until; {
		if more, err := r.reader.Next(&record); err != nil {
			return err
		} else if !more {
			return fmt.Errorf("the log ends before offset %d", until)
		}
		var err error
		switch record.Kind {
		case change.Commit:
			if first && r == r.live {
				r.showOldest(record.Time())
			}
			if first = false; last {
				return nil
			}
		case change.Identify:
		case change.Schema, change.Drop:
			err, last = r.changeCatalog(ctx, &record), true
		case change.Stale:
			err = r.runCascade(ctx)
			r.lose(record.Table, record.Text(), string(record.Old) == change.WholeSource)
		case change.Cascade:
			err = r.addCascade(ctx, &record)
		default:
			err = r.add(ctx, &record)
		}
		if err == nil && r.size >= batchBytes {
			err = r.send(ctx)
			last = last || r.session == nil || !r.session.Queues() || time.Since(began) > longBatch
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *replay) changeCatalog(ctx context.Context, record *change.Record) error {
	if err := r.flush(ctx); err != nil {
		return err
	}
	before := r.catalog.Tables[record.Table]
	r.catalog, r.links = r.reader.Catalog(), nil
	r.forgetLanes()
	return r.redefined(ctx, record, before)
}

// forgetLanes follows a change of definitions or copies. Nothing may be pending.
func (r *replay) forgetLanes() { r.lanes, r.retained = nil, 0 }

// dropBuffers lets go of all that is kept for the next batch. Nothing may be pending.
func (r *replay) dropBuffers() {
	r.forgetLanes()
	r.pending, r.net = nil, fold.Net{}
}

// lane returns the table's lane if its copy takes the record that was just read.
func (r *replay) lane(id change.TableID) *lane {
	if missing := int(id) + 1 - len(r.lanes); missing > 0 {
		r.lanes = append(r.lanes, make([]*lane, missing)...)
	}
	l := r.lanes[id]
	if l == nil {
		l = new(lane)
		if table := r.byID[id]; table != nil && r.catalog.Tables[id] != nil {
			l.copy = r.copyOf(table)
		}
		r.lanes[id] = l
	}
	if l.copy == nil || !l.copy.current() || r.reader.Offset() <= l.copy.AsOf {
		return nil
	}
	return l
}

func (r *replay) lose(id change.TableID, reason string, gap bool) {
	if l := r.lane(id); l != nil {
		l.copy.lose(reason, r.reader.Checkpoint().Offset)
		r.altered = true
	}
	if gap && r == r.live && r.byID[id] != nil {
		r.edit(id).AfterGap = true
	}
}

func (r *replay) add(ctx context.Context, record *change.Record) error {
	l := r.lane(record.Table)
	if l == nil {
		return nil
	}
	circled := false
	if r.cascade != nil && slices.Contains(r.cascade.Reaches, record.Table) {
		circled = r.cascade.Parent.ID == record.Table && record.Kind == change.Delete
		if err := r.runCascade(ctx); err != nil {
			return err
		}
	}
	if l.writer == nil {
		projection, screen, err := r.Target.Projection(l.copy.Layout, r.catalog.Tables[record.Table], true)
		if err != nil {
			return blame(record.Table, err)
		}
		l.projection, l.writer = projection, r.Target.Writer(projection.Table, l.copy.Layout)
		if l.writer.Screen = screen; r != r.live {
			screen.LoadBegan = r.byID[record.Table].LoadBegan
		}
	}
	fate, err := l.projection.Record(record)
	if err != nil {
		r.lose(record.Table, err.Error(), false)
		return nil
	} else if fate == subscribe.Skipped {
		return nil
	}
	if record.Kind == change.Prune {
		return r.prune(ctx, l, record)
	}
	if !l.pending {
		l.pending, r.pending = true, append(r.pending, l)
	}
	l.changes++
	if circled && l.copy.Layout.Journal == nil && len(l.writer.Source.Identity) > 0 {
		// The cascade may have come back to the row that began it.
		return blame(record.Table, l.writer.DeleteIfThere(ctx, r.session, record.Old))
	}
	before := l.writer.Size()
	if l.copy.Layout.Journal != nil {
		err = r.note(l, record, fate)
	} else if fate == subscribe.Doubtful {
		err = l.writer.AddDoubtful(record)
	} else {
		err = l.writer.Add(record)
	}
	r.size += l.writer.Size() - before
	if err != nil {
		return blame(record.Table, err)
	}
	return nil
}

func (r *replay) prune(ctx context.Context, l *lane, record *change.Record) error {
	if l.copy.Layout.Journal != nil {
		r.lose(record.Table, "a partition's rows went, which a reload records", false)
		return nil
	}
	if err := r.flushLane(ctx, l); err != nil {
		return err
	}
	session, err := r.begin(ctx)
	if err != nil {
		return err
	}
	return blame(record.Table, l.writer.Prune(ctx, session, record.Pruning()))
}

// flush writes all that is pending, in the open transaction.
func (r *replay) flush(ctx context.Context) error {
	if err := r.send(ctx); err != nil || r.session == nil {
		return err
	}
	return r.session.Drain()
}

// send is flush, but the target may still be at work when it returns.
func (r *replay) send(ctx context.Context) error {
	if err := r.runCascade(ctx); err != nil {
		return err
	}
	for _, l := range r.pending {
		if err := r.flushLane(ctx, l); err != nil {
			return err
		}
	}
	r.pending, r.size = r.pending[:0], 0
	if r.retained > 2*batchBytes {
		r.forgetLanes()
	}
	return nil
}

func (r *replay) flushLane(ctx context.Context, l *lane) error {
	if !l.pending {
		return nil
	}
	session, err := r.begin(ctx)
	if err != nil {
		return err
	}
	r.clock.stamp.Continued = true
	source, size := l.writer.Source, l.writer.Size()
	blamed := func(err error) error {
		if _, earlier := errors.AsType[tableError](err); earlier {
			return err
		}
		return blame(source.ID, fmt.Errorf("write %s: %w", source, err))
	}
	if err := session.Ahead(blamed, func() error { return l.writer.Flush(ctx, session, &r.net) }); err != nil {
		return err
	}
	r.size, r.retained, l.peak = r.size-size, r.retained+max(size-l.peak, 0), max(size, l.peak)
	changes, rejects, misfits := l.changes, l.writer.Screen.Rejected, l.writer.Screen.Misfits
	l.pending, l.changes, l.writer.Screen.Rejected, l.writer.Screen.Misfits = false, 0, 0, nil
	r.onCommit = append(r.onCommit, func() {
		r.Counters(source.ID).Changes.Add(changes)
		r.CountRejects(source, rejects, misfits)
	})
	return nil
}
