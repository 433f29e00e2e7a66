package events

import (
	"context"
	"time"

	"tailrace/change"
	"tailrace/subscribe"
)

// receive sends what a round has read.
func (s *session) receive(ctx context.Context, d delivery) error {
	r := s.round
	if d.table == nil {
		if d.err != nil {
			return d.err
		}
		return s.endRound(ctx)
	}
	t := r.tables[d.table.ID]
	if r.cut = d.cut; s.changes.Offset() < r.cut && t.Source != d.table.FullName() {
		// Until the cut, its name may be another table's, whose events must all be sent first.
		if err := s.live.run(ctx, r.cut, r.cut); err != nil {
			return err
		} else if err := s.flush(ctx); err != nil {
			return err
		}
	}
	if r.streaming = !d.ended; t != s.Tables[d.table.ID] || !t.loading {
		return nil
	} else if d.err != nil {
		t.stopped, t.loading, s.altered = d.err.Error(), false, true
		return nil
	}
	// The live replay keeps t's definition, which may be older or newer than the snapshot's.
	shadow := r.begun[d.table.ID]
	event := Event{Offset: d.cut, Committed: d.at, Position: d.position}
	send := func(op Op, row change.Row) error {
		event.Op, event.Table, event.After = op, shadow.Placed, row
		if shadow.Stale != "" {
			return nil
		}
		return s.send(ctx, shadow, &event)
	}
	if shadow == nil {
		shadow = &table{asOf: d.cut, Columns: t.Columns, Known: t.Known, counters: t.counters}
		s.define(shadow, d.table, nil)
		if err := s.obstacle(shadow); err != nil {
			s.stop(shadow, err)
		}
		r.begun[d.table.ID], event.Reason = shadow, t.Stale
		t.counters.loaded.Store(0)
		if err := send(Reset, nil); err != nil {
			return err
		}
		event.Reason = ""
	}
	var count int64
	for row := range s.shaped(shadow, d.rows).All() {
		if err := send(Read, row); err != nil {
			return err
		}
		count++
	}
	if t.counters.loaded.Add(count); !d.ended {
		return nil
	}
	if err := send(Loaded, nil); err != nil {
		return err
	}
	t.counters.estimated.Store(t.counters.loaded.Load())
	if r.filled[d.table.ID] = shadow; time.Since(r.handedOver) < handOverEvery {
		return nil
	}
	return s.handOver(ctx)
}

func (s *session) shaped(t *table, rows change.Rows) change.Rows {
	if t.Stale != "" {
		return nil
	}
	rows, err := t.Projection.Rows(rows)
	if err != nil {
		s.stop(t, err)
	}
	return rows
}

// handOver sends the filled tables the changes between their cut and the live replay, which they then join.
func (s *session) handOver(ctx context.Context) error {
	r := s.round
	if len(r.filled) == 0 {
		return nil
	} else if err := s.live.run(ctx, r.cut, r.cut); err != nil {
		return err
	}
	filled := r.filled
	r.filled, r.handedOver = make(map[change.TableID]*table), time.Now()
	for id, shadow := range filled {
		if t := r.tables[id]; t == s.Tables[id] {
			shadow.loads, shadow.loading, shadow.Due = t.loads, true, shadow.stopped != ""
			if shadow.stopped == "" {
				if shadow.notBefore = t.notBefore; t.Stale != firstLoad {
					t.counters.reloads.Add(1)
				}
				s.Logger.Info("table copied", "table", shadow.source.String(), "rows", t.counters.loaded.Load())
			}
			s.Tables[id], r.tables[id], s.altered = shadow, shadow, true
		}
	}
	if r.cut == s.changes.Offset() {
		return nil
	}
	changes, err := subscribe.ReadChanges(s.Log.Read, r.cut)
	if err != nil {
		return err
	}
	defer changes.Close()
	catchUp := replay{session: s, changes: changes, only: filled}
	return catchUp.run(ctx, s.changes.Offset(), s.changes.Offset())
}
