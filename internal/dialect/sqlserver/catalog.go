package sqlserver

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
)

// Querier is a pool, a connection or a transaction.
type Querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// Each runs a query, and calls visit after it has scanned each row into fields. Its errors are classified.
func Each(ctx context.Context, q Querier, query string, fields []any, visit func() error, args ...any) error {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return Classify(err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(fields...); err != nil {
			return Classify(err)
		}
		if err := visit(); err != nil {
			return err
		}
	}
	return Classify(rows.Err())
}

// Table is a user table in the catalog.
type Table struct {
	Object       int32
	Schema, Name string
	Columns      []Column
	// Key holds the positions in Columns of the primary key.
	Key []int
}

// SQL is the quoted name.
func (t *Table) SQL() string { return Quote(t.Schema) + "." + Quote(t.Name) }

func (t *Table) String() string { return t.Schema + "." + t.Name }

// columnsQuery names an alias type by the type behind it. A column set only repeats sparse columns.
const columnsQuery = `SELECT t.object_id, SCHEMA_NAME(t.schema_id), t.name, c.column_id, c.name,
 COALESCE(TYPE_NAME(CASE WHEN c.user_type_id < 256 THEN c.user_type_id ELSE c.system_type_id END), N''),
 c.max_length, c.precision, c.scale, COALESCE(c.collation_name, N''), c.is_nullable, c.is_identity, c.is_computed,
 c.is_masked, COALESCE(c.encryption_type, 0), COALESCE(k.key_ordinal, 0)
FROM sys.tables AS t
JOIN sys.columns AS c ON c.object_id = t.object_id
LEFT JOIN sys.indexes AS i ON i.object_id = t.object_id AND i.is_primary_key = 1
LEFT JOIN sys.index_columns AS k ON k.object_id = i.object_id AND k.index_id = i.index_id AND k.column_id = c.column_id
WHERE c.is_column_set = 0 AND %s
ORDER BY t.object_id, c.column_id`

// UserTables is the condition for all tables but the server's own.
const UserTables = "t.is_ms_shipped = 0 AND t.is_external = 0"

// ReadTables describes the tables that the user may see and that meet a condition on sys.tables AS t.
func ReadTables(ctx context.Context, q Querier, condition string) ([]*Table, error) {
	var (
		tables              []*Table
		next                Table
		c                   Column
		encryption, ordinal int
	)
	fields := []any{
		&next.Object, &next.Schema, &next.Name, &c.ID, &c.Name, &c.Base, &c.MaxLength, &c.Precision, &c.Scale,
		&c.Collation, &c.Nullable, &c.Identity, &c.Computed, &c.Masked, &encryption, &ordinal,
	}
	err := Each(ctx, q, fmt.Sprintf(columnsQuery, condition), fields, func() error {
		if len(tables) == 0 || tables[len(tables)-1].Object != next.Object {
			tables = append(tables, new(next))
		}
		table := tables[len(tables)-1]
		if ordinal > len(table.Key) {
			table.Key = slices.Grow(table.Key, ordinal)[:ordinal]
		}
		if ordinal > 0 {
			table.Key[ordinal-1] = len(table.Columns)
		}
		c.Encrypted = encryption != 0
		table.Columns = append(table.Columns, c)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read the catalog: %w", err)
	}
	return tables, nil
}

// ReadTable describes the table with this quoted name, or returns nil if there is none.
func ReadTable(ctx context.Context, q Querier, quoted string) (*Table, error) {
	tables, err := ReadTables(ctx, q, "t.object_id = OBJECT_ID("+Literal(quoted)+")")
	if len(tables) == 0 {
		return nil, err
	}
	return tables[0], nil
}
