package jobs

import (
	"fmt"
	"maps"
	"slices"

	"tailrace/jobs/spec"
)

// Rows are taken if their read has deleted or updated them, so that no rerun finds them. A cache, which ends with
// the run, may be their only place just as long as a rollback brings them back.

func (f *frame) noteTaken(taken bool) {
	if taken && f.taken != nil {
		f.taken.Store(true)
	}
}

// holdsTaken reports whether a cache is the only place of some taken rows.
func (t *transaction) holdsTaken(cache string) bool {
	if t == nil {
		return false
	}
	_, holds := t.takenCaches.Load(cache)
	return holds
}

// mindTaken comes before a step writes a cache.
func (d *delivery) mindTaken(w *spec.Write, cache string) error {
	if !d.taken.Load() || d.preview != nil || w != d.step.Rejects && isStoredToo(w, d.step.Write) {
		return nil
	} else if d.shared == nil {
		return fmt.Errorf("rows that the read deletes or updates would go only to the cache %s, and be lost with it: "+
			"write them to a table or file, or fill, use and release the cache in one `transaction`", cache)
	}
	d.shared.takenCaches.Store(cache, true)
	return nil
}

// isStoredToo reports whether each row of an output also reaches a table or file among the writes.
func isStoredToo(w *spec.Write, writes []*spec.Write) bool {
	stores := func(chosen *spec.Write) bool {
		return slices.ContainsFunc(writes, func(other *spec.Write) bool {
			return !other.Cache.Given() && other.When.Source == chosen.When.Source && other.Otherwise == chosen.Otherwise
		})
	}
	diverts := func(other *spec.Write) bool { return other.When.Given() && !stores(other) }
	return stores(w) || stores(&spec.Write{}) || stores(&spec.Write{Otherwise: true}) && !slices.ContainsFunc(writes, diverts)
}

// requireReleased comes before a shared transaction commits.
func (c *caches) requireReleased(t *transaction) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(c.named)) {
		if c.named[name] != nil && t.holdsTaken(name) {
			return fmt.Errorf("rows that the transaction deletes or updates are in the cache %s, and would be lost with it: "+
				"use the cache and `release` it within the transaction", name)
		}
	}
	return nil
}
