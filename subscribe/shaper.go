package subscribe

import (
	"slices"

	"tailrace/change"
)

// Shaper applies rules to a run of changes, for a subscriber that keeps no state of tables.
type Shaper struct {
	Rules *Rules
	// Wants reports whether the subscriber takes a table.
	Wants  func(schema, table string) bool
	tables map[change.TableID]*Shaped
	// reaches has what each parent's cascades come to, and staled the tables that the open transaction has lost.
	reaches map[change.TableID]reach
	staled  []*change.Table
}

type reach struct {
	wanted []*change.Table
	// followed says that the subscriber has all that it takes to repeat a cascade.
	followed bool
}

// Each passes on what the subscriber gets of a change, and must see all changes. A
// [change.Cascade] that it could not repeat makes its tables stale that may have changed.
func (s *Shaper) Each(c *Change, handle func(*Change) error) error {
	switch c.Kind {
	case change.Schema, change.Drop:
		clear(s.reaches)
	case change.Commit:
		s.staled = s.staled[:0]
	case change.Cascade:
		if reach := s.reachOf(c); !reach.followed {
			return s.lose(*c, reach.wanted, handle)
		}
	default:
	}
	if !s.Shape(c) {
		return nil
	}
	return handle(c)
}

func (s *Shaper) lose(c Change, tables []*change.Table, handle func(*Change) error) error {
	for _, table := range tables {
		if slices.Contains(s.staled, table) {
			continue
		}
		s.staled, c.Definition = append(s.staled, table), s.shapedOf(table, c.First).Placed
		c.Record = change.Record{Kind: change.Stale, Table: table.ID, New: []byte("a foreign key may have acted on it, by rows or columns that are left out or changed")}
		if err := handle(&c); err != nil {
			return err
		}
	}
	return nil
}

func (s *Shaper) reachOf(c *Change) reach {
	found, known := s.reaches[c.Table]
	if known {
		return found
	}
	keeps := func(table *change.Table, columns []change.ColumnID) bool {
		return s.Wants(table.Schema, table.Name) && s.shapedOf(table, c.First).SelectsBy(columns...)
	}
	found.followed = true
	involved := append(c.Catalog.Descendants(c.Table), c.Definition)
	for _, table := range involved[:len(involved)-1] {
		if s.Wants(table.Schema, table.Name) {
			found.wanted = append(found.wanted, table)
		}
		for _, key := range table.References {
			if parent := c.Catalog.Tables[key.Parent]; slices.Contains(involved, parent) && (!keeps(table, key.Columns) || !keeps(parent, key.ParentColumns)) {
				found.followed = false
			}
		}
	}
	if s.reaches == nil {
		s.reaches = make(map[change.TableID]reach)
	}
	s.reaches[c.Table] = found
	return found
}

func (s *Shaper) shapedOf(source *change.Table, first *FirstColumns) *Shaped {
	table := s.tables[source.ID]
	if table == nil || table.Source != source {
		table = s.Rules.Apply(source, first.Of(source))
		if s.tables == nil {
			s.tables = make(map[change.TableID]*Shaped)
		}
		s.tables[source.ID] = table
	}
	return table
}

// Shape rewrites a change, its definition included, and reports whether anything is left of it.
// One that cannot be shaped becomes a [change.Stale] record. An Update or Delete may name a row
// that never passed the filter, if the source does not say. Only [Shaper.Each] minds cascades.
func (s *Shaper) Shape(c *Change) (kept bool) {
	source := c.Definition
	if source == nil {
		return true
	} else if !s.Wants(source.Schema, source.Name) {
		return false
	}
	table := s.shapedOf(source, c.First)
	c.Definition = table.Placed
	fate, err := Certain, table.Err
	switch {
	case c.Kind == change.Stale || c.Kind == change.Drop:
		return true
	case err == nil && c.Kind == change.Schema:
		c.Record, err = change.SchemaRecord(table.Placed)
	case err == nil:
		fate, err = table.Projection.Record(&c.Record)
	}
	if err != nil {
		c.Record = change.Record{Kind: change.Stale, Table: source.ID, New: []byte(err.Error())}
	}
	return err != nil || fate != Skipped
}
