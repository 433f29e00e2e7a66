package events

import (
	"tailrace/change"
	"tailrace/subscribe"
)

// Viewer makes a subscriber's events for a reader of the log that loads nothing.
// Where a forwarder would load a table again, it gives only the [Reset].
type Viewer struct {
	Rules      *subscribe.Rules
	Wants      func(schema, table string) bool
	translator translator
	lanes      map[change.TableID]*lane
}

// View passes on the events of a change.
func (v *Viewer) View(c *subscribe.Change, emit func(*Event) error) error {
	shaped := func(event *Event) error {
		source := event.Table
		if !v.Wants(source.Schema, source.Name) {
			return nil
		} else if v.lanes == nil {
			v.lanes = make(map[change.TableID]*lane)
		}
		l := v.lanes[source.ID]
		if l == nil || l.source != source {
			l = &lane{source, v.Rules.Apply(source, c.First.Of(source))}
			v.lanes[source.ID] = l
		}
		if event.Op != Reset {
			if kept, err := l.pass(event); err != nil {
				event.Op, event.Reason, event.Before, event.After = Reset, err.Error(), nil, nil
			} else if !kept {
				return nil
			}
		}
		event.Table = l.Placed
		return emit(event)
	}
	if c.Kind == change.Stale && c.Definition != nil {
		return shaped(&Event{Op: Reset, Table: c.Definition, Reason: c.Text(), Offset: c.Offset, Committed: c.Committed, Position: c.Ends})
	}
	return v.translator.translate(c, shaped)
}
