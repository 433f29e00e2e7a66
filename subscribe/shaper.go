package subscribe

import (
	"tailrace/change"
	"tailrace/internal/fault"
)

// Shaper applies rules to a run of changes, for a subscriber that keeps no state of tables.
type Shaper struct {
	Rules *Rules
	// Wants reports whether the subscriber takes a table.
	Wants  func(schema, table string) bool
	tables map[change.TableID]*shaped
}

type shaped struct {
	source, placed *change.Table
	projection     *Projection
	err            error
}

// Project returns a new projection for a table, under the name that the rules give it.
func (r *Rules) Project(source *change.Table) (*Projection, *change.Table, error) {
	shape, err := r.Shape(source)
	if err != nil {
		return nil, nil, err
	}
	projection, err := Project(source, shape, r.HashKey, func(change.Column) bool { return true })
	if err != nil {
		return nil, nil, err
	}
	return projection, r.Place(projection.Table), nil
}

// Shape rewrites a change, its definition included, and reports whether anything
// is left of it. One that cannot be shaped becomes a [change.Stale] record. An
// Update or Delete may name a row that never passed the filter, if the source does not say.
func (s *Shaper) Shape(c *Change) (kept bool) {
	source := c.Definition
	if source == nil {
		return true
	} else if !s.Wants(source.Schema, source.Name) {
		return false
	}
	table := s.tables[source.ID]
	if table == nil || table.source != source {
		table = &shaped{source: source}
		if table.projection, table.placed, table.err = s.Rules.Project(source); table.err != nil {
			table.placed = s.Rules.Place(&change.Table{ID: source.ID, Schema: source.Schema, Name: source.Name, Past: source.Past})
		}
		if s.tables == nil {
			s.tables = make(map[change.TableID]*shaped)
		}
		s.tables[source.ID] = table
	}
	c.Definition = table.placed
	fate, err := Certain, table.err
	switch {
	case c.Kind == change.Stale || c.Kind == change.Drop:
		return true
	case err == nil && c.Kind == change.Schema:
		c.Record, err = change.SchemaRecord(table.placed)
	case err == nil && c.Kind == change.Cascade && table.projection.filter != nil:
		// Its values may be those of a row that is not the subscriber's.
		if fate, err = table.projection.Record(&c.Record); fate == Skipped {
			err = fault.Table("foreign keys acted on a row outside the filter")
		}
	case err == nil:
		fate, err = table.projection.Record(&c.Record)
	}
	if err != nil {
		c.Record = change.Record{Kind: change.Stale, Table: source.ID, New: []byte(err.Error())}
	}
	return err != nil || fate != Skipped
}
