package kafka

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kfake"

	"tailrace/change"
	"tailrace/internal/fault"
	"tailrace/publish"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type fixture struct {
	*testing.T
	cluster *kfake.Cluster
}

func newFixture(t *testing.T) fixture {
	t.Parallel()
	f := fixture{t, must(kfake.NewCluster(kfake.NumBrokers(2)))}
	t.Cleanup(f.cluster.Close)
	return f
}

func (f fixture) tryOpen() (*Log, error) {
	url := func() (string, error) { return "kafka://" + strings.Join(f.cluster.ListenAddrs(), ",") + "/log", nil }
	return must(At(url)).Open(f.Context(), true)
}

func (f fixture) open() *Log {
	log := must(f.tryOpen())
	f.Cleanup(log.Close)
	return log
}

func (f fixture) acquire(of Unit) *Lease {
	lease := must(f.open().Acquire(f.Context(), of, false))
	f.Cleanup(lease.Release)
	return lease
}

func (f fixture) write(lease *Lease, maxBytes int64) *Writer {
	w := must(lease.Write(f.Context(), maxBytes, slog.New(slog.DiscardHandler)))
	f.Cleanup(func() { _ = w.Close() })
	return w
}

func (f fixture) insert(w *Writer, row string) {
	check(f.T, w.Append(&change.Record{Kind: change.Insert, Table: 1, New: []byte(row)}))
}

func (f fixture) commit(w *Writer, row string) error {
	f.insert(w, row)
	commit := change.CommitRecord([]byte(row[:1]), time.Now(), new([8]byte))
	return errors.Join(w.Append(&commit), w.Sync())
}

// requireRows reads the log as a new host does, and names each row by its first byte and its size.
func (f fixture) requireRows(want string) {
	f.Helper()
	cache := must(f.open().Cache(f.Context(), f.TempDir(), "", 0))
	ctx, cancel := context.WithCancel(f.Context())
	ended := make(chan error, 1)
	go func() { ended <- cache.Run(ctx, nil) }()
	defer func() { cancel(); <-ended; check(f.T, cache.Close()) }()
	check(f.T, cache.Reach(ctx, math.MaxInt64))
	reader := must(cache.Read(cache.Oldest()))
	defer reader.Close()
	var rows []string
	for record := new(change.Record); must(reader.Next(record)); {
		if record.Kind == change.Insert {
			rows = append(rows, fmt.Sprintf("%c%d", record.New[0], len(record.New)))
		}
	}
	if got := strings.Join(rows, " "); got != want {
		f.Fatalf("the log has %q, want %q", got, want)
	}
}

var large = strings.Repeat("L", 3<<20)

// Both writers have the lease here, so only the claim in the log parts them.
func TestStaleWriterIsNeitherReadNorConfirmed(t *testing.T) {
	f := newFixture(t)
	lease := f.acquire(Source)
	stale := f.write(lease, 1<<30)
	check(t, f.commit(stale, "a"))
	f.insert(stale, large)
	check(t, stale.Sync())

	next := f.write(lease, 1<<30)
	if head := next.Head(); string(head.Position) != "a" || head.Offset != 2 || next.ID() != stale.ID() {
		t.Fatalf("the next writer starts at %+v", head)
	}
	if err := f.commit(stale, "x"); !errors.Is(err, ErrFenced) || string(stale.Head().Position) != "a" {
		t.Fatalf("the stale writer is at %q after %v", stale.Head().Position, err)
	}
	check(t, f.commit(next, "b"))
	f.requireRows("a1 b1")
}

func TestRepeatsAndRollbacksAreDropped(t *testing.T) {
	f := newFixture(t)
	w := f.write(f.acquire(Source), 1<<30)
	check(t, f.commit(w, "a"))
	// This is a retry whose first attempt arrives late.
	must(w.log.records.produce(t.Context(), must(w.log.records.fetch(t.Context(), w.epoch+1)).messages...))
	f.insert(w, large)
	check(t, w.Rollback())
	f.insert(w, "x")
	check(t, w.Rollback())
	check(t, f.commit(w, large))
	check(t, f.commit(w, "b"))
	f.requireRows(fmt.Sprintf("a1 L%d b1", len(large)))
	if head := must(f.open().Head(t.Context())); head.Offset != 6 || w.Head().Offset != 6 {
		t.Fatalf("readers are at %d and the writer at %d, want 6", head.Offset, w.Head().Offset)
	}
}

