// Package spool keeps rows in memory up to a budget, and in a temporary file beyond it.
package spool

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/s2"

	"tailrace/change"
)

// Budget is the memory that several spools share.
type Budget struct {
	// Dir takes the files, or else the system's temporary directory does.
	Dir  string
	left atomic.Int64
}

// NewBudget allows so many bytes.
func NewBudget(bytes int64) *Budget {
	budget := new(Budget)
	budget.left.Store(bytes)
	return budget
}

// Spool is written by one goroutine, and then read by any number.
type Spool struct {
	budget *Budget
	// blocks are compressed chunks. Those in the file come after them.
	blocks [][]byte
	file   *os.File
	size   int64
}

// scratches are shared, since a loop leaves a spool behind in each round and the budget counts only their blocks.
var scratches = sync.Pool{New: func() any { return new([]byte) }}

// New returns an empty spool, which must be closed.
func New(budget *Budget) *Spool { return &Spool{budget: budget} }

// Append copies the rows.
func (s *Spool) Append(rows change.Rows) error {
	if len(rows) == 0 {
		return nil
	}
	scratch := scratches.Get().(*[]byte)
	defer scratches.Put(scratch)
	block := s2.Encode((*scratch)[:cap(*scratch)], rows) //nolint:staticcheck // Still maintained, and no further module.
	*scratch = block
	if s.file == nil {
		if s.budget.left.Add(-int64(len(block))) >= 0 {
			s.blocks = append(s.blocks, slices.Clone(block))
			return nil
		}
		s.budget.left.Add(int64(len(block)))
		file, err := os.CreateTemp(s.budget.Dir, ".tailrace-spool-")
		if err != nil {
			return err
		}
		// Where an open file can be removed, not even a crash leaves it behind.
		s.file, _ = file, os.Remove(file.Name())
	}
	written, err := s.file.Write(append(binary.AppendUvarint(nil, uint64(len(block))), block...))
	s.size += int64(written)
	return err
}

// Read is a [change.RowReader] that can be called again.
func (s *Spool) Read(emit func(change.Rows) error) error {
	var rows []byte
	pass := func(block []byte) (err error) {
		if rows, err = s2.Decode(rows[:cap(rows)], block); err != nil {
			return err
		}
		return emit(rows)
	}
	for _, block := range s.blocks {
		if err := pass(block); err != nil {
			return err
		}
	}
	if s.file == nil {
		return nil
	}
	var block []byte
	for file := bufio.NewReader(io.NewSectionReader(s.file, 0, s.size)); ; {
		size, err := binary.ReadUvarint(file)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		block = slices.Grow(block[:0], int(size))[:size]
		if _, err := io.ReadFull(file, block); err != nil {
			return err
		}
		if err := pass(block); err != nil {
			return err
		}
	}
}

// Close gives back the memory and the file.
func (s *Spool) Close() {
	for _, block := range s.blocks {
		s.budget.left.Add(int64(len(block)))
	}
	if s.file != nil {
		_, _ = s.file.Close(), os.Remove(s.file.Name())
	}
	*s = Spool{budget: s.budget}
}
