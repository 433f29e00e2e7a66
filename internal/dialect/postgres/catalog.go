package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"tailrace/change"
	"tailrace/internal/fault"
)

// Relation is a table or a partition in the server's catalog.
type Relation struct {
	OID          uint32
	Schema, Name string
	// Partitioned and Foreign relations have no storage of their own.
	Partitioned, Foreign, Unlogged bool
	FileNode                       uint32
	// Owned, Readable and RowSecurity are as they apply to the session's user.
	Owned, Readable, RowSecurity bool
	// Key holds the attribute numbers of a primary key that is not deferrable.
	Key           []int16
	KeyConstraint uint32
	// ReplicaIdentity is "d" (the key), "n" (nothing), "f" (full) or "i" (IdentityIndex).
	ReplicaIdentity string
	IdentityIndex   string
	IdentityKey     []int16
	// LastAttribute counts dropped attributes too.
	LastAttribute int16
	// Stamp is the value of [StampSQL].
	Stamp  string
	Parent uint32
	// Attachment changes when a partition, or one above it, is detached and attached again.
	Attachment string
	// Bounds is a partition's FOR VALUES clause. PartitionKey is the attribute that a
	// table is partitioned by, if it is just one and is compared in the ordinary way.
	Bounds       string
	PartitionKey int16

	Attributes []*Attribute `db:"-"`
	// Leaves hold a table's rows: its partitions, or else the table itself.
	Leaves []*Relation `db:"-"`
}

// Attribute is a column in the server's catalog.
type Attribute struct {
	Relation uint32
	Number   int16
	Name     string
	TypeOID  uint32
	Modifier int32
	// SQLType is the type as it was declared.
	SQLType string
	// Xmin changes whenever the column is altered.
	Xmin      uint32
	Toastable bool
	// Missing is the text of the value that older rows took when the column was added.
	Missing *string
	// Generated is "s" (stored), "v" (virtual) or empty. Inputs are what its Expression reads.
	Generated  string
	Expression uint32
	Inputs     []int16
	// Default is that of a column that cannot be NULL, in SQL. It is empty if it is computed.
	Default *string

	ColumnType
}

// StampSQL is an expression over pg_class c that changes with the relation's
// name, storage, columns or key, and with the siblings of a default partition.
const StampSQL = `concat_ws(' ', c.xmin,
	(SELECT sum(a.xmin::text::int8 * a.attnum) FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0),
	(SELECT k.oid FROM pg_constraint k WHERE k.conrelid = c.oid AND k.contype = 'p'),
	(SELECT sum(s.xmin::text::int8) FROM pg_partitioned_table p JOIN pg_inherits s ON s.inhparent = p.partrelid WHERE p.partdefid = c.oid))`

const userRelations = `c.oid >= 16384 AND c.relpersistence <> 't' AND (c.relkind IN ('r', 'p') OR c.relkind = 'f' AND c.relispartition)`

// relationsSQL leaves out pg_repack's working copies, whose names no rule about the originals would match.
const relationsSQL = `
SELECT c.oid, n.nspname, c.relname, c.relkind = 'p', c.relkind = 'f', c.relpersistence = 'u', c.relfilenode,
	pg_has_role(c.relowner, 'USAGE'),
	coalesce(has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE'), false),
	c.relrowsecurity AND row_security_active(c.oid),
	k.conkey, coalesce(k.oid, 0), c.relreplident::text,
	coalesce((SELECT relname FROM pg_class WHERE oid = x.indexrelid), ''), (x.indkey::int2[])[0:x.indnkeyatts - 1],
	c.relnatts, ` + StampSQL + `, coalesce(i.inhparent, 0), coalesce(i.xmin::text, ''),
	coalesce(pg_get_expr(c.relpartbound, 0), ''),
	coalesce((SELECT p.partattrs[0] FROM pg_partitioned_table p JOIN pg_opclass o ON o.oid = p.partclass[0] AND o.opcdefault
		WHERE p.partrelid = c.oid AND p.partnatts = 1
		AND NOT EXISTS (SELECT FROM pg_collation WHERE oid = p.partcollation[0] AND NOT collisdeterministic)), 0)
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN pg_constraint k ON k.conrelid = c.oid AND k.contype = 'p' AND NOT k.condeferrable
LEFT JOIN pg_index x ON x.indrelid = c.oid AND x.indisreplident AND x.indisvalid AND c.relreplident = 'i'
LEFT JOIN pg_inherits i ON i.inhrelid = c.oid AND c.relispartition AND NOT i.inhdetachpending
WHERE ` + userRelations + ` AND n.nspname <> 'information_schema'
	AND NOT (n.nspname = 'repack' AND c.relname ~ '^(table|log)_[0-9]+$')
	AND (c.relispartition OR c.oid NOT IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e'))
ORDER BY c.oid`

// attributesSQL gives pg_get_expr no table, whose lock it would wait for, and only constants
// of built-in types, which cannot be dropped meanwhile.
const attributesSQL = `
SELECT a.attrelid, a.attnum, a.attname, a.atttypid, a.atttypmod, format_type(a.atttypid, a.atttypmod), a.xmin, a.attlen = -1,
	CASE WHEN a.atthasmissing THEN array_to_string(a.attmissingval, '') END, a.attgenerated::text, coalesce(d.oid, 0),
	CASE WHEN d.oid IS NOT NULL THEN ARRAY(SELECT DISTINCT m[1]::int2 FROM regexp_matches(d.adbin::text, ':varattno (\d+)', 'g') m) END,
	(SELECT CASE WHEN v.adbin::text ~ '\{(?!CONST|FUNCEXPR|RELABELTYPE)|:funcformat [03]' THEN '' ELSE pg_get_expr(v.adbin, 0) END FROM pg_attrdef v
		WHERE a.atthasdef AND a.attnotnull AND a.attgenerated = '' AND a.atttypid < 16384 AND v.adrelid = c.oid AND v.adnum = a.attnum)
FROM pg_class c
JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
LEFT JOIN pg_attrdef d ON d.adrelid = c.oid AND d.adnum = a.attnum AND a.attgenerated <> ''
WHERE ` + userRelations + `
ORDER BY a.attrelid, a.attnum`

