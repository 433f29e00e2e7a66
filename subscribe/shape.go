package subscribe

import (
	"maps"
	"slices"

	"tailrace/change"
)

// Shape is what rules come to for one table. It names columns by id, holds no
// secret, is stored at targets and is never modified. A nil shape changes nothing.
type Shape struct {
	// Mode is empty for a mirror. Events are those of a changelog, if not all.
	Mode    Mode                          `json:"mode,omitempty"`
	Events  []string                      `json:"events,omitempty"`
	Columns map[change.ColumnID]Treatment `json:"columns,omitempty"`
	// Asked is the mode that the table was to have, if it cannot.
	Asked Mode `json:"asked,omitempty"`
	// Where are the filters, and Inputs the columns for their names.
	Where  []string                   `json:"where,omitempty"`
	Inputs map[string]change.ColumnID `json:"inputs,omitempty"`
	// Key tells the key of hashes from any other.
	Key string `json:"key,omitempty"`
}

// Treatment is what becomes of one column.
type Treatment struct {
	Hidden bool   `json:"hidden,omitempty"`
	Hashed bool   `json:"hashed,omitempty"`
	Name   string `json:"name,omitempty"`
	// Type is set if values are hashed or converted, and From is then what their text depends on.
	Type change.Type `json:"type,omitzero"`
	From change.Type `json:"from,omitzero"`
}

// HashType is that of hashed columns, and of no others.
var HashType = change.Type{Kind: change.Text, Length: 64, Engine: "hash"}

func (s *Shape) orPlain() *Shape {
	if s == nil {
		return new(Shape)
	}
	return s
}

// Of returns a column's treatment.
func (s *Shape) Of(id change.ColumnID) Treatment { return s.orPlain().Columns[id] }

// Filters reports whether only some rows are taken.
func (s *Shape) Filters() bool { return s != nil && len(s.Where) > 0 }

// Alters reports whether a column is left out, or gets other values.
func (s *Shape) Alters(id change.ColumnID) bool { return s.Of(id).Hidden || s.Of(id).Type.Kind != "" }

// Agrees reports whether both shapes make the same rows of the given columns.
func (s *Shape) Agrees(other *Shape, columns []change.Column) bool {
	s, other = s.orPlain(), other.orPlain()
	return s.Mode == other.Mode && slices.Equal(s.Events, other.Events) && slices.Equal(s.Where, other.Where) && maps.Equal(s.Inputs, other.Inputs) &&
		!slices.ContainsFunc(columns, func(c change.Column) bool {
			return s.Columns[c.ID] != other.Columns[c.ID] || s.Columns[c.ID].Hashed && s.Key != other.Key
		})
}
