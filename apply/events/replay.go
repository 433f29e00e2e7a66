package events

import (
	"context"
	"fmt"
	"slices"

	"tailrace/change"
	"tailrace/subscribe"
)

// replay sends a run of the log: to all live tables, or to some that catch up from their cut.
type replay struct {
	*session
	changes *subscribe.Changes
	// only is nil for the live replay, which also keeps the list of tables.
	only       map[change.TableID]*table
	translator translator
}

// run reads whole transactions up to until, and stops early after that many records.
func (r *replay) run(ctx context.Context, until change.Offset, records change.Offset) error {
	emit := func(event *Event) error { return r.forward(ctx, event) }
	for enough := r.changes.Offset() + records; r.changes.Offset() < until; {
		c, err := r.changes.Next()
		if err != nil {
			return err
		} else if c == nil {
			return fmt.Errorf("the log ends before offset %d", until)
		}
		switch c.Kind {
		case change.Commit:
			if c.Offset >= enough {
				return nil
			}
		case change.Stale:
			if t := r.taker(c.Table); t != nil {
				r.lose(t, r.changes.Checkpoint().Offset, c.Text())
			}
		case change.Schema, change.Drop:
			err = r.redefine(ctx, c)
		default:
		}
		if err == nil {
			err = r.translator.translate(c, emit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// taker returns the table if it takes this replay's changes.
func (r *replay) taker(id change.TableID) *table {
	t := r.Tables[id]
	if t == nil || t.Stale != "" || r.only != nil && r.only[id] != t {
		return nil
	}
	return t
}

func (r *replay) forward(ctx context.Context, event *Event) error {
	t := r.taker(event.Table.ID)
	if t == nil {
		return nil
	}
	if kept, err := t.pass(event); err != nil {
		r.lose(t, event.Offset-1, err.Error())
		return nil
	} else if !kept {
		return nil
	}
	t.counters.changes.Add(1)
	return r.send(ctx, t, event)
}

// redefine follows a Schema or Drop record.
func (r *replay) redefine(ctx context.Context, c *subscribe.Change) error {
	t, source := r.Tables[c.Table], c.Definition
	switch wanted := c.Kind == change.Schema && r.Wants(source); {
	case r.only != nil && r.taker(c.Table) == nil:
		return nil
	case !wanted && r.only != nil:
		r.lose(t, 0, "it was not sent for a while")
		return nil
	case !wanted:
		r.altered = r.altered || t != nil
		delete(r.Tables, c.Table)
		return nil
	case t == nil:
		r.admit(source, nil, firstLoad)
		return nil
	}
	former := t.Placed
	r.define(t, source, t.source.Columns)
	r.altered = true
	switch current := t.Placed; {
	case t.Stale != "" || current.SameShape(former) && sameKeyDefaults(current, former):
	case !current.SameKeys(former):
		r.lose(t, 0, "its key changed")
	default:
		return r.send(ctx, t, &Event{Op: Redefine, Table: current, Former: former, Offset: c.Offset, Committed: c.Committed})
	}
	return nil
}

// sameKeyDefaults takes tables of the same shape. Debezium has a default in each key.
func sameKeyDefaults(a, b *change.Table) bool {
	return !slices.ContainsFunc(slices.Concat(a.Key, a.Identity), func(at int) bool { return !slices.Equal(a.Columns[at].Default, b.Columns[at].Default) })
}
