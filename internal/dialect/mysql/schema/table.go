// Package schema models the tables of MySQL and MariaDB. It reads what SHOW
// CREATE TABLE prints, and follows the DDL statements of a binlog.
//
// The parser is our own because TiDB's, the only complete one in Go, rejects
// spatial, INET6 and invisible columns and system versioning, and so could not
// read the definitions of tables that have them.
package schema

import (
	"slices"
	"strings"

	"tailrace/change"
)

// Name is a table's full name.
type Name struct {
	Database string `json:"database"`
	Table    string `json:"table"`
}

func (n Name) String() string { return n.Database + "." + n.Table }

// Schema holds tables by name.
type Schema map[Name]*Table

// Table is a table as the server defines it.
type Table struct {
	Name Name `json:"name"`
	// ID is the table's id in the log, or 0 while it has none.
	ID           change.TableID  `json:"id,omitempty"`
	Columns      []Column        `json:"columns,omitempty"`
	LastColumnID change.ColumnID `json:"last_column_id,omitempty"`
	Indexes      []Index         `json:"indexes,omitempty"`
	ForeignKeys  []ForeignKey    `json:"foreign_keys,omitempty"`
	Engine       string          `json:"engine,omitempty"`
	Default      Encoding        `json:"default,omitzero"`
	// Partitioning is not modified in place.
	Partitioning *Partitioning `json:"partitioning,omitempty"`
	// Versioned is MariaDB's WITH SYSTEM VERSIONING.
	Versioned bool `json:"versioned,omitempty"`
	// Lost says why this definition may no longer be the server's.
	Lost string `json:"lost,omitempty"`
	// Rewritten says why a statement changed rows with no row events. Its reader clears it.
	Rewritten string `json:"-"`
}

const primaryName = "PRIMARY"

// Index is an index. One with an expression among its parts has a column with no name.
type Index struct {
	Name    string   `json:"name"`
	Unique  bool     `json:"unique,omitempty"`
	Columns []string `json:"columns"`
}

// ForeignKey is a foreign key of a child table.
type ForeignKey struct {
	Name          string        `json:"name"`
	Columns       []string      `json:"columns"`
	Parent        Name          `json:"parent"`
	ParentColumns []string      `json:"parent_columns"`
	OnDelete      change.Action `json:"on_delete,omitempty"`
	OnUpdate      change.Action `json:"on_update,omitempty"`
}

// Acts reports whether the key ever changes child rows.
func (k *ForeignKey) Acts() bool { return k.OnDelete != "" || k.OnUpdate != "" }

// Transactional reports whether a snapshot covers the table.
func (t *Table) Transactional() bool { return t.Engine == "innodb" }

// Position returns the place of the named column, or -1.
func (t *Table) Position(name string) int {
	return slices.IndexFunc(t.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
}

// Positions returns the places of the named columns, or nil if one is missing.
func (t *Table) Positions(names []string) []int {
	positions := make([]int, len(names))
	for i, name := range names {
		if positions[i] = t.Position(name); positions[i] < 0 {
			return nil
		}
	}
	return positions
}

func (t *Table) index(name string) int {
	return slices.IndexFunc(t.Indexes, func(i Index) bool { return strings.EqualFold(i.Name, name) })
}

// Key returns the positions of the primary key.
func (t *Table) Key() []int {
	if at := t.index(primaryName); at >= 0 {
		return t.Positions(t.Indexes[at].Columns)
	}
	return nil
}

// Identity returns the positions of the primary key, or else of a unique index that can name any row.
func (t *Table) Identity() []int {
	if key := t.Key(); key != nil {
		return key
	}
	var best []int
	for _, index := range t.Indexes {
		positions := t.Positions(index.Columns)
		usable := index.Unique && positions != nil && !slices.ContainsFunc(positions, func(at int) bool {
			return t.Columns[at].Nullable || t.Columns[at].Generated
		})
		// The choice must not depend on the order of the indexes, which the server changes.
		if usable && (best == nil || slices.Compare(positions, best) < 0) {
			best = positions
		}
	}
	return best
}

// SameColumns reports whether both tables' rows are read in the same way.
func (t *Table) SameColumns(other *Table) bool {
	return t.Versioned == other.Versioned && slices.EqualFunc(t.Columns, other.Columns, func(a, b Column) bool {
		return a.Name == b.Name && a.Type() == b.Type() && a.Charset == b.Charset && a.Generated == b.Generated &&
			slices.Equal(a.Labels, b.Labels)
	})
}

// Succeed makes t the new definition of an earlier table: it takes its id, and
// columns take the ids of their namesakes.
func (t *Table) Succeed(earlier *Table) {
	t.ID, t.LastColumnID = earlier.ID, earlier.LastColumnID
	for i := range t.Columns {
		column := &t.Columns[i]
		column.Fill = nil
		at := earlier.Position(column.Name)
		if at < 0 {
			t.LastColumnID++
			column.ID = t.LastColumnID
			continue
		}
		if column.ID = earlier.Columns[at].ID; column.Type() == earlier.Columns[at].Type() {
			column.Fill = earlier.Columns[at].Fill
		}
	}
}

// Clone returns a copy that can be changed.
func (t *Table) Clone() *Table {
	clone := *t
	clone.Columns, clone.Indexes, clone.ForeignKeys = slices.Clone(t.Columns), slices.Clone(t.Indexes), slices.Clone(t.ForeignKeys)
	return &clone
}

// Canonical describes the table for the log, with no References and no Origin.
func (t *Table) Canonical() *change.Table {
	table := &change.Table{ID: t.ID, Name: t.Name.Table, Key: t.Key(), Identity: t.Identity()}
	for _, column := range t.Columns {
		table.Columns = append(table.Columns, change.Column{ID: column.ID, Name: column.Name, Type: column.Type(), Fill: column.Fill, Default: column.defaultRow()})
	}
	return table
}

func (t *Table) dropIndex(name string) {
	if at := t.index(name); at >= 0 {
		t.Indexes = slices.Delete(t.Indexes, at, at+1)
	}
}

func (t *Table) dropForeignKey(name string) (found bool) {
	at := t.foreignKey(name)
	if at >= 0 {
		t.ForeignKeys = slices.Delete(t.ForeignKeys, at, at+1)
	}
	return at >= 0
}

// move gives a table another name, in the keys that refer to it too.
func (s Schema) move(table *Table, to Name) {
	from := table.Name
	delete(s, from)
	table.Name, s[to] = to, table
	for i, key := range table.ForeignKeys {
		if n, generated := strings.CutPrefix(key.Name, from.Table+foreignKeyInfix); generated {
			table.ForeignKeys[i].Name = to.Table + foreignKeyInfix + n
		}
	}
	for _, key := range s.KeysTo(from) {
		key.Parent = to
	}
}
