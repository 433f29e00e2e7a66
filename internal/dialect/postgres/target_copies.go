package postgres

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"

	"tailrace/change"
	"tailrace/internal/dialect"
)

// RemoveCopies compares rows as text, since not every type has an equality, and some that do call different values equal.
func (s *targetSession) RemoveCopies(ctx context.Context, table *dialect.Table, rows change.Rows) (int64, error) {
	staged := dialect.StageColumns(table.Columns)
	remover := dialect.CopyRemover{RowID: "ctid", Equal: rowOf("t.", table.Columns) + "::text = " + rowOf("s.", staged) + "::text"}
	// With no index to use, a loop would read the table once for each row.
	plan := []setting{{"enable_hashjoin", "on"}, {"enable_seqscan", "on"}, {"enable_nestloop", "off"}}
	if indexed, err := s.indexByHash(ctx, table); err != nil {
		return 0, err
	} else if indexed {
		remover.Equal, plan = hashOf("t.", table.Columns)+" = "+hashOf("s.", staged)+" AND "+remover.Equal, nil
		if slices.ContainsFunc(table.Columns, lacksHash) {
			// Many rows may share a hash, and the index's statistics tell whether a scan is cheaper then.
			plan = []setting{{"enable_hashjoin", "on"}, {"enable_seqscan", "on"}, {"plan_cache_mode", "force_custom_plan"}}
		}
	}
	return remover.Remove(ctx, func(ctx context.Context, columns []dialect.Column, rows change.Rows, statement func(string) string) (int64, error) {
		return s.execStaged(ctx, columns, rows, statement, plan)
	}, s.target, table, rows)
}

func rowOf(alias string, columns []dialect.Column) string {
	return "ROW(" + dialect.Join(columns, ", ", func(_ int, c dialect.Column) string { return alias + Quote(c.Name) }) + ")"
}

func lacksHash(column dialect.Column) bool {
	_, plain := wireTypes[column.Type.Kind]
	return !plain && column.Type.Kind != change.Text
}

// hashOf covers the columns whose types are sure to have a hash function. It is "" if there are none.
func hashOf(alias string, columns []dialect.Column) string {
	hashed := slices.DeleteFunc(slices.Clone(columns), lacksHash)
	if len(hashed) == 0 {
		return ""
	}
	return "pg_catalog.hash_record(" + rowOf(alias, hashed) + ")"
}

const (
	hashIndexPrefix = change.OwnPrefix + "_rows_"
	// scannedBytes is the size up to which a table is read whole rather than indexed.
	scannedBytes = 1 << 20
)

// indexByHash gives a table that is large enough an index for [hashOf], so that a removal costs the
// same whatever the table's size. A table that only grows never comes here, and so never pays for one.
func (s *targetSession) indexByHash(ctx context.Context, table *dialect.Table) (indexed bool, err error) {
	hash := hashOf("", table.Columns)
	if hash == "" || !s.target.mirrors || MajorVersion(s.conn) < 14 {
		return false, nil
	}
	// The name says what is indexed. Its random end keeps it free when tables are renamed.
	name := dialect.OwnName("rows", hash)
	found, err := s.Query(ctx, fmt.Sprintf(`SELECT EXISTS (SELECT FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid
			WHERE i.indrelid = c.oid AND i.indisvalid AND starts_with(x.relname, %s)),
		pg_relation_size(c.oid) > %d AND pg_has_role(c.relowner, 'USAGE') AND has_schema_privilege(c.relnamespace, 'CREATE')
		FROM pg_class c WHERE c.oid = %s`, Literal(name), scannedBytes, s.relation(table.Name)))
	switch {
	case len(found) == 0:
		return false, err
	case found[0][0] == "t" || found[0][1] == "f":
		return found[0][0] == "t", nil
	}
	if err := s.dropHashIndexes(ctx, table.Name); err != nil {
		return false, err
	}
	_, err = s.Exec(ctx, "CREATE INDEX "+Quote(name+rand.Text()[:8])+" ON "+table.Name.SQL(s.target)+" ("+hash+"); ANALYZE "+table.Name.SQL(s.target))
	return err == nil, err
}

// dropHashIndexes comes before a change of columns, whose new types may have no hash function.
func (s *targetSession) dropHashIndexes(ctx context.Context, table dialect.Name) error {
	indexes, err := s.Query(ctx, "SELECT x.oid::regclass FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid WHERE i.indrelid = "+
		s.relation(table)+" AND starts_with(x.relname, "+Literal(hashIndexPrefix)+")")
	for _, index := range indexes {
		if _, err := s.Exec(ctx, "DROP INDEX "+index[0]); err != nil {
			return err
		}
	}
	return err
}
