package sqlserver

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
)

// looseKey is the index that stands for a key whose values SQL Server may take for equal.
const looseKey = change.OwnPrefix + "_key"

// storedIndex is an index at the target.
type storedIndex struct {
	name                           string
	primary, constraint, clustered bool
	// keys are the columns that it is sorted by, and columns also those that it only includes.
	keys, columns []string
}

func (i *storedIndex) isKey() bool { return i.primary || i.name == looseKey }

func (i *storedIndex) drop(table string) string {
	if i.primary || i.constraint {
		return "ALTER TABLE " + table + " DROP CONSTRAINT " + Quote(i.name)
	}
	return "DROP INDEX " + Quote(i.name) + " ON " + table
}

const storedIndexesQuery = `SELECT i.name, i.is_primary_key, i.is_unique_constraint, i.index_id, k.key_ordinal, c.name
FROM sys.indexes AS i
JOIN sys.index_columns AS k ON k.object_id = i.object_id AND k.index_id = i.index_id
JOIN sys.columns AS c ON c.object_id = k.object_id AND c.column_id = k.column_id
WHERE i.object_id = OBJECT_ID(%s) AND i.index_id > 0
ORDER BY i.index_id, k.key_ordinal`

func (s *targetSession) indexes(ctx context.Context, table string) (indexes []storedIndex, err error) {
	rows, err := s.Query(ctx, fmt.Sprintf(storedIndexesQuery, Literal(table)))
	for _, row := range rows {
		if len(indexes) == 0 || indexes[len(indexes)-1].name != row[0] {
			indexes = append(indexes, storedIndex{name: row[0], primary: row[1] == "true", constraint: row[2] == "true", clustered: row[3] == "1"})
		}
		index := &indexes[len(indexes)-1]
		if row[4] != "0" {
			index.keys = append(index.keys, row[5])
		}
		if row[4] != "0" || !index.clustered { // A clustered columnstore lists every column, and holds on to none.
			index.columns = append(index.columns, row[5])
		}
	}
	return indexes, err
}

func (s *targetSession) readTable(ctx context.Context, name dialect.Name) (table *Table, err error) {
	err = s.use(ctx, func() error {
		table, err = ReadTable(ctx, s.conn, name.SQL(s))
		return err
	})
	return table, err
}

func collatedSQL(c *Column) string {
	if c.Collation == "" {
		return c.SQL()
	}
	return c.SQL() + " COLLATE " + c.Collation
}

// Describe names every collation, so that staged rows compare with the table's.
func (s *targetSession) Describe(ctx context.Context, name dialect.Name) (*dialect.Table, error) {
	found, err := s.readTable(ctx, name)
	if found == nil {
		return nil, err
	}
	table := &dialect.Table{Name: name, Key: found.Key}
	for _, column := range found.Columns {
		table.Columns = append(table.Columns, dialect.Column{Name: column.Name, SQL: collatedSQL(&column)})
	}
	if len(table.Key) > 0 {
		return table, nil
	}
	indexes, err := s.indexes(ctx, name.SQL(s))
	if err != nil {
		return nil, err
	}
	if at := slices.IndexFunc(indexes, func(i storedIndex) bool { return i.isKey() }); at >= 0 {
		for _, key := range indexes[at].keys {
			table.Key = append(table.Key, slices.IndexFunc(found.Columns, func(c Column) bool { return c.Name == key }))
		}
	}
	return table, nil
}

func (s *targetSession) Create(ctx context.Context, table *dialect.Table) error {
	if schema := table.Name.Schema; schema != "" {
		missing, err := s.Query(ctx, "SELECT 1 WHERE SCHEMA_ID("+Literal(schema)+") IS NULL")
		if err == nil && len(missing) > 0 {
			err = s.execAll(ctx, "CREATE SCHEMA "+Quote(schema))
		}
		if err != nil {
			return err
		}
	}
	definitions := dialect.Join(table.Columns, ", ", func(at int, column dialect.Column) string {
		if column.SQL == "timestamp" { // The copy of a rowversion has to take the original's values.
			column.SQL = "binary(8)"
		}
		if slices.Contains(table.Key, at) {
			return Quote(column.Name) + " " + column.SQL + " NOT NULL"
		}
		return Quote(column.Name) + " " + column.SQL + " NULL"
	})
	return s.execAll(ctx, "CREATE TABLE "+table.Name.SQL(s)+" ("+definitions+")")
}

