package kafka

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"

	"tailrace/change"
	"tailrace/publish"
)

// queued bounds the pieces that wait for the brokers.
const queued = 32

// Writer appends to the log. Its methods are as those of [publish.Log], but any
// failure is final: the next writer finds out what the brokers have.
type Writer struct {
	log         *Log
	lease       *Lease
	epoch       int64
	segmentSize int64
	alive       context.Context
	end         context.CancelCauseFunc
	workers     sync.WaitGroup
	queue       chan outgoing

	// These belong to the goroutine that appends.
	appended publish.Tracker
	// pending holds records that are in no entry yet. The first `committed` bytes end in a Commit.
	pending   []byte
	committed int
	// spilled says that a part of the open transaction has been queued.
	spilled   bool
	sequence  uint64
	inSegment int64

	monitor
	head tip
	// confirmed counts the pieces that every later writer will find.
	confirmed uint64
	sent      int64
	index     index
	unstored  bool
}

// tip is a Commit that ends an entry, and the place of the next.
type tip struct {
	change.Checkpoint
	next place
}

// Write claims the log for the source's lease. A log that cannot be read is replaced, which has the targets loaded again.
// Segments are small enough for a log of maxBytes to have several.
func (lease *Lease) Write(ctx context.Context, maxBytes int64, logger *slog.Logger) (_ *Writer, err error) {
	w := &Writer{log: lease.log, lease: lease, segmentSize: min(publish.SegmentSize, maxBytes/4), queue: make(chan outgoing, queued)}
	w.alive, w.end = context.WithCancelCause(lease.held)
	defer func() {
		if err != nil {
			_ = w.Close()
		}
	}()
	defer context.AfterFunc(ctx, func() { w.end(context.Cause(ctx)) })()
	// A topic of someone else's must stay as it is.
	if _, err := w.log.index(); errors.Is(err, ErrNoLog) {
		if err := w.log.records.sample(w.alive); err != nil {
			return nil, err
		}
	}
	if w.epoch, err = w.log.records.produce(w.alive, message{kind: claim}); err != nil {
		return nil, err
	}
	w.head.next = place{At: w.epoch + 1, Epoch: w.epoch}
	err = w.resume()
	w.workers.Go(func() { w.end(w.send()) })
	if errors.Is(err, publish.ErrDamaged) || errors.Is(err, publish.ErrNotRetained) {
		logger.Error("starting a new log; all tables will be reloaded", "error", err)
		err = w.begin()
	} else if errors.Is(err, ErrNoLog) {
		err = w.begin()
	}
	w.workers.Go(func() { w.end(w.keepIndex()) })
	return w, err
}

// sample reads a partition's first records, which fails unless they are messages.
func (p partition) sample(ctx context.Context) error {
	first, end, err := p.bounds(ctx)
	if err == nil && first < end {
		_, err = p.fetch(ctx, first)
	}
	return err
}

// resume reads the last segment up to this writer's claim.
func (w *Writer) resume() error {
	found, err := w.log.index()
	if err != nil {
		return err
	}
	last := found.Segments[len(found.Segments)-1]
	if last.Place.At >= w.epoch {
		return publish.ErrNotRetained // If the index is a later writer's, so is the lease, and no new log can begin.
	}
	e, err := w.log.enter(w.alive, found.ID, last)
	if err == nil {
		err = e.skip(w.alive, func() bool { return e.epoch >= w.epoch })
	}
	if err != nil {
		return err
	}
	w.head.Checkpoint, w.index, w.unstored, w.sent, w.inSegment = e.passed.Checkpoint(), found, true, e.size, e.size-last.Before
	w.appended.Reset(w.head.Checkpoint)
	return nil
}

// begin starts a new log.
func (w *Writer) begin() error {
	if err := w.lease.Put(w.alive, indexName, nil); err != nil {
		return err
	}
	w.update(func() { w.index.ID = rand.Text() })
	if err := errors.Join(w.startSegment(), w.Sync()); err != nil {
		return err
	}
	_, err := w.storeIndex()
	return err
}

// ID is as [publish.Log.ID].
func (w *Writer) ID() string { return w.index.ID }

// Head is the last Commit that every later writer will find.
func (w *Writer) Head() change.Checkpoint {
	w.Lock()
	defer w.Unlock()
	return w.head.Checkpoint
}

// Written is the last Commit appended.
func (w *Writer) Written() change.Checkpoint { return w.appended.Checkpoint() }

// Append copies a record into the log.
func (w *Writer) Append(record *change.Record) error {
	if err := w.appended.Append(record); err != nil {
		return err
	}
	if w.pending = record.AppendTo(w.pending); record.Kind == change.Commit {
		w.committed, w.spilled = len(w.pending), false
		if w.inSegment+int64(w.committed) >= w.segmentSize {
			return errors.Join(w.Flush(), w.startSegment())
		}
	}
	if len(w.pending) < publish.FrameSize {
		return nil
	} else if err := w.Flush(); err != nil || len(w.pending) < publish.FrameSize {
		return err
	}
	w.spilled = true
	return w.queueRecords(len(w.pending), nil)
}

// Flush starts sending the committed records, and does not wait.
func (w *Writer) Flush() error {
	if w.committed == 0 {
		return context.Cause(w.alive)
	}
	return w.queueRecords(w.committed, new(w.Written()))
}

// Sync waits until the committed records are safe, and this is known to be the only writer.
func (w *Writer) Sync() error {
	if err := w.Flush(); err != nil {
		return err
	} else if err := w.await(w.alive, func() bool { return w.confirmed == w.sequence }); err != nil {
		return err
	}
	return w.lease.Confirm(w.alive)
}

// Rollback drops the records since the last Commit.
func (w *Writer) Rollback() error {
	w.appended.Rollback()
	if w.pending = w.pending[:w.committed]; !w.spilled {
		return nil
	}
	w.spilled = false
	return w.queueEntry(abort, nil, nil)
}

// queueRecords gives the first size bytes of pending to the sender.
func (w *Writer) queueRecords(size int, last *change.Checkpoint) error {
	body := w.pending[:size]
	w.pending, w.committed, w.inSegment = append(make([]byte, 0, min(cap(w.pending), 2*size, 2*publish.FrameSize)), w.pending[size:]...), 0, w.inSegment+int64(size)
	return w.queueEntry(records, body, last)
}

func (w *Writer) startSegment() error {
	start := w.Written()
	body, err := json.Marshal(description{ID: w.ID(), Start: start})
	if w.inSegment = 0; err != nil {
		return err
	}
	return w.queueEntry(checkpoint, body, &start)
}

func (w *Writer) queueEntry(k kind, body []byte, last *change.Checkpoint) error {
	for piece := range (message{kind: k, epoch: w.epoch, body: body}).pieces(w.log.records.limit, &w.sequence) {
		select {
		case w.queue <- outgoing{piece, last}:
		case <-w.alive.Done():
			return context.Cause(w.alive)
		}
	}
	return nil
}

// Within returns a context that also ends, with the cause, when the writer fails.
func (w *Writer) Within(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	return within(ctx, w.alive)
}

// Close drops what has not been sent. Any goroutine may call it, and more than once.
func (w *Writer) Close() error {
	w.end(publish.ErrClosed)
	w.workers.Wait()
	return nil
}
