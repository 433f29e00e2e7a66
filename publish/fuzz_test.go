package publish

import (
	"errors"
	"slices"
	"testing"

	"tailrace/change"
)

// FuzzSegment opens arbitrary bytes.
func FuzzSegment(f *testing.F) {
	segment := newSample(f).segment
	f.Add(segment)
	f.Add(segment[:len(segment)-30])
	f.Add([]byte(magic))
	f.Fuzz(openOrRefuse)
}

// FuzzFrame gets arbitrary records past the checksums.
func FuzzFrame(f *testing.F) {
	definition, end := schema(f, 1, "orders"), commit(1)
	f.Add(end.AppendTo(definition.AppendTo(nil)), uint8(endsInCommit|changesCatalog), uint64(2))
	f.Add(end.AppendTo(nil), uint8(0), uint64(1))
	f.Add(end.AppendTo(nil), uint8(endsInCommit), uint64(7))
	f.Add([]byte{}, uint8(endsInCommit), uint64(0))
	f.Add(definition.AppendTo(end.AppendTo(nil)), uint8(0), uint64(2))
	f.Fuzz(func(t *testing.T, records []byte, flags uint8, last uint64) {
		header, frames, err := encodeSegmentHeader(description{ID: "fuzz"})
		must(t, err)
		frame, _ := encodeFrame(nil, frames, frameFlags(flags), change.Offset(last), records)
		openOrRefuse(t, slices.Concat(header, frame))
	})
}

// openOrRefuse demands that a log which opens can be read to its head, and goes on.
func openOrRefuse(t *testing.T, segment []byte) {
	log, err := Open(plant(t, segment, 0))
	if errors.Is(err, ErrDamaged) || errors.Is(err, ErrNewerFormat) {
		return
	}
	must(t, err)
	defer log.Close()
	head := log.Head().Offset
	wantLog(t, log, head, write(t, log, insert("later"), commit(2)))
	reader, err := log.Read(0)
	must(t, err)
	defer reader.Close()
	if got, err := drain(reader); err != nil || len(got) != int(head)+2 {
		t.Fatalf("read %d records of %d: %v", len(got), head+2, err)
	}
}