func TestTrimmedLogKeepsItsCatalog(t *testing.T) {
	f := newFixture(t)
	lease := f.acquire(Source)
	w := f.write(lease, 400)
	check(t, w.Append(&change.Record{Kind: change.Identify, New: []byte("shop")}))
	for _, row := range []string{"a", "b", "c"} {
		check(t, f.commit(w, strings.Repeat(row, 100)))
	}
	check(t, w.TrimTo(0, 5))
	for f.cluster.PartitionInfo("log", 0).LogStartOffset == 0 {
		check(t, w.Sync())
		time.Sleep(10 * time.Millisecond)
	}
	f.requireRows("c100")
	next := f.write(lease, 400)
	if head := next.Head(); head.Catalog.Source != "shop" || head.Offset != 7 || next.Size() != w.Size() {
		t.Fatalf("the next writer has %d bytes up to %+v", next.Size(), head)
	}

	// With its last checkpoint gone, it cannot pass for the same log.
	end, err := w.log.records.End(t.Context())
	check(t, errors.Join(err, w.log.records.deleteBefore(t.Context(), end)))
	if anew := f.write(lease, 400); anew.ID() == w.ID() || anew.Head().Offset != 0 {
		t.Fatalf("the log goes on at %d", anew.Head().Offset)
	}
}

func TestStaleValuesLoseEvenAfterCompaction(t *testing.T) {
	f := newFixture(t)
	unit := Subscriber("one")
	stale := f.acquire(unit)
	check(t, stale.Put(t.Context(), "progress", []byte("true")))
	if _, err := f.open().Acquire(t.Context(), unit, false); !errors.As(err, new(HeldError)) {
		t.Fatalf("a unit that is held gives %v", err)
	}
	stale.Release()
	next := f.acquire(unit)
	must(stale.log.write(t.Context(), stale.message(value, "progress", []byte("late"))))
	next.Release()
	f.acquire(unit)
	for range 2 {
		if got := f.open().Value(unit, "progress"); string(got) != "true" {
			t.Fatalf("the value is %q", got)
		}
		f.cluster.Compact()
	}
}

func TestOnlyItsOwnLeaseIsDisowned(t *testing.T) {
	f := newFixture(t)
	cutOff := f.acquire(Source)
	cutOff.log.Close()
	again := f.open()
	again.Disown(cutOff)
	if !again.IsFree(Source) {
		t.Fatal("it waits for its own lease")
	}
	f.Cleanup(must(again.Acquire(t.Context(), Source, false)).Release)
	if again.Disown(cutOff); again.IsFree(Source) {
		t.Fatal("a later lease counts as ended")
	}
}

func TestCallsCarryLargeRepliesErrorsAndHangUps(t *testing.T) {
	f := newFixture(t)
	lease, left := f.acquire(Source), make(chan struct{})
	served := make(chan error, 1)
	go func() {
		served <- lease.Serve(t.Context(), func(ctx context.Context, request []byte, reply func([]byte) error) error {
			if string(request) == "wait" {
				defer close(left)
				err := reply(request)
				<-ctx.Done()
				return err
			}
			for range 2 * window * mostRequestBytes / len(large) {
				if err := reply(request); err != nil {
					return err
				}
			}
			return fault.Table("no more")
		})
	}()
	caller := f.open()
	var same []bool
	err := caller.Call(t.Context(), Source, []byte(large), func(reply []byte) error {
		same = append(same, bytes.Equal(reply, []byte(large)))
		return nil
	})
	if !fault.IsTable(err) || err.Error() != "no more" || len(same) != 10 || slices.Contains(same, false) {
		t.Fatalf("the call gives %v and %v", same, err)
	}
	if err := caller.Call(t.Context(), Source, []byte("wait"), func([]byte) error { return context.Canceled }); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	<-left
	lease.Release()
	<-served
	if err := caller.Call(t.Context(), Source, nil, nil); !errors.Is(err, ErrNoHolder) {
		t.Fatalf("a call to nobody gives %v", err)
	}
}

