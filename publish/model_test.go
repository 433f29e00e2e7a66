package publish

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"tailrace/change"
)

// machine drives a log and, as its model, a slice of records.
type machine struct {
	dir  string
	disk *disk
	log  *Log
	// follower has read the first `followed` records, and stays open through all but a restart.
	follower *Reader
	followed int

	records   []change.Record
	committed int
	// synced is the highest head seen, and trimmed the highest offset given to Trim.
	synced, trimmed change.Offset
}

const modelSegmentSize = 900

func TestLogEqualsItsModel(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		must(t, flag.Set("rapid.seed", "1"))
	}
	rapid.Check(t, func(rt *rapid.T) {
		m := &machine{dir: t.TempDir(), disk: newDisk()}
		m.start(rt)
		defer func() { m.stop(rt) }()
		rt.Repeat(map[string]func(*rapid.T){
			"rows": m.appendRows, "define": m.define, "commit": m.commit, "transactions": m.transactions,
			"rollback": m.rollback, "flush": func(t *rapid.T) { must(t, m.log.Flush()) }, "sync": m.sync,
			"reopen": m.reopen, "power cut": m.powerCut, "disk failure": m.diskFailure,
			"trim": m.trim, "seek": m.seek, "": m.check,
		})
	})
}

func (m *machine) start(t *rapid.T) {
	m.log = m.disk.open(t, m.dir, modelSegmentSize)
	m.resume(t)
	var err error
	m.follower, err = m.log.Read(change.Offset(m.followed))
	must(t, err)
}

func (m *machine) stop(t *rapid.T) {
	m.follower.Close()
	must(t, m.log.Close())
}

// resume drops from the model what the log lost, which must not have been synced.
func (m *machine) resume(t *rapid.T) {
	written := m.log.Written().Offset
	if written < m.synced || int(written) > m.committed {
		t.Fatalf("the log resumes at %d, outside %d (synced) to %d (committed)", written, m.synced, m.committed)
	}
	m.records, m.committed = m.records[:written], int(written)
}

func (m *machine) append(record change.Record) error {
	if m.records = append(m.records, record); record.Kind == change.Commit {
		m.committed = len(m.records)
	}
	return m.log.Append(&record)
}

func (m *machine) appendRows(t *rapid.T) {
	for _, size := range rapid.SliceOfN(rapid.IntRange(0, 150), 1, 5).Draw(t, "sizes") {
		must(t, m.append(insert(strings.Repeat(string(rune('a'+size%26)), size))))
	}
}

func (m *machine) define(t *rapid.T) {
	id, name := change.TableID(rapid.IntRange(1, 2).Draw(t, "table")), rapid.StringN(0, 4, -1).Draw(t, "name")
	choices := []change.Record{schema(t, id, name), {Kind: change.Drop, Table: id}, {Kind: change.Identify, New: []byte(name)}}
	must(t, m.append(rapid.SampledFrom(choices).Draw(t, "record")))
}

func (m *machine) commit(t *rapid.T) { must(t, m.append(commit(len(m.records)))) }

func (m *machine) transactions(t *rapid.T) {
	for range rapid.IntRange(1, 4).Draw(t, "count") {
		m.appendRows(t)
		m.commit(t)
	}
}

func (m *machine) rollback(t *rapid.T) {
	must(t, m.log.Rollback())
	m.records = m.records[:m.committed]
}

func (m *machine) sync(t *rapid.T) {
	must(t, m.log.Sync())
	if head := m.log.Head().Offset; int(head) != m.committed {
		t.Fatalf("after Sync the head is %d, want %d", head, m.committed)
	}
}

func (m *machine) reopen(t *rapid.T) {
	id := m.log.ID()
	m.stop(t)
	m.synced = change.Offset(m.committed)
	if m.start(t); m.log.ID() != id {
		t.Fatalf("the log's id changed")
	}
}

// powerCut restarts on a copy that lacks some of the bytes that were never synced.
func (m *machine) powerCut(t *rapid.T) {
	lost := rapid.Int64Range(0, 400).Draw(t, "bytes lost")
	copied := m.dir + "+"
	m.log.syncing.Lock()
	m.synced = m.log.Head().Offset
	err := os.CopyFS(copied, os.DirFS(m.dir))
	active := segmentPath(m.dir, m.log.active)
	size := max(m.disk.durable[active], m.log.end.at-lost)
	m.log.syncing.Unlock()
	must(t, err)
	must(t, os.Truncate(filepath.Join(copied, filepath.Base(active)), size))
	m.stop(t)
	m.dir = copied
	m.start(t)
}

