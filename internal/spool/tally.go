package spool

import (
	"bufio"
	"bytes"
	"cmp"
	"container/heap"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

const (
	defaultSortMemory = 8 << 20
	countedSize       = 24
	runBufferSize     = 16 << 10
)

// Tally yields distinct entries in order, each with the sum of its counts. When
// its memory is full it writes a sorted run to a file, and merges those at the end.
type Tally struct {
	// Memory, unless 0, is how many bytes are held.
	Memory  int
	arena   []byte
	entries []counted
	file    *os.File
	runEnds []int64
}

// counted is an entry in the arena.
type counted struct {
	start, end int
	count      int64
}

// Add copies an entry.
func (s *Tally) Add(entry []byte, count int64) error {
	start := len(s.arena)
	s.arena = append(s.arena, entry...)
	s.entries = append(s.entries, counted{start, len(s.arena), count})
	if len(s.arena)+countedSize*len(s.entries) < cmp.Or(s.Memory, defaultSortMemory) {
		return nil
	}
	return s.spill()
}

// summer adds up neighbouring equal entries and passes on those that do not cancel out.
type summer struct {
	yield func(entry []byte, count int64) error
	entry []byte
	count int64
}

func (s *summer) add(entry []byte, count int64) (err error) {
	if !bytes.Equal(entry, s.entry) {
		err = s.flush()
		s.entry, s.count = append(s.entry[:0], entry...), 0
	}
	s.count += count
	return err
}

func (s *summer) flush() error {
	if s.count == 0 {
		return nil
	}
	return s.yield(s.entry, s.count)
}

func (s *Tally) eachInMemory(yield func([]byte, int64) error) error {
	slices.SortFunc(s.entries, func(a, b counted) int {
		return bytes.Compare(s.arena[a.start:a.end], s.arena[b.start:b.end])
	})
	sum := summer{yield: yield}
	for _, e := range s.entries {
		if err := sum.add(s.arena[e.start:e.end], e.count); err != nil {
			return err
		}
	}
	return sum.flush()
}

func (s *Tally) spill() (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "tailrace-sort-"); err != nil {
			return fmt.Errorf("make room for sorting rows (TMPDIR chooses the place): %w", err)
		}
		// With no name, the file goes when the process does.
		if err := os.Remove(s.file.Name()); err != nil {
			return err
		}
	}
	out := bufio.NewWriterSize(s.file, 16*runBufferSize)
	err = s.eachInMemory(func(entry []byte, count int64) error {
		header := binary.AppendVarint(binary.AppendUvarint(out.AvailableBuffer(), uint64(len(entry))), count)
		_, _ = out.Write(header) // The next write repeats an error.
		_, err := out.Write(entry)
		return err
	})
	if err = cmp.Or(err, out.Flush()); err != nil {
		return fmt.Errorf("set sorted rows aside (TMPDIR chooses the place): %w", err)
	}
	end, err := s.file.Seek(0, io.SeekCurrent)
	s.runEnds, s.arena, s.entries = append(s.runEnds, end), s.arena[:0], s.entries[:0]
	return err
}

// Each is called once, after the last Add.
func (s *Tally) Each(yield func(entry []byte, count int64) error) error {
	if s.file == nil {
		return s.eachInMemory(yield)
	}
	if err := s.spill(); err != nil {
		return err
	}
	s.arena, s.entries = nil, nil
	var open runs
	var start int64
	for _, end := range s.runEnds {
		if end > start {
			r := &run{in: bufio.NewReaderSize(io.NewSectionReader(s.file, start, end-start), runBufferSize)}
			if err := r.next(); err != nil {
				return err
			}
			heap.Push(&open, r)
		}
		start = end
	}
	sum := summer{yield: yield}
	for len(open) > 0 {
		if err := sum.add(open[0].entry, open[0].count); err != nil {
			return err
		}
		switch err := open[0].next(); {
		case errors.Is(err, io.EOF):
			heap.Pop(&open)
		case err != nil:
			return err
		default:
			heap.Fix(&open, 0)
		}
	}
	return sum.flush()
}

// Spilled reports whether the file is in use.
func (s *Tally) Spilled() bool { return s.file != nil }

// Close removes the file.
func (s *Tally) Close() {
	if s.file != nil {
		_ = s.file.Close() // Nothing in it is needed.
	}
}

// run reads one sorted stretch of the file.
type run struct {
	in    *bufio.Reader
	entry []byte
	count int64
}

func (r *run) next() error {
	size, err := binary.ReadUvarint(r.in)
	if err != nil {
		return err
	}
	if r.count, err = binary.ReadVarint(r.in); err != nil {
		return err
	}
	r.entry = slices.Grow(r.entry[:0], int(size))[:size]
	_, err = io.ReadFull(r.in, r.entry)
	return err
}

// runs is a heap with the lowest entry on top.
type runs []*run

func (h *runs) Len() int           { return len(*h) }
func (h *runs) Less(i, j int) bool { return bytes.Compare((*h)[i].entry, (*h)[j].entry) < 0 }
func (h *runs) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *runs) Push(r any)         { *h = append(*h, r.(*run)) }

func (h *runs) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
