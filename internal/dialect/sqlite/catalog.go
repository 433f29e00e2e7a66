package sqlite

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	direct "zombiezen.com/go/sqlite"

	"tailrace/change"
	"tailrace/internal/dialect"
)

// SourceTable is a table as the file declares it.
type SourceTable struct {
	// Table has no ids, and only the declarations of its types.
	change.Table
	// Details go with the columns of the same position.
	Details []ColumnDetail
	// Statement is the one that would create it.
	Statement string
	// Rowid is a name for the rowid, or empty if there is none or columns hide it.
	Rowid string
	// Uniques are all the ways in which a new row can displace an old one.
	Uniques []Unique
}

// ColumnDetail is what a column has besides its name and type.
type ColumnDetail struct{ Generated, HasDefault bool }

// Quote makes a name safe in SQL.
func Quote(name string) string { return dialect.Standard{}.Quote(name) }

// Tables describes the wanted tables, and names the wanted virtual ones, which cannot be captured.
func (c *Conn) Tables(wants func(schema, table string) bool) (tables []*SourceTable, virtual []string, err error) {
	// The schema table has no index, so it is read once.
	statements := map[string]string{}
	err = c.Each("SELECT name, sql FROM sqlite_master WHERE type IN ('table', 'index')", func(row *direct.Stmt) error {
		statements[row.ColumnText(0)] = row.ColumnText(1)
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	const query = `SELECT name, type = 'virtual', wr FROM pragma_table_list
		WHERE schema = 'main' AND type IN ('table', 'virtual') AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY name`
	err = c.Each(query, func(row *direct.Stmt) error {
		switch name := row.ColumnText(0); {
		case change.IsOwn(name) || !wants("", name):
		case row.ColumnBool(1):
			virtual = append(virtual, name)
		default:
			table, err := c.describe(name, !row.ColumnBool(2), statements)
			if err != nil {
				return fmt.Errorf("describe table %s: %w", name, err)
			}
			tables = append(tables, table)
		}
		return nil
	})
	return tables, virtual, err
}

func (c *Conn) describe(name string, hasRowid bool, statements map[string]string) (*SourceTable, error) {
	t := &SourceTable{Table: change.Table{Name: name, InDefaultSchema: true}, Statement: statements[name]}
	var keyRank []int
	const query = `SELECT name, type, pk, hidden, coalesce(upper(dflt_value) <> 'NULL', 0) FROM pragma_table_xinfo(?) ORDER BY cid`
	err := c.Each(query, func(row *direct.Stmt) error {
		if keyRank = append(keyRank, row.ColumnInt(2)); row.ColumnBool(2) {
			t.Key = append(t.Key, len(t.Columns))
		}
		t.Columns = append(t.Columns, change.Column{Name: row.ColumnText(0), Type: declare(row.ColumnText(1))})
		t.Details = append(t.Details, ColumnDetail{Generated: row.ColumnBool(3), HasDefault: row.ColumnBool(4)})
		return nil
	}, name)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(t.Key, func(a, b int) int { return cmp.Compare(keyRank[a], keyRank[b]) })
	if hasRowid {
		t.Rowid = rowidAlias(&t.Table)
	}
	if err := c.describeUniques(t, statements); err != nil {
		return nil, err
	}
	if hasRowid && len(t.Key) > 0 {
		// SQLite lets the primary key of such a table hold NULL, which is then no key.
		nulls := dialect.Join(t.Key, " OR ", func(_, at int) string { return Quote(t.Columns[at].Name) + " IS NULL" })
		found, err := c.Int("SELECT 1 FROM " + Quote(name) + " WHERE " + nulls + " LIMIT 1")
		if err != nil && !IsUnreadable(err) {
			return nil, err
		}
		if found != 0 || err != nil {
			t.Key = nil
		}
	}
	t.Identity = t.Key
	return t, nil
}

// rowidAlias is a name for the rowid that no column hides, or "".
func rowidAlias(table *change.Table) string {
	for _, alias := range []string{"rowid", "_rowid_", "oid"} {
		if !slices.ContainsFunc(table.Columns, func(c change.Column) bool { return strings.EqualFold(c.Name, alias) }) {
			return alias
		}
	}
	return ""
}
