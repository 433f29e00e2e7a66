package events

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"tailrace/change"
	"tailrace/internal/fault"
	"tailrace/subscribe"
)

// handOverEvery is how long loaded tables wait for others, with which they share a pass over the log.
const handOverEvery = 5 * time.Second

// round reads some tables from one snapshot, one after the other, while the others stream.
type round struct {
	deliveries chan delivery
	end        func()
	began      time.Time
	cut        change.Offset
	tables     map[change.TableID]*table
	// streaming says that more rows of a table are on their way.
	streaming bool
	// begun has the tables whose reset was sent, as the snapshot has them, and filled those whose rows were.
	begun      map[change.TableID]*table
	filled     map[change.TableID]*table
	handedOver time.Time
}

// delivery is a chunk of a table's rows, the end of a table, or with no table the end of the round.
type delivery struct {
	table    *change.Table
	cut      change.Offset
	at       time.Time
	position change.Position
	rows     change.Rows
	ended    bool
	err      error
}

// lacks reports whether a table has to be loaded before the goal is reached.
func (s *session) lacks(t *table) bool {
	return t.Stale != "" && (s.goal == 0 || t.Due || t.asOf < s.goal || t.stopped != "")
}

// choose marks the tables of the next round.
func (s *session) choose() (due []*table) {
	now := time.Now()
	for _, t := range s.Tables {
		waits := now.Before(t.notBefore)
		if s.goal > 0 {
			waits = t.loads >= subscribe.MaxLoadsInARow || t.stopped != ""
		}
		if !s.lacks(t) || waits || !t.Due && !s.MayReload(now) {
			continue
		}
		// A load that has begun is finished whatever the policy says by then.
		t.Due, t.loading, s.altered, due = true, true, true, append(due, t)
	}
	slices.SortFunc(due, func(a, b *table) int { return cmp.Compare(a.source.ID, b.source.ID) })
	return due
}

func (s *session) startRound(ctx context.Context, due []*table) {
	r := &round{
		deliveries: make(chan delivery, 1), began: time.Now(), handedOver: time.Now(),
		tables: make(map[change.TableID]*table), begun: make(map[change.TableID]*table), filled: make(map[change.TableID]*table),
	}
	for _, t := range due {
		r.tables[t.source.ID] = t
	}
	ids, pin := slices.Sorted(maps.Keys(r.tables)), s.Cursors.Pin()
	ctx, cancel := context.WithCancel(ctx)
	deliver := func(d delivery) error {
		select {
		case r.deliveries <- d:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	var reading sync.WaitGroup
	reading.Go(func() { _ = deliver(delivery{err: s.read(ctx, ids, pin, deliver)}) }) // Only an ended round takes none.
	s.round, r.end = r, func() {
		cancel()
		reading.Wait()
		pin.Close()
	}
}

// read runs beside the session. It passes over a table that is not as the log defines it.
func (f *Forwarder) read(ctx context.Context, ids []change.TableID, pin *subscribe.Cursor, deliver func(delivery) error) error {
	head, err := f.Source.CatchUp(ctx)
	if err == nil {
		err = pin.Move(head.Offset)
	}
	if err != nil {
		return err
	}
	snapshot, err := f.Source.Snapshot(ctx, head)
	if err != nil {
		return err
	}
	defer snapshot.Close()
	reader, err := f.Log.Read(snapshot.Offset())
	if err != nil {
		return err
	}
	taken, position := time.Now(), slices.Clone(reader.Checkpoint().Position)
	reader.Close()
	for _, id := range ids {
		d := delivery{table: head.Catalog.Tables[id], cut: snapshot.Offset(), at: taken, position: position}
		if d.table == nil || !f.Wants(d.table) {
			continue
		}
		whole, err := snapshot.Read(ctx, d.table, f.countersOf(d.table).estimated.Store, func(rows change.Rows) error {
			chunk := d
			chunk.rows = slices.Clone(rows)
			return deliver(chunk)
		})
		if err != nil && !fault.IsTable(err) && !fault.IsSetting(err) {
			return fmt.Errorf("load %s: %w", d.table, err)
		} else if d.ended, d.err = true, err; whole || err != nil {
			if err := deliver(d); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *session) endRound(ctx context.Context) error {
	if err := s.handOver(ctx); err != nil {
		return err
	}
	r, now := s.round, time.Now()
	r.end()
	s.round, s.altered, s.auditAt = nil, true, now
	took := now.Sub(r.began)
	for _, t := range r.tables {
		if t.loading = false; t.notBefore.After(now) {
			continue
		}
		if !t.notBefore.IsZero() && now.Sub(t.notBefore) > subscribe.CalmAfter {
			t.loads = 0
		}
		t.loads, t.notBefore = t.loads+1, now.Add(subscribe.ReloadWait(t.loads, took, time.Minute))
	}
	return nil
}
