package jobs

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"tailrace/change"
	"tailrace/internal/durable"
	"tailrace/internal/spool"
	"tailrace/jobs/spec"
)

// segment is the rows that one step has added to a cache. It lasts until its last holder releases it.
type segment struct {
	*spool.Spool
	holders atomic.Int32
}

func newSegment(budget *spool.Budget) *segment {
	s := &segment{Spool: spool.New(budget)}
	s.holders.Store(1)
	return s
}

func (s *segment) release() {
	if s.holders.Add(-1) == 0 {
		s.Close()
	}
}

func releaseAll(segments []*segment) {
	for _, s := range segments {
		s.release()
	}
}

type cache struct {
	columns  []change.Column
	segments []*segment
}

// caches are those of a root job and its children.
type caches struct {
	budget *spool.Budget
	mu     sync.Mutex
	named  map[string]*cache
}

// hold returns a cache as it is now, or nil. The caller releases the segments.
func (c *caches) hold(name string) *cache {
	c.mu.Lock()
	defer c.mu.Unlock()
	found := c.named[name]
	if found == nil {
		return nil
	}
	for _, s := range found.segments {
		s.holders.Add(1)
	}
	return &cache{found.columns, slices.Clone(found.segments)}
}

func (c *cache) read(emit func(change.Rows) error) error {
	for _, s := range c.segments {
		if err := s.Read(emit); err != nil {
			return err
		}
	}
	return nil
}

// change adds a segment to a cache, or puts it in the cache's place. Nil empties the cache.
// The change stays if settle is told that it was committed.
func (c *caches) change(name string, columns []change.Column, added *segment, replace bool) (settle func(bool) error, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	previous := c.named[name]
	if previous != nil && !replace {
		if !slices.EqualFunc(previous.columns, columns, func(a, b change.Column) bool { return a.Name == b.Name && a.Type == b.Type }) {
			return nil, fmt.Errorf("another step has meanwhile started the cache %s with other columns", name)
		}
		previous.segments = append(previous.segments, added)
		return func(committed bool) error {
			if committed {
				return nil
			}
			c.mu.Lock()
			defer c.mu.Unlock()
			if at := slices.Index(previous.segments, added); at >= 0 {
				previous.segments = slices.Delete(previous.segments, at, at+1)
				added.release()
			}
			return nil
		}, nil
	}
	if c.named[name] = nil; added != nil {
		c.named[name] = &cache{columns, []*segment{added}}
	}
	return func(committed bool) error {
		c.mu.Lock()
		defer c.mu.Unlock()
		if !committed {
			c.named[name], previous = previous, c.named[name]
		}
		if previous != nil {
			releaseAll(previous.segments)
		}
		return nil
	}, nil
}

func (a *attempt) changeCache(name string, columns []change.Column, added *segment, replace bool) error {
	settle, err := a.caches.change(name, columns, added, replace)
	if err != nil {
		return err
	}
	a.usedCaches = true
	return a.whenSettled(settle)
}

func (a *attempt) release() error {
	names, err := a.texts(a.step.Release...)
	for i := 0; i < len(names) && err == nil; i++ {
		err = a.changeCache(names[i], nil, nil, true)
	}
	return err
}

func (f *frame) readCache(r *spec.Read, use func(*stream) error) error {
	name, err := f.text(r.Cache)
	if err != nil {
		return err
	}
	held := f.caches.hold(name)
	if held == nil {
		return fmt.Errorf("the cache %s has not been written, or was released: skip this step with `if` where that can happen", name)
	}
	defer releaseAll(held.segments)
	f.noteTaken(f.shared.holdsTaken(name))
	return use(newStream(held.columns, held.read))
}

// cacheSink converts rows to the columns of the cache that it appends to.
func (d *delivery) cacheSink(w *spec.Write, table *change.Table) (*sink, error) {
	name, err := d.text(w.Cache)
	if err != nil {
		return nil, err
	}
	if err := d.mindTaken(w, name); err != nil {
		return nil, err
	}
	columns, budget := table.Columns, d.caches.budget
	d.caches.mu.Lock()
	if found := d.caches.named[name]; found != nil && w.Mode != spec.Replace {
		columns = found.columns
	}
	d.caches.mu.Unlock()
	if !slices.Equal(columnNames(columns), columnNames(table.Columns)) {
		return nil, fmt.Errorf("the cache %s has the columns %v, and these rows have %v", name, columnNames(columns), columnNames(table.Columns))
	}
	if w.OnDisk {
		budget = spool.NewBudget(0)
	}
	added := newSegment(budget)
	d.cleanups = append(d.cleanups, added.release)
	d.afterCommit = append(d.afterCommit, func() error {
		added.holders.Add(1)
		return d.changeCache(name, columns, added, w.Mode == spec.Replace)
	})
	return &sink{columns: columns, drain: func(_ context.Context, rows change.RowReader) error { return rows(added.Append) }}, nil
}

// savedChunk is an element of the file in which a run leaves its caches, or the rows of a loop. The journal's version covers it.
type savedChunk struct {
	Cache string
	// Columns are in the first chunk of a cache.
	Columns []change.Column
	Rows    change.Rows
}

func (c *caches) save(path string) error {
	if err := durable.MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	encoder := gob.NewEncoder(file)
	for _, name := range slices.Sorted(maps.Keys(c.named)) {
		if c.named[name] == nil {
			continue
		}
		if err := encoder.Encode(savedChunk{Cache: name, Columns: c.named[name].columns}); err != nil {
			return err
		}
		if err := c.named[name].read(func(rows change.Rows) error { return encoder.Encode(savedChunk{Cache: name, Rows: rows}) }); err != nil {
			return err
		}
	}
	return errors.Join(file.Sync(), durable.Sync(filepath.Dir(path)))
}

func (c *caches) restore(file io.Reader) error {
	for decoder := gob.NewDecoder(file); ; {
		var chunk savedChunk
		if err := decoder.Decode(&chunk); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if c.named[chunk.Cache] == nil {
			c.named[chunk.Cache] = &cache{chunk.Columns, []*segment{newSegment(c.budget)}}
		}
		if err := c.named[chunk.Cache].segments[0].Append(chunk.Rows); err != nil {
			return err
		}
	}
}

func (c *caches) close() {
	for _, found := range c.named {
		if found != nil {
			releaseAll(found.segments)
		}
	}
}
