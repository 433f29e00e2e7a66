package change

import (
	"encoding/json"
	"slices"
	"strings"
)

// OwnPrefix starts the name of each object that Tailrace creates. Sources never capture those.
const OwnPrefix = "_tailrace"

// TableID names a table within one log. It outlives a rename and is never reused.
type TableID uint32

// ColumnID names a column within its table. It outlives a rename.
type ColumnID uint32

// Column is one column of a table.
type Column struct {
	ID   ColumnID `json:"id"`
	Name string   `json:"name"`
	Type Type     `json:"type"`
	// Fill is a row of one cell: the value that existing rows took when the
	// column was added. Without it they took NULL.
	Fill Row `json:"fill,omitempty"`
	// Default is a row of one cell: the stated default of a column that cannot be NULL, or an
	// absent cell if that is computed. It only describes the column, and a source may leave it out.
	Default Row `json:"default,omitempty"`
	// Withheld says that the column is excluded at the source. Its cells in the log are NULL.
	Withheld bool `json:"withheld,omitempty"`
	Past[string]
	// Usurped are the names that it took after another column had had them.
	Usurped []string `json:"usurped,omitempty"`
}

// Table defines the rows of a source table. It is not modified once published.
type Table struct {
	ID TableID `json:"id"`
	// Schema is empty for engines that have no schemas.
	Schema          string   `json:"schema,omitempty"`
	InDefaultSchema bool     `json:"in_default_schema,omitempty"`
	Name            string   `json:"name"`
	Columns         []Column `json:"columns"`
	// Key holds the positions in Columns of the primary key.
	Key []int `json:"key,omitempty"`
	// Identity holds the positions by which updates and deletes name their row:
	// never NULL, and unique after every single change. Without an identity the
	// table is a multiset, and updates and deletes carry whole rows.
	Identity []int `json:"identity,omitempty"`
	// References are the foreign keys whose effects the source does not report.
	References []ForeignKey `json:"references,omitempty"`
	// Unstreamed says why the table's changes cannot be captured, and the
	// remedy. The source marks such a table stale to have it refreshed.
	Unstreamed string `json:"unstreamed,omitempty"`
	// Origin is the source's own memory of the table. Nothing else reads it.
	Origin json.RawMessage `json:"origin,omitempty"`
	// Past and Departed, the names that columns have given up, are kept by the feed.
	Past[Name]
	Departed []string `json:"departed,omitempty"`
}

// Action is what a foreign key does to child rows.
type Action string

// The actions that change child rows. The empty Action changes none.
const (
	Follow  Action = "cascade"
	SetNull Action = "set null"
)

// ForeignKey ties columns of a child table to those of a parent.
type ForeignKey struct {
	Columns       []ColumnID `json:"columns"`
	Parent        TableID    `json:"parent"`
	ParentColumns []ColumnID `json:"parent_columns"`
	OnDelete      Action     `json:"on_delete,omitempty"`
	OnUpdate      Action     `json:"on_update,omitempty"`
}

// String is the name that users know the table by.
func (t *Table) String() string {
	if t.Schema == "" {
		return t.Name
	}
	return t.Schema + "." + t.Name
}

// Position returns the place of a column in rows, or -1.
func (t *Table) Position(id ColumnID) int {
	return slices.IndexFunc(t.Columns, func(c Column) bool { return c.ID == id })
}

// FullName is the table's schema and name.
func (t *Table) FullName() Name { return Name{t.Schema, t.Name} }

// Named returns the place of a column in rows, or -1.
func (t *Table) Named(name string) int {
	return slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == name })
}

func (t *Table) ids(positions []int) (ids []ColumnID) {
	for _, at := range positions {
		ids = append(ids, t.Columns[at].ID)
	}
	return ids
}

// SameKeys reports whether the same columns make the key, and the identity, of two definitions.
func (t *Table) SameKeys(other *Table) bool {
	return slices.Equal(t.ids(t.Key), other.ids(other.Key)) && slices.Equal(t.ids(t.Identity), other.ids(other.Identity))
}

// SameShape reports whether both definitions make the same target table.
func (t *Table) SameShape(other *Table) bool {
	return t.Schema == other.Schema && t.Name == other.Name &&
		slices.Equal(t.Key, other.Key) && slices.Equal(t.Identity, other.Identity) &&
		slices.EqualFunc(t.Columns, other.Columns, func(a, b Column) bool {
			return a.ID == b.ID && a.Name == b.Name && a.Type == b.Type && a.Withheld == b.Withheld
		}) &&
		slices.EqualFunc(t.References, other.References, func(a, b ForeignKey) bool {
			return slices.Equal(a.Columns, b.Columns)
		})
}

// IsOwn reports whether a schema or table name is one of Tailrace's.
func IsOwn(name string) bool { return strings.HasPrefix(name, OwnPrefix) }
