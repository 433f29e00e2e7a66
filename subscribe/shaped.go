package subscribe

import (
	"slices"

	"tailrace/change"
)

// Shaped is one definition of a source table as a subscriber gets it.
type Shaped struct {
	// Placed is the projected table under the name that the rules give it.
	Source, Placed *change.Table
	Shape          *Shape
	Projection     *Projection
	// Err says why the rules do not fit the table. Only Placed's name is then of use.
	Err error
}

// Apply shapes a table, of whose columns the subscriber takes those that it wants.
func (r *Rules) Apply(source *change.Table, wants func(change.Column) bool) *Shaped {
	s := &Shaped{Source: source}
	if s.Shape, s.Err = r.Shape(source); s.Err == nil {
		s.Projection, s.Err = Project(source, s.Shape, r.HashKey, wants)
	}
	if s.Err == nil {
		s.Placed = r.Place(s.Projection.Table)
	} else {
		s.Placed = r.Place(&change.Table{ID: source.ID, Schema: source.Schema, InDefaultSchema: source.InDefaultSchema, Name: source.Name, Past: source.Past})
	}
	return s
}

// SelectsBy reports whether values of these columns select the same rows at the subscriber as at the source.
func (s *Shaped) SelectsBy(columns ...change.ColumnID) bool {
	return s.Err == nil && !s.Shape.Filters() && !slices.ContainsFunc(columns, s.Projection.loses)
}

// Project returns a new projection for a table, and that table under the name that the rules give it.
func (r *Rules) Project(source *change.Table) (*Projection, *change.Table, error) {
	return r.ProjectFirst(source, nil)
}

// ProjectFirst is Project for a consumer that may ignore new columns.
func (r *Rules) ProjectFirst(source *change.Table, first *FirstColumns) (*Projection, *change.Table, error) {
	s := r.Apply(source, first.Of(source))
	if s.Err != nil {
		return nil, nil, s.Err
	}
	return s.Projection, s.Placed, nil
}
