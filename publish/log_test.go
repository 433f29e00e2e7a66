package publish

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"tailrace/change"
)

func TestSecondWriterIsRefused(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "log")
	_, err := OpenReadOnly(dir)
	wantError(t, err, os.ErrNotExist)
	first, err := Open(dir)
	must(t, err)
	_, err = Open(dir)
	wantError(t, err, ErrLocked)
	must(t, first.Close())
	second, err := Open(dir)
	must(t, err)
	must(t, second.Close())
}

func TestWaitEndsWithTheContextOrTheLog(t *testing.T) {
	log := newDisk().open(t, t.TempDir(), neverFull)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	wantError(t, log.Wait(cancelled, 0), context.Canceled)
	waited := make(chan error)
	go func() { waited <- log.Wait(t.Context(), 0) }()
	must(t, log.Close())
	record := commit(1)
	for _, err := range []error{<-waited, log.Append(&record), log.Flush(), log.Sync(), log.Rollback()} {
		wantError(t, err, ErrClosed)
	}
}

func TestMalformedRecordLeavesNoTrace(t *testing.T) {
	log := newDisk().open(t, t.TempDir(), neverFull)
	defer log.Close()
	for _, record := range []change.Record{{}, {Kind: change.LastKind + 1}, {Kind: change.Commit}, {Kind: change.Schema, New: []byte("{")}} {
		if log.Append(&record) == nil {
			t.Fatalf("Append took %+v", record)
		}
	}
	wantLog(t, log, 0, write(t, log, commit(1)))
}

func TestFailedSyncIsNeverRetried(t *testing.T) {
	flaky, dir := newDisk(), t.TempDir()
	log := flaky.open(t, dir, neverFull)
	defer log.Close()
	kept := write(t, log, insert("kept"), commit(1))
	flaky.setFailing("sync", true)
	lost := commit(2)
	must(t, log.Append(&lost))
	must(t, log.Flush())
	// This is what the background does, and it tells the writer nothing.
	wantError(t, log.syncFiled(), errDisk)
	flaky.setFailing("sync", false)
	if _, onDisk, err := lastCommit(dir, 0); err != nil || onDisk.Offset != 2 || log.Head().Offset != 2 {
		t.Fatalf("a restart would find offset %d (%v), and the head is %d", onDisk.Offset, err, log.Head().Offset)
	}
	wantError(t, log.Rollback(), errDisk)
	if position := log.Written().Position; string(position) != "position 1" {
		t.Fatalf("capture would resume from %q", position)
	}
	wantLog(t, log, 0, slices.Concat(kept, write(t, log, commit(3))))
}

func TestFailedRollbackRefusesWrites(t *testing.T) {
	flaky := newDisk()
	log := flaky.open(t, t.TempDir(), neverFull)
	defer log.Close()
	write(t, log, insert(strings.Repeat("x", 100)))
	flaky.setFailing("truncate", true)
	wantError(t, log.Rollback(), errDisk)
	record := commit(1)
	wantError(t, log.Append(&record), errDisk)
	flaky.setFailing("truncate", false)
	must(t, log.Rollback())
	wantLog(t, log, 0, write(t, log, record))
}

func TestReaderOutlastsAFailedRoll(t *testing.T) {
	flaky := newDisk()
	log := flaky.open(t, t.TempDir(), 1)
	defer log.Close()
	flaky.setFailing("open", true)
	record := commit(1)
	must(t, log.Append(&record))
	wantError(t, log.Sync(), errDisk)
	reader, err := log.Read(1)
	must(t, err)
	defer reader.Close()
	flaky.setFailing("open", false)
	must(t, log.Rollback())
	later := write(t, log, commit(2))
	got, err := drain(reader)
	must(t, err)
	wantRecords(t, got, later)
}

func TestReaderFollowsWhileTheWriterRollsBackAndSegmentsGo(t *testing.T) {
	const transactions = 300
	log := newDisk().open(t, t.TempDir(), 2000)
	defer log.Close()
	reader, err := log.Read(0)
	must(t, err)
	defer reader.Close()
	var got []string
	var group errgroup.Group
	group.Go(func() error {
		for len(got) < 2*transactions {
			if err := log.Wait(t.Context(), reader.Offset()); err != nil {
				return err
			}
			more, err := drain(reader)
			if got = append(got, more...); err != nil {
				return err
			}
			if err := log.Trim(reader.Offset()); err != nil {
				return err
			}
		}
		return nil
	})
	var want []change.Record
	for number := range transactions {
		row, end, dropped := insert(strconv.Itoa(number)), commit(number), insert(strings.Repeat("x", number))
		want = append(want, row, end)
		for _, err := range []error{log.Append(&row), log.Append(&end), log.Flush(), log.Append(&dropped), log.Rollback()} {
			must(t, err)
		}
	}
	must(t, group.Wait())
	wantRecords(t, got, want)
}

func TestBuffersShrinkAfterAnOutsizeRow(t *testing.T) {
	log := newDisk().open(t, t.TempDir(), neverFull)
	defer log.Close()
	records := write(t, log, insert(strings.Repeat("x", 2*maxIdleBuffer)), commit(1))
	reader, err := log.Read(0)
	must(t, err)
	defer reader.Close()
	got, err := drain(reader)
	must(t, err)
	wantRecords(t, got, records)
	if held := cap(log.pending) + cap(log.frame) + cap(reader.decoder.records); held > maxIdleBuffer {
		t.Fatalf("the buffers still hold %d bytes", held)
	}
}

func TestRowsAllocateNothing(t *testing.T) {
	log, err := Open(t.TempDir())
	must(t, err)
	defer log.Close()
	row, end := insert("row"), commit(1)
	writing := testing.AllocsPerRun(20_000, func() {
		must(t, log.Append(&row))
		must(t, log.Append(&end))
	})
	must(t, log.Sync())
	reader, err := log.Read(0)
	must(t, err)
	defer reader.Close()
	reading := testing.AllocsPerRun(20_000, func() {
		if more, err := reader.Next(&row); !more {
			t.Fatal("the log ended early:", err)
		}
	})
	if writing != 0 || reading != 0 {
		t.Fatalf("%v allocations a transaction, and %v a record read", writing, reading)
	}
}
