package publish

import (
	"errors"
	"os"
	"testing"

	"tailrace/change"
)

func readToHead(log *Log, after change.Offset) error {
	reader, err := log.Read(after)
	if err != nil {
		return err
	}
	defer reader.Close()
	for record := new(change.Record); ; {
		if more, err := reader.Next(record); !more {
			return err
		}
	}
}

func TestDamageAtAnyByteOfAnOpenLogIsBypassed(t *testing.T) {
	s := newSample(t)
	// The smaller size makes the damaged segment an earlier one.
	for _, segmentSize := range []int64{neverFull, 1} {
		for at := range s.segment {
			dir := plant(t, s.segment, len(s.records))
			log := newDisk().open(t, dir, segmentSize)
			write(t, log, insert("before"), commit(8))
			must(t, log.Sync())
			content, err := os.ReadFile(segmentPath(dir, 0))
			must(t, err)
			content[at] ^= 1 << (at % 8)
			must(t, os.WriteFile(segmentPath(dir, 0), content, fileMode))

			head := log.Head().Offset
			if err := readToHead(log, 0); !errors.Is(err, ErrDamaged) {
				t.Fatalf("byte %d: the first reader gets %v", at, err)
			}
			if err := readToHead(log, 0); !errors.Is(err, ErrNotRetained) || log.Oldest() != head {
				t.Fatalf("byte %d: the next gets %v, and the oldest offset is %d", at, err, log.Oldest())
			}
			must(t, readToHead(log, head))
			later := write(t, log, insert("later"), commit(9))
			must(t, log.Close())
			log = newDisk().open(t, dir, segmentSize)
			wantLog(t, log, head, later)
			must(t, log.Close())
		}
	}
}