func TestNewerAndForeignRecordsAreRefused(t *testing.T) {
	f := newFixture(t)
	lease := f.acquire(Source)
	put := func(p partition, content string) {
		must(p.Cluster.Produce(t.Context(), &kafka.ProduceRequest{
			Topic: p.Topic, RequiredAcks: kafka.RequireAll, Records: kafka.NewRecordReader(kafka.Record{Value: kafka.NewBytes([]byte(content))}),
		}))
	}
	put(lease.log.records, `{"an":"application's own record"}`)
	if _, err := lease.Write(t.Context(), 1<<30, nil); !fault.IsSetting(err) || f.cluster.PartitionInfo("log", 0).HighWatermark != 1 {
		t.Fatalf("someone else's topic gives %v", err)
	}
	put(lease.log.state, string(rune(formatVersion+1)))
	if _, err := f.tryOpen(); !errors.Is(err, publish.ErrNewerFormat) {
		t.Fatalf("a newer format gives %v", err)
	}
}

// Progress that went back would have Parquet rows written twice.
func TestValueThatArrivesLateIsDropped(t *testing.T) {
	f := newFixture(t)
	unit := Subscriber("one")
	lease := f.acquire(unit)
	givenUp := lease.message(value, "progress", []byte("old"))
	check(t, lease.Put(t.Context(), "progress", []byte("new")))
	must(lease.log.write(t.Context(), givenUp))
	lease.Release()
	if got := f.acquire(unit).log.Value(unit, "progress"); string(got) != "new" {
		t.Fatalf("the next holder finds %q", got)
	}
}

// requireProgress reads it as a new host does, after a compaction.
func (f fixture) requireProgress(of Unit, want string) {
	f.Helper()
	check(f.T, f.open().Note(f.Context(), "later", []byte("the last record is never compacted")))
	f.cluster.Compact()
	if got := f.open().Value(of, "progress"); string(got) != want {
		f.Fatalf("a new host finds %q, want %q", got, want)
	}
}

// claimAndDie is a successor that gets no further than its claim.
func (f fixture) claimAndDie(of Unit) {
	must(f.open().write(f.Context(), message{key: string(of) + "/claim", kind: claim, body: []byte("gone")}))
}

func TestCompactionDoesNotKeepALateValueInstead(t *testing.T) {
	f := newFixture(t)
	unit := Subscriber("one")
	lease := f.acquire(unit)
	givenUp := lease.message(value, "progress", []byte("old"))
	check(t, lease.Put(t.Context(), "progress", []byte("new")))
	lease.Release()
	must(lease.log.write(t.Context(), givenUp))
	f.requireProgress(unit, "new")
}

func TestFencedHolderTakesNoValueAway(t *testing.T) {
	for name, lateWrite := range map[string]func(context.Context, *Lease) error{
		"put":     func(ctx context.Context, stale *Lease) error { return stale.Put(ctx, "progress", []byte("late")) },
		"inherit": func(ctx context.Context, stale *Lease) error { return stale.inherit(ctx) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			unit := Subscriber("one")
			stale := f.acquire(unit)
			check(t, stale.Put(t.Context(), "progress", []byte("true")))
			stale.Release()
			stale.held = t.Context() // Its request is under way before it learns of the claim.
			f.claimAndDie(unit)
			if err := lateWrite(t.Context(), stale); !errors.Is(err, ErrFenced) {
				t.Fatalf("the write gives %v", err)
			}
			f.requireProgress(unit, "true")
		})
	}
}

func TestReplacedValuesLeaveTheTopic(t *testing.T) {
	f := newFixture(t)
	unit := Subscriber("one")
	for range 3 {
		lease := f.acquire(unit)
		for i := range 5 {
			check(t, lease.Put(t.Context(), "progress", fmt.Append(nil, i)))
		}
		check(t, lease.Renew(t.Context()))
		lease.Release()
	}
	f.requireProgress(unit, "4")
	log := f.open()
	log.Lock()
	defer log.Unlock()
	if keys := log.unit(unit).keys; len(keys) != 2 {
		t.Fatalf("one value and one beat take the keys %v", keys)
	}
}
