package publish

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tailrace/change"
)

const neverFull = 1 << 30

// sample is a log of one segment, with the file's size and the offset after each Commit.
type sample struct {
	segment []byte
	records []change.Record
	sizes   []int
	offsets []int
}

func newSample(t testing.TB) sample {
	dir := t.TempDir()
	log := newDisk().open(t, dir, neverFull)
	s := sample{sizes: []int{int(log.Size())}, offsets: []int{0}}
	for _, transaction := range [][]change.Record{
		{insert("one"), commit(1)},
		{insert(strings.Repeat("a", 70)), insert(strings.Repeat("b", 70)), commit(2)},
		{commit(3)},
	} {
		s.records = append(s.records, write(t, log, transaction...)...)
		s.sizes, s.offsets = append(s.sizes, int(log.Size())), append(s.offsets, len(s.records))
	}
	must(t, log.Close())
	var err error
	s.segment, err = os.ReadFile(segmentPath(dir, 0))
	must(t, err)
	return s
}

func plant(t testing.TB, segment []byte, mark int) (dir string) {
	dir = t.TempDir()
	must(t, os.WriteFile(segmentPath(dir, 0), segment, fileMode))
	must(t, os.WriteFile(filepath.Join(dir, markName), encodeMark(change.Offset(mark)), fileMode))
	return dir
}

func TestTornTailIsCutAtEveryByte(t *testing.T) {
	s := newSample(t)
	for size := s.sizes[0]; size <= len(s.segment); size++ {
		// A file system may have extended the file without writing the data.
		for _, zeros := range []int{0, 200} {
			torn := append(slices.Clone(s.segment[:size]), make([]byte, zeros)...)
			var kept []change.Record
			for i, end := range s.sizes {
				if end <= len(torn) && slices.Equal(torn[:end], s.segment[:end]) {
					kept = s.records[:s.offsets[i]]
				}
			}
			log := newDisk().open(t, plant(t, torn, len(kept)), neverFull)
			wantLog(t, log, 0, slices.Concat(kept, write(t, log, insert("later"), commit(9))))
			must(t, log.Close())
		}
	}
}

func TestSyncedBytesAreNeverCut(t *testing.T) {
	s := newSample(t)
	for at := range s.segment {
		flipped := slices.Clone(s.segment)
		flipped[at] ^= 1 << (at % 8)
		for _, damaged := range [][]byte{flipped, s.segment[:at]} {
			dir := plant(t, damaged, len(s.records))
			_, err := Open(dir)
			wantError(t, err, ErrDamaged)
			if after, _ := os.ReadFile(segmentPath(dir, 0)); !slices.Equal(after, damaged) {
				t.Fatalf("Open changed a segment that is damaged at byte %d", at)
			}
			reader, err := (&View{dir}).Read(0)
			if err == nil {
				var got []string
				got, err = drain(reader)
				reader.Close()
				wantRecords(t, got, s.records[:len(got)])
			}
			wantError(t, err, ErrDamaged)
		}
	}
}

func TestRolledBackFrameDoesNotComeBack(t *testing.T) {
	dir := t.TempDir()
	log := newDisk().open(t, dir, neverFull)
	defer log.Close()
	write(t, log, insert(strings.Repeat("a", 70)), insert(strings.Repeat("b", 70)))
	dropped, err := os.ReadFile(segmentPath(dir, 0))
	must(t, err)
	must(t, log.Rollback())
	write(t, log, insert(strings.Repeat("c", 70)), insert(strings.Repeat("d", 70)))
	if int(log.Size()) != len(dropped) {
		t.Fatal("both transactions must have frames of the same size")
	}
	write(t, log, commit(1))
	segment, err := os.ReadFile(segmentPath(dir, 0))
	must(t, err)
	// The power failed when only the Commit's page had been written anew.
	copy(segment, dropped)
	reopened := newDisk().open(t, plant(t, segment, 0), neverFull)
	defer reopened.Close()
	wantLog(t, reopened, 0, nil)
}

func TestMissingOrForeignSegmentIsDamage(t *testing.T) {
	// Each Commit fills a segment, so they start at 0, 2, 4 and 6.
	threeCommits := func() (dir string) {
		dir = t.TempDir()
		log := newDisk().open(t, dir, 1)
		for number := range 3 {
			write(t, log, insert("row"), commit(number))
		}
		must(t, log.Close())
		return dir
	}
	remove := func(starts ...change.Offset) func(string) {
		return func(dir string) {
			for _, start := range starts {
				must(t, os.Remove(segmentPath(dir, start)))
			}
		}
	}
	for name, harm := range map[string]func(dir string){
		"middle": remove(2), "last": remove(4, 6), "all": remove(0, 2, 4, 6),
		"foreign":  func(dir string) { must(t, os.Rename(segmentPath(threeCommits(), 2), segmentPath(dir, 2))) },
		"misnamed": func(dir string) { must(t, os.Rename(segmentPath(dir, 4), segmentPath(dir, 2))) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := threeCommits()
			harm(dir)
			log, err := Open(dir)
			if err == nil {
				defer log.Close()
				reader, readErr := log.Read(0)
				must(t, readErr)
				defer reader.Close()
				_, err = drain(reader)
			}
			wantError(t, err, ErrDamaged)
		})
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	segment := newSample(t).segment
	binary.BigEndian.PutUint32(segment[len(magic):], formatVersion+1)
	copy(segment, appendSealed(nil, segment[:preambleSize-checksumSize]))
	dir := plant(t, segment, 0)
	_, err := Open(dir)
	wantError(t, err, ErrNewerFormat)
	_, err = (&View{dir}).Read(0)
	wantError(t, err, ErrNewerFormat)
}

// The files in testdata/v1 were written once, and must stay readable as they are.
func TestFormatVersion1(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "log")
	must(t, os.CopyFS(dir, os.DirFS("testdata/v1")))
	log, err := Open(dir)
	must(t, err)
	defer log.Close()
	before, after := insert("before").New, append(change.BeginRow(nil, 1), change.Absent...)
	wantLog(t, log, 3, []change.Record{
		insert(strings.Repeat("long ", 30)),
		{Kind: 2, Table: 1, Old: before, New: after}, {Kind: 5, Table: 1, Old: before}, {Kind: 3, Table: 1, Old: before},
		{Kind: 4, Table: 1}, {Kind: 10, Table: 1, New: []byte("why")}, commit(2),
		{Kind: 8, Table: 2, New: []byte(`{"id":2,"name":"gone"}`)}, {Kind: 9, Table: 2}, {Kind: 7, New: []byte("shop")}, commit(3),
	})
	head := log.Head()
	table := head.Catalog.Tables[1]
	if head.Offset != 14 || string(head.Position) != "position 3" || head.Time.Unix() != 1_700_000_003 || head.Catalog.Source != "shop" ||
		head.Catalog.LastID != 2 || len(head.Catalog.Tables) != 1 ||
		table.Name != "orders" || !slices.Equal(table.Key, []int{0}) || table.Columns[0].Type.Kind != change.Text {
		t.Fatalf("the head is %+v, with the table %+v", head, table)
	}
	if mark, _ := readMark("testdata/v1"); mark != 14 {
		t.Fatalf("the mark is %d", mark)
	}
}
