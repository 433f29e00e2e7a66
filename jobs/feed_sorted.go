package jobs

import (
	"context"
	"encoding/binary"
	"sync"
	"sync/atomic"
	"time"

	"tailrace/change"
	"tailrace/subscribe"
)

// passesBeforeSorting cost about as much as sorting does.
const passesBeforeSorting = 12

// sortedChanges are a feed's changes by table. They spare a job that reads many tables a pass over the log for each.
type sortedChanges struct {
	passes atomic.Int64
	once   sync.Once
	usable bool
	// buckets have, by a table's id, a sortedHeader and the record of each change.
	buckets buckets
	// settings are changes without what their entries hold.
	settings []subscribe.Change
}

// sortedHeader is an offset, a time of commit, and a position in settings.
const sortedHeader = 3 * 8

func tableKey(id change.TableID) []byte { return binary.BigEndian.AppendUint32(nil, uint32(id)) }

// readTable passes on at least the changes that concern a table.
func (f *feed) readTable(ctx context.Context, id change.TableID, handle func(*subscribe.Change) error) error {
	s := &f.sorted
	if s.passes.Add(1) <= passesBeforeSorting {
		return f.read(ctx, handle)
	}
	s.once.Do(func() {
		if s.usable = s.fill(ctx, f) == nil; !s.usable { // The disk may be full, which a pass does not mind.
			s.buckets.close()
		}
	})
	if !s.usable {
		return f.read(ctx, handle)
	}
	var current subscribe.Change
	return new(bucketReader).each(&s.buckets, uint32(id), tableKey(id), func(entry []byte) (bool, error) {
		current = s.settings[change.Int(entry[16:sortedHeader])]
		current.Offset, current.Committed = change.Offset(change.Int(entry[:8])), time.UnixMicro(change.Int(entry[8:16]))
		if _, err := current.Decode(entry[sortedHeader:]); err != nil {
			return false, err
		}
		return true, handle(&current)
	})
}

func (s *sortedChanges) fill(ctx context.Context, f *feed) error {
	var entry []byte
	// positions has the settings since the catalog last changed.
	positions := map[*change.Table]int{}
	if err := f.read(ctx, func(c *subscribe.Change) error {
		concerned := []*change.Table{c.Definition}
		switch {
		case c.Kind == change.Cascade:
			concerned = c.Catalog.Descendants(c.Table)
		case c.Kind == change.Schema || c.Kind == change.Drop:
			clear(positions)
			return nil
		case !concernsRows(c):
			return nil
		}
		position, known := positions[c.Definition]
		if !known {
			position, positions[c.Definition] = len(s.settings), len(s.settings)
			s.settings = append(s.settings, subscribe.Change{Definition: c.Definition, Catalog: c.Catalog, First: c.First})
		}
		entry = entry[:0]
		for _, number := range [...]int64{int64(c.Offset), c.Committed.UnixMicro(), int64(position)} {
			entry = binary.BigEndian.AppendUint64(entry, uint64(number))
		}
		entry = c.AppendTo(entry)
		for _, table := range concerned {
			if err := s.buckets.add(uint32(table.ID), tableKey(table.ID), entry); err != nil {
				return err
			}
		}
		return nil
	}); err != nil {
		return err
	}
	return s.buckets.arrange()
}
