package publish

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"tailrace/change"
)

// failer is what testing.T and rapid.T share.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func wantError(t failer, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

var errDisk = errors.New("the disk failed")

// disk fails on demand, and knows how much of each file a power cut would spare.
type disk struct {
	mu      sync.Mutex
	failing map[string]bool
	durable map[string]int64
}

func newDisk() *disk { return &disk{failing: map[string]bool{}, durable: map[string]int64{}} }

func (d *disk) setFailing(operation string, failing bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failing[operation] = failing
}

func (d *disk) fails(operation string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.failing[operation]
}

// open makes a log with tiny frames and segments.
func (d *disk) open(t failer, dir string, segmentSize int64) *Log {
	t.Helper()
	log, err := open(dir, settings{frameSize: 64, segmentSize: segmentSize, openFile: d.openFile})
	must(t, err)
	return log
}

func (d *disk) openFile(path string) (segmentFile, error) {
	if d.fails("open") {
		return nil, errDisk
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return nil, err
	}
	opened := flakyFile{file, d}
	return opened, opened.noteDurable()
}

type flakyFile struct {
	*os.File
	disk *disk
}

func (f flakyFile) WriteAt(data []byte, at int64) (int, error) {
	if f.disk.fails("write") {
		n, _ := f.File.WriteAt(data[:len(data)/2], at)
		return n, errDisk
	}
	return f.File.WriteAt(data, at)
}

func (f flakyFile) Truncate(size int64) error {
	if f.disk.fails("truncate") {
		return errDisk
	}
	return f.File.Truncate(size)
}

func (f flakyFile) SyncData() error {
	if f.disk.fails("sync") {
		return errDisk
	}
	return f.noteDurable()
}

func (f flakyFile) noteDurable() error {
	info, err := f.Stat()
	if err == nil {
		f.disk.mu.Lock()
		defer f.disk.mu.Unlock()
		f.disk.durable[f.Name()] = info.Size()
	}
	return err
}

func insert(text string) change.Record {
	return change.Record{Kind: change.Insert, Table: 1, New: change.AppendCell(change.BeginRow(nil, 1), text)}
}

func commit(number int) change.Record {
	return change.CommitRecord(fmt.Appendf(nil, "position %d", number), time.Unix(1_700_000_000+int64(number), 0), new([8]byte))
}

func schema(t failer, id change.TableID, name string) change.Record {
	record, err := change.SchemaRecord(&change.Table{
		ID: id, Name: name, Key: []int{0}, Columns: []change.Column{{ID: 1, Name: "id", Type: change.Type{Kind: change.Text}}},
	})
	must(t, err)
	return record
}

// write appends and syncs the records, and returns them.
func write(t failer, log *Log, records ...change.Record) []change.Record {
	t.Helper()
	for i := range records {
		must(t, log.Append(&records[i]))
	}
	must(t, log.Sync())
	return records
}

// drain reads up to the head or the first error.
func drain(reader *Reader) ([]string, error) {
	var records []string
	for {
		var record change.Record
		if more, err := reader.Next(&record); !more {
			return records, err
		}
		records = append(records, string(record.AppendTo(nil)))
	}
}

func wantRecords(t failer, got []string, want []change.Record) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("read %d records, want %d", len(got), len(want))
	}
	for i := range want {
		if encoded := string(want[i].AppendTo(nil)); got[i] != encoded {
			t.Fatalf("record %d is %q, want %q", i, got[i], encoded)
		}
	}
}

type readable interface {
	Read(after change.Offset) (*Reader, error)
}

func wantLog(t failer, log readable, after change.Offset, want []change.Record) {
	t.Helper()
	reader, err := log.Read(after)
	must(t, err)
	defer reader.Close()
	got, err := drain(reader)
	must(t, err)
	wantRecords(t, got, want)
}