func (s *targetSession) Index(ctx context.Context, table *dialect.Table) error {
	name := table.Name.SQL(s)
	existing, err := s.indexes(ctx, name)
	if err != nil {
		return err
	}
	if len(table.Key) > 0 && !slices.ContainsFunc(existing, func(i storedIndex) bool { return i.isKey() }) {
		if err := s.addKey(ctx, table, existing); err != nil {
			return err
		} else if existing, err = s.indexes(ctx, name); err != nil {
			return err
		}
	}
	for _, positions := range table.Indexes {
		wanted := table.Pick(positions)
		if len(wanted) == 0 || slices.ContainsFunc(existing, func(i storedIndex) bool {
			return len(i.keys) >= len(wanted) && slices.EqualFunc(i.keys[:len(wanted)], wanted, func(key string, c dialect.Column) bool { return strings.EqualFold(key, c.Name) })
		}) {
			continue
		}
		if err := s.execAll(ctx, fmt.Sprintf("CREATE INDEX %s ON %s (%s)", Quote(dialect.OwnName("index", rand.Text())), name, dialect.Names(s, wanted))); err != nil {
			return err
		}
	}
	return nil
}

func (s *targetSession) addKey(ctx context.Context, table *dialect.Table, indexes []storedIndex) error {
	name, key := table.Name.SQL(s), table.Pick(table.Key)
	width, loose, kind := 0, false, "NONCLUSTERED"
	for _, c := range storedColumns(key) {
		width += c.keyBytes()
		// Another engine's keys may differ only in the spaces or zeros at their ends.
		loose = loose || c.cells.Engine != "" && c.cells.Engine != Engine && !c.isScalar()
	}
	if width <= longestClusteredKey && !slices.ContainsFunc(indexes, func(i storedIndex) bool { return i.clustered }) {
		kind = "CLUSTERED"
	}
	if loose {
		return s.execAll(ctx, fmt.Sprintf("CREATE %s INDEX %s ON %s (%s)", kind, Quote(looseKey), name, dialect.Names(s, key)))
	}
	existing, err := s.readTable(ctx, table.Name)
	if err != nil {
		return err
	}
	var statements []string
	for _, column := range key {
		if existing != nil && slices.ContainsFunc(existing.Columns, func(c Column) bool { return c.Nullable && strings.EqualFold(c.Name, column.Name) }) {
			statements = append(statements, fmt.Sprintf("ALTER TABLE %s ALTER COLUMN %s %s NOT NULL", name, Quote(column.Name), column.SQL))
		}
	}
	for _, index := range indexes {
		if len(statements) > 0 && change.IsOwn(index.name) { // It would keep its columns nullable.
			statements = slices.Insert(statements, 0, index.drop(name))
		}
	}
	return s.execAll(ctx, append(statements, fmt.Sprintf("ALTER TABLE %s ADD PRIMARY KEY %s (%s)", name, kind, dialect.Names(s, key)))...)
}

// Rename does not quote the new name, which sp_rename takes as it is.
func (s *targetSession) Rename(ctx context.Context, from dialect.Name, to string) error {
	return s.execAll(ctx, "EXEC sys.sp_rename "+Literal(from.SQL(s))+", "+Literal(to)+", N'OBJECT'")
}

const interferenceQuery = `SELECT N'the trigger ' + QUOTENAME(name) FROM sys.triggers WHERE parent_id = OBJECT_ID(%[1]s) AND is_instead_of_trigger = 1 AND is_disabled = 0
UNION ALL
SELECT N'the foreign key ' + QUOTENAME(name) FROM sys.foreign_keys WHERE referenced_object_id = OBJECT_ID(%[1]s) AND delete_referential_action > 0 AND is_disabled = 0`

// Interference implements [dialect.Inspector].
func (s *targetSession) Interference(ctx context.Context, name dialect.Name) error {
	found, err := s.Query(ctx, fmt.Sprintf(interferenceQuery, Literal(name.SQL(s))))
	if len(found) == 0 {
		return err
	}
	return fault.Table("%s at the target would change rows while those of %s are replaced: drop or disable it", found[0][0], name)
}
