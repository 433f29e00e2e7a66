package mysql

import (
	"bytes"
	"errors"

	"tailrace/capture/mysql/binlog"
	"tailrace/change"
	"tailrace/internal/dialect/mysql/schema"
)

// bindingLimit bounds the bindings that are kept, since a server numbers a table anew each time it opens it.
const bindingLimit = 10_000

// binding ties a table's number in the binlog to all that its rows need.
type binding struct {
	// event is the body of the Map event.
	event []byte
	table *schema.Table
	// id is 0 unless the table is captured.
	id         change.TableID
	identity   []int
	wantsWhole bool
	// descendants are the captured tables that its changes can cascade into.
	descendants []change.TableID
	cascades    []cascade
	// trouble says why there is no decoder.
	trouble string
	decoder *binlog.Decoder
}

// cascade is a foreign key, seen from its parent.
type cascade struct {
	columns            []int
	onDelete, onUpdate schema.Reach
}

func (b *binding) matters() bool { return b.id != 0 || len(b.descendants) > 0 }

func (s *stream) bind(event *binlog.Event) {
	number := event.TableNumber()
	if known := s.bindings[number]; known != nil && bytes.Equal(known.event, event.Body) {
		return
	}
	layout, err := event.TableMap()
	name := s.control.Server.Name(layout.Database, layout.Table)
	b := &binding{event: bytes.Clone(event.Body), table: s.schema[name], descendants: s.schema.Descendants(name)}
	s.bindings[number] = b
	if b.table != nil {
		b.id, b.identity = b.table.ID, b.table.Identity()
		b.wantsWhole = b.id != 0 && s.source.options.WantsWholeRows("", name.Table)
	}
	switch {
	case !b.matters():
	case err != nil:
		b.trouble = err.Error()
	case b.table == nil:
		b.trouble = "its parent " + name.String() + " changed, whose definition is not known: grant SELECT on that table"
	case b.table.Lost != "":
		b.trouble = b.table.Lost
	case !b.table.Transactional():
		b.trouble = unstreamed(b.table)
	case s.group.redefines:
		b.trouble = reasonRowsWithDDL
	default:
		b.cascades = s.cascades(b.table)
		if b.decoder, err = layout.Decoder(b.table, &s.control.Server, &s.charsets); err != nil {
			b.trouble = err.Error()
			s.source.doubt.Store(true)
		}
	}
}

func (s *stream) cascades(parent *schema.Table) (cascades []cascade) {
	for child, key := range s.schema.KeysTo(parent.Name) {
		c := cascade{parent.Positions(key.ParentColumns), s.schema.Reach(child, key, true), s.schema.Reach(child, key, false)}
		if !s.followsCascades() {
			c.onDelete, c.onUpdate = c.onDelete.Unfollowed(), c.onUpdate.Unfollowed()
		}
		if len(c.onDelete.All)+len(c.onUpdate.All) > 0 {
			cascades = append(cascades, c)
		}
	}
	return cascades
}

// followsCascades is false from MySQL 9.6 on, which may log a cascade's rows itself.
func (s *stream) followsCascades() bool {
	return s.control.Server.MariaDB || !s.control.Server.AtLeast(9, 6)
}

func (s *stream) applyRows(event *binlog.Event, undone bool) error {
	b := s.bindings[event.TableNumber()]
	switch {
	case b == nil:
		return s.loseTrack("the binlog holds rows of a table that it does not name")
	case !b.matters() || undone && (b.table == nil || b.table.Transactional()):
		return nil
	}
	err := s.emitRows(b, event)
	reason, unreadable := errors.AsType[binlog.Unreadable](err)
	if !unreadable {
		return err
	}
	if err := s.stale(string(reason), b.id); err != nil || event.Type == binlog.Insert {
		return err
	}
	return s.stale(string(reason), b.descendants...)
}