func (m *machine) diskFailure(t *rapid.T) {
	operation := rapid.SampledFrom([]string{"write", "sync", "open"}).Draw(t, "operation")
	m.disk.setFailing(operation, true)
	var err error
	for err == nil {
		if err = m.append(insert("doomed")); err == nil {
			err = m.append(commit(len(m.records)))
		}
		if err == nil {
			err = m.log.Sync()
		}
	}
	wantError(t, err, errDisk)
	m.disk.setFailing(operation, false)
	must(t, m.log.Rollback())
	m.resume(t)
	// A reader that starts now must outlast the recovery too.
	m.check(t)
	m.follower.Close()
	m.follower, err = m.log.Read(change.Offset(m.followed))
	must(t, err)
	m.commit(t)
	m.sync(t)
}

func (m *machine) trim(t *rapid.T) {
	through := change.Offset(max(m.followed-rapid.IntRange(0, 30).Draw(t, "kept"), 0))
	m.trimmed = max(m.trimmed, through)
	must(t, m.log.Trim(through))
	starts, err := listSegments(m.dir)
	must(t, err)
	var size int64
	for _, start := range starts {
		info, err := os.Stat(segmentPath(m.dir, start))
		must(t, err)
		size += info.Size()
	}
	if starts[0] > m.trimmed || len(starts) > 1 && starts[1] <= through || size != m.log.Size() {
		t.Fatalf("Trim(%d) left segments %v of %d bytes, and Size is %d", through, starts, size, m.log.Size())
	}
}

func (m *machine) seek(t *rapid.T) {
	m.sync(t)
	view, err := OpenReadOnly(m.dir)
	must(t, err)
	oldest, _, err := view.Bounds()
	must(t, err)
	for after := max(int(oldest)-2, m.committed-40, 0); after <= len(m.records)+1; after++ {
		log := []readable{m.log, view}[after%2]
		reader, err := log.Read(change.Offset(after))
		if after < int(oldest) || after > m.committed || after > 0 && m.records[after-1].Kind != change.Commit {
			wantError(t, err, ErrNotRetained)
			continue
		}
		must(t, err)
		m.wantCheckpoint(t, reader.Checkpoint(), after)
		reader.Close()
		wantLog(t, log, change.Offset(after), m.records[after:m.committed])
	}
}

func (m *machine) check(t *rapid.T) {
	m.wantCheckpoint(t, m.log.Written(), m.committed)
	head := m.log.Head()
	if head.Offset < m.synced || int(head.Offset) > m.committed {
		t.Fatalf("the head is %d, outside %d to %d", head.Offset, m.synced, m.committed)
	}
	m.wantCheckpoint(t, head, int(head.Offset))
	got, err := drain(m.follower)
	must(t, err)
	reached := m.followed + len(got)
	if reached < int(head.Offset) || reached > m.committed {
		t.Fatalf("the follower stopped at %d, outside %d to %d", reached, head.Offset, m.committed)
	}
	wantRecords(t, got, m.records[m.followed:reached])
	m.wantCheckpoint(t, m.follower.Checkpoint(), reached)
	m.followed, m.synced = reached, change.Offset(reached)
}

func (m *machine) wantCheckpoint(t *rapid.T, got change.Checkpoint, offset int) {
	t.Helper()
	want := change.Checkpoint{Offset: change.Offset(offset)}
	for _, record := range m.records[:offset] {
		var err error
		want.Catalog = want.Catalog.Clone()
		err = want.Catalog.Alter(&record)
		must(t, err)
		if record.Kind == change.Commit {
			want.Position, want.Time = record.Position(), record.Time()
		}
	}
	gotJSON, _ := json.Marshal(got)
	if wantJSON, _ := json.Marshal(want); !slices.Equal(gotJSON, wantJSON) {
		t.Fatalf("the checkpoint is\n%s, want\n%s", gotJSON, wantJSON)
	}
}
