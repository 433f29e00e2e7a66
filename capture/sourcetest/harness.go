// Package sourcetest is the suite that every source passes. It follows a source's
// log in memory, and compares the result with the source's own snapshots.
package sourcetest

import (
	"context"
	"errors"
	"log/slog"
	"runtime/pprof"
	"slices"
	"strings"
	"testing"
	"time"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/publish"
)

const patience = time.Minute

// Database is a source under test.
type Database struct {
	URL string
	// Script runs SQL in one session. Any goroutine may call it.
	Script func(script string) error
}

// Harness runs one pipeline's capture, and stands in for its subscriber.
type Harness struct {
	// Options may be changed before Start, which makes a new source each time.
	Options capture.Options
	// Retry has a failed Stream called again, where it would fail the test.
	Retry bool

	t         *testing.T
	newSource func(capture.Options) capture.Source
	database  Database
	log       *publish.Log
	capture   *capture.Capture
	// running ends with Stream's error as its cause.
	running context.Context
	stop    func()

	replayed change.Checkpoint
	mirrors  mirrors
	reloads  []string
}

// NewHarness does not start capture.
func NewHarness(t *testing.T, newSource func(capture.Options) capture.Source, database Database) *Harness {
	t.Helper()
	h := &Harness{t: t, newSource: newSource, database: database, mirrors: mirrors{}, stop: func() {}}
	var err error
	h.log, err = publish.Open(t.TempDir())
	h.check(err)
	h.Options = capture.Options{
		URL: func() (string, error) { return database.URL, nil }, Pipeline: pipelineID(),
		Wants: func(string, string) bool { return true }, AlterSource: true, Connections: 2,
		Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
	t.Cleanup(func() {
		h.Stop()
		h.check(h.log.Close())
	})
	return h
}

func (h *Harness) check(err error) {
	h.t.Helper()
	if err != nil {
		if h.running != nil && h.running.Err() != nil {
			err = errors.Join(err, context.Cause(h.running))
		}
		if errors.Is(err, context.DeadlineExceeded) {
			_ = pprof.Lookup("goroutine").WriteTo(h.t.Output(), 1) // They show what capture was waiting for.
		}
		h.t.Fatal(err)
	}
}

// Run runs SQL at the source.
func (h *Harness) Run(script string) {
	h.t.Helper()
	h.check(h.database.Script(script))
}

// Source makes a source with the harness's options.
func (h *Harness) Source() capture.Source { return h.newSource(h.Options) }

// Capture is the one that was started last.
func (h *Harness) Capture() *capture.Capture { return h.capture }

// Start runs capture until Stop.
func (h *Harness) Start() {
	ctx, cancel := context.WithCancelCause(context.Background())
	running, stopped, retry := capture.New(h.Source(), h.log), make(chan struct{}), h.Retry
	go func() {
		defer close(stopped)
		err := running.Run(ctx)
		for ; retry && ctx.Err() == nil; err = running.Run(ctx) {
			h.t.Log("capture failed:", err)
			time.Sleep(50 * time.Millisecond)
		}
		cancel(err)
	}()
	h.capture, h.running, h.stop = running, ctx, func() { cancel(nil); <-stopped }
}

// Stop ends capture, which must not have failed.
func (h *Harness) Stop() {
	h.t.Helper()
	h.stop()
	if h.running != nil && !errors.Is(context.Cause(h.running), context.Canceled) {
		h.t.Errorf("capture failed: %v", context.Cause(h.running))
	}
	h.running = nil
}

// ExpectOtherDatabase requires that capture, which is stopped, refuses to go on.
func (h *Harness) ExpectOtherDatabase() {
	h.t.Helper()
	ctx, cancel := context.WithTimeout(h.t.Context(), patience)
	defer cancel()
	if err := capture.New(h.Source(), h.log).Run(ctx); !errors.Is(err, capture.ErrOtherDatabase) {
		h.t.Errorf("capture ended with %v", err)
	}
}

// WhileStopped runs SQL between a stop and a start, so that the catalog is ahead of the stream.
func (h *Harness) WhileStopped(script string) {
	h.t.Helper()
	h.Stop()
	h.Run(script)
	h.Start()
}

// CatchUp brings the loaded tables up to all that the source has committed.
func (h *Harness) CatchUp() {
	h.t.Helper()
	h.catchUpThrough(func(change.Position) bool { return true })
}

func (h *Harness) catchUpThrough(accept func(change.Position) bool) {
	h.t.Helper()
	ctx, cancel := context.WithTimeout(h.running, patience)
	defer cancel()
	_, err := h.capture.CatchUp(ctx)
	h.check(err)
	h.replay(accept)
}

// Await follows the log, asking the source for nothing, until done holds.
func (h *Harness) Await(done func() bool) {
	h.t.Helper()
	ctx, cancel := context.WithTimeout(h.running, patience)
	defer cancel()
	for !done() {
		h.check(h.log.Wait(ctx, h.replayed.Offset))
		h.replay(func(change.Position) bool { return true })
	}
}

// replay applies transactions up to the first whose position is not accepted.
func (h *Harness) replay(accept func(change.Position) bool) {
	h.t.Helper()
	reader, err := h.log.Read(h.replayed.Offset)
	h.check(err)
	defer reader.Close()
	var records []change.Record
	for {
		var record change.Record
		more, err := reader.Next(&record)
		h.check(err)
		if !more || record.Kind == change.Commit && !accept(record.Position()) {
			return
		}
		record.Old, record.New = slices.Clone(record.Old), slices.Clone(record.New)
		if records = append(records, record); record.Kind != change.Commit {
			continue
		}
		h.replayed = reader.Checkpoint()
		for i := range records {
			if m := h.mirrors[records[i].Table]; m != nil && records[i].Kind == change.Stale {
				h.reloads = append(h.reloads, m.table.Name+": "+records[i].Text())
			}
			h.check(h.mirrors.apply(&records[i], h.replayed.Catalog))
		}
		records = records[:0]
	}
}

// Settle loads the tables that are new or stale, and fails the test unless the
// others equal a new snapshot at its cut. The source may be written meanwhile.
func (h *Harness) Settle() {
	h.t.Helper()
	const attempts = 20
	for range attempts {
		if h.compareAtCut() {
			return
		}
	}
	h.t.Fatalf("the tables keep turning stale: %q", h.reloads)
}

func (h *Harness) compareAtCut() (settled bool) {
	h.t.Helper()
	h.CatchUp()
	ctx, cancel := context.WithTimeout(h.running, patience)
	defer cancel()
	snapshot, err := h.capture.Source.Snapshot(ctx)
	h.check(err)
	defer snapshot.Close()
	if !snapshot.Contains(h.replayed.Position) {
		return false
	}
	before := h.replayed.Catalog
	h.catchUpThrough(snapshot.Contains)
	settled = true
	for _, table := range before.Sorted() {
		read, err := readTable(ctx, snapshot, table)
		if now := h.replayed.Catalog.Tables[table.ID]; errors.Is(err, capture.ErrTableChanged) || now == nil || !now.SameShape(table) {
			settled = false
			continue
		}
		h.check(err)
		if followed := h.mirrors[table.ID]; followed == nil {
			h.mirrors[table.ID] = read
		} else if lines := followed.differences(read); len(lines) > 0 && !h.turnsStale(table.ID) {
			h.t.Fatalf("%s differs from the snapshot:\n%s", table, strings.Join(lines, "\n"))
		}
	}
	h.replay(func(change.Position) bool { return true })
	return settled && len(h.mirrors) == len(h.replayed.Catalog.Tables)
}

// turnsStale reports whether the rest of the log marks the table stale: DDL is noticed after the fact.
func (h *Harness) turnsStale(id change.TableID) bool {
	reader, err := h.log.Read(h.replayed.Offset)
	h.check(err)
	defer reader.Close()
	for {
		var record change.Record
		more, err := reader.Next(&record)
		h.check(err)
		if !more || record.Kind == change.Stale && record.Table == id {
			return more
		}
	}
}

func readTable(ctx context.Context, snapshot capture.Snapshot, table *change.Table) (*mirror, error) {
	read := newMirror(table)
	parts, err := snapshot.Split(ctx, table)
	for i := 0; i < len(parts) && err == nil; i++ {
		err = parts[i].Read(ctx, read.load)
	}
	return read, err
}

// Reloads returns "table: reason" for each loaded table that has turned stale since the last call.
func (h *Harness) Reloads() []string {
	reloads := h.reloads
	h.reloads = nil
	return reloads
}

// SettleInPlace is Settle for changes that must copy no table again.
func (h *Harness) SettleInPlace() {
	h.t.Helper()
	h.Settle()
	if reloads := h.Reloads(); len(reloads) > 0 {
		h.t.Fatalf("tables were loaded again: %q", reloads)
	}
}

// Table returns the definition of that name as far as the log was followed, or nil.
func (h *Harness) Table(name string) *change.Table {
	for _, table := range h.replayed.Catalog.Tables {
		if table.Name == name {
			return table
		}
	}
	return nil
}

// Rows returns a loaded table's rows, sorted, each as its cells' texts with "|" between them.
func (h *Harness) Rows(name string) []string {
	h.t.Helper()
	table := h.Table(name)
	if table == nil || h.mirrors[table.ID] == nil {
		h.t.Fatalf("%s is not loaded; reloads: %q", name, h.reloads)
	}
	return h.mirrors[table.ID].texts()
}

// Expect fails the test unless Rows returns these.
func (h *Harness) Expect(name string, want ...string) {
	h.t.Helper()
	if got := h.Rows(name); !slices.Equal(got, want) {
		h.t.Fatalf("%s has %q, want %q", name, got, want)
	}
}
