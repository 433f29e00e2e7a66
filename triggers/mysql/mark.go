package mysql

import (
	"encoding/binary"
	"iter"
)

// mark holds the ids of the change rows that the last poll read, and names a bookmark:
// a change row written after that poll, which only the purge of a later mark removes.
// If it is gone, the database and the log have not had the same history. It also
// keeps the server from giving out the ids again after a restart.
type mark struct {
	Bookmark uint64 `json:"bookmark"`
	Token    string `json:"token"`
	// Previous is the bookmark before.
	Previous uint64 `json:"previous"`
	Read     idSet  `json:"read"`
}

// idSet holds rising ids as pairs of varints: a step, and how often it is taken.
type idSet []byte

func (s idSet) all() iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		var id uint64
		for rest := s; len(rest) > 0; {
			step, stepSize := binary.Uvarint(rest)
			count, countSize := binary.Uvarint(rest[stepSize:])
			for rest = rest[stepSize+countSize:]; count > 0; count-- {
				if id += step; !yield(id) {
					return
				}
			}
		}
	}
}

type idSetBuilder struct {
	set               idSet
	last, step, count uint64
}

func (b *idSetBuilder) add(id uint64) {
	if id-b.last != b.step {
		b.set, b.step, b.count = b.result(), id-b.last, 0
	}
	b.last = id
	b.count++
}

func (b *idSetBuilder) result() idSet {
	if b.count == 0 {
		return b.set
	}
	return binary.AppendUvarint(binary.AppendUvarint(b.set, b.step), b.count)
}