// ReadCatalog returns the users' tables that wants accepts, oldest first. It takes
// no lock on them. Call it in a repeatable-read transaction.
func ReadCatalog(ctx context.Context, conn *pgx.Conn, wants func(schema, table string) bool) ([]*Relation, error) {
	return ReadCatalogAfter(ctx, conn, new(pgx.Batch), wants)
}

// ReadCatalogAfter is [ReadCatalog] behind other queries, which share its round trip.
func ReadCatalogAfter(ctx context.Context, conn *pgx.Conn, batch *pgx.Batch, wants func(schema, table string) bool) ([]*Relation, error) {
	var relations []*Relation
	var attributes []*Attribute
	Queue(batch, &relations, relationsSQL)
	Queue(batch, &attributes, attributesSQL)
	err := Classify(conn.SendBatch(ctx, batch).Close())
	if err == nil {
		err = resolveTypes(ctx, conn, attributes)
	}
	if err != nil {
		return nil, fmt.Errorf("list the tables: %w", err)
	}
	byOID := make(map[uint32]*Relation, len(relations))
	for _, relation := range relations {
		byOID[relation.OID] = relation
	}
	for _, attribute := range attributes {
		if relation := byOID[attribute.Relation]; relation != nil {
			relation.Attributes = append(relation.Attributes, attribute)
		}
	}
	for _, leaf := range relations {
		if leaf.Partitioned {
			continue
		}
		root := leaf
		for byOID[root.Parent] != nil {
			root = byOID[root.Parent]
			leaf.Attachment += " " + root.Attachment
		}
		root.Leaves = append(root.Leaves, leaf)
	}
	return slices.DeleteFunc(relations, func(r *Relation) bool {
		return r.Parent != 0 || change.IsOwn(r.Schema) || change.IsOwn(r.Name) || wants != nil && !wants(r.Schema, r.Name)
	}), nil
}

// Collect runs a query whose columns are the fields of Row, in order.
func Collect[Row any](ctx context.Context, conn *pgx.Conn, query string, args ...any) ([]*Row, error) {
	rows, _ := conn.Query(ctx, query, args...) // CollectRows reports the error.
	collected, err := pgx.CollectRows(rows, pgx.RowToAddrOfStructByPos[Row])
	return collected, Classify(err)
}

// Queue is [Collect] in a batch.
func Queue[Row any](batch *pgx.Batch, into *[]*Row, query string, args ...any) {
	batch.Queue(query, args...).Query(func(rows pgx.Rows) (err error) {
		*into, err = pgx.CollectRows(rows, pgx.RowToAddrOfStructByPos[Row])
		return err
	})
}

// DatabaseIdentity survives a failover and a physical restore, and differs for any other database.
func DatabaseIdentity(ctx context.Context, conn *pgx.Conn) (string, error) {
	var identity string
	err := conn.QueryRow(ctx, `SELECT format('postgres:%s/%s', system_identifier, d.oid)
		FROM pg_control_system(), pg_database d WHERE d.datname = current_database()`).Scan(&identity)
	if err != nil {
		return "", fmt.Errorf("identify the database: %w", Classify(err))
	}
	return identity, nil
}

// String is the name that users know the relation by.
func (r *Relation) String() string { return r.Schema + "." + r.Name }

// SQL is the relation's identifier.
func (r *Relation) SQL() string { return Qualified(r.Schema, r.Name) }

// Rows names, after FROM, the relation's own rows: with its partitions' and without its heirs'.
func (r *Relation) Rows() string {
	if r.Partitioned {
		return r.SQL()
	}
	return "ONLY " + r.SQL()
}

// Table defines the relation with its key as identity. A column's id is its attribute number.
func (r *Relation) Table(id change.TableID) *change.Table {
	table := &change.Table{ID: id, Schema: r.Schema, InDefaultSchema: r.Schema == "public", Name: r.Name}
	for _, attribute := range r.Attributes {
		table.Columns = append(table.Columns, change.Column{
			ID: change.ColumnID(attribute.Number), Name: attribute.Name, Type: attribute.Type, Default: attribute.defaultRow(),
		})
	}
	table.Key = r.Positions(r.Key)
	table.Identity = table.Key
	return table
}

// Positions turns attribute numbers into places in Attributes.
func (r *Relation) Positions(numbers []int16) []int {
	var positions []int
	for _, number := range numbers {
		positions = append(positions, slices.IndexFunc(r.Attributes, func(a *Attribute) bool { return a.Number == number }))
	}
	return positions
}

// Named returns the attribute of that name, or nil.
func (r *Relation) Named(name string) *Attribute {
	if at := slices.IndexFunc(r.Attributes, func(a *Attribute) bool { return a.Name == name }); at >= 0 {
		return r.Attributes[at]
	}
	return nil
}

// Unloadable says why the session's user cannot read all rows of the table, or is nil.
func (r *Relation) Unloadable(user string) error {
	switch {
	case !r.Readable:
		return fault.Table("%s cannot be read: GRANT USAGE ON SCHEMA %s TO %s; GRANT SELECT ON %s TO %[3]s", r, Quote(r.Schema), Quote(user), r.SQL())
	case r.RowSecurity:
		return fault.Table("row-level security would hide rows of %s: ALTER ROLE %s BYPASSRLS, or leave the table out", r, Quote(user))
	default:
		return nil
	}
}
