package fold

import (
	"bytes"

	"github.com/cespare/xxhash/v2"
)

// slot names an entry, counting from 1. A slot without one is free.
type slot struct{ hash, entry uint32 }

// index finds entries by key. A Go map would need a string for each key.
type index struct {
	slots []slot
	used  int
}

const minSlots = 64

func (x *index) reset() {
	// A small batch must not pay for clearing the slots of an earlier, large one.
	if len(x.slots) > 16*max(x.used, minSlots) {
		x.slots = nil
	}
	clear(x.slots)
	x.used = 0
}

func (x *index) grow() {
	old := x.slots
	x.slots = make([]slot, max(4*len(old), minSlots))
	mask := uint32(len(x.slots) - 1)
	for _, moved := range old {
		if moved.entry == 0 {
			continue
		}
		at := moved.hash & mask
		for x.slots[at].entry != 0 {
			at = (at + 1) & mask
		}
		x.slots[at] = moved
	}
}

// slotOf returns the key's slot. If that is free, the caller fills it.
func (f *Fold) slotOf(key []byte) *slot {
	x := &f.index
	if 2*x.used >= len(x.slots) {
		x.grow()
	}
	hash, mask := uint32(xxhash.Sum64(key)), uint32(len(x.slots)-1)
	for at := hash & mask; ; at = (at + 1) & mask {
		candidate := &x.slots[at]
		if candidate.entry == 0 {
			candidate.hash = hash
			x.used++
			return candidate
		}
		if candidate.hash == hash && bytes.Equal(f.bytes(f.entries[candidate.entry-1].key), key) {
			return candidate
		}
	}
}
