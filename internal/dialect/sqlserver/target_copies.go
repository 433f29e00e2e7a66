package sqlserver

import (
	"context"
	"fmt"
	"slices"

	"tailrace/change"
	"tailrace/internal/dialect"
)

const (
	rowsIndex = change.OwnPrefix + "_rows"
	// scannedRows is the size up to which a table is read whole rather than indexed.
	scannedRows     = 5000
	maxIndexColumns = 16
)

// RemoveCopies matches rows by a digest of their bytes, which no collation or padding makes equal.
// Only the rows that have a staged row's numbers and times are digested.
func (s *targetSession) RemoveCopies(ctx context.Context, table *dialect.Table, rows change.Rows) (int64, error) {
	digest := func(alias string, columns []dialect.Column) string {
		cells := dialect.Join(storedColumns(columns), " + ", func(_ int, c storedColumn) string {
			return fmt.Sprintf("COALESCE(0x01 + HASHBYTES('SHA2_256', CONVERT(varbinary(max), CONVERT(%s, %s.%s))), 0x00)", c.staged(), alias, Quote(c.Name))
		})
		return "CONVERT(binary(32), HASHBYTES('SHA2_256', CONVERT(varbinary(max), 0x00) + " + cells + "))"
	}
	var searched []int
	for at, c := range storedColumns(table.Columns) {
		if c.isScalar() && c.staged() == c.SQL() && len(searched) < maxIndexColumns {
			searched = append(searched, at)
		}
	}
	if err := s.indexRows(ctx, table.Name, table.Pick(searched)); err != nil {
		return 0, err
	}
	staged := dialect.StageColumns(table.Columns)
	count := dialect.Column{Name: "copies", Type: change.Type{Kind: change.Int64}, SQL: "bigint"}
	return s.ExecStaged(ctx, append(slices.Clip(staged), count), rows, func(relation string) string {
		candidates := table.Name.SQL(s) + " AS kept"
		if len(searched) > 0 {
			// To INTERSECT, NULL equals NULL.
			candidates += fmt.Sprintf(" WHERE EXISTS (SELECT 1 FROM %s WHERE EXISTS (SELECT %s INTERSECT SELECT %s))", relation,
				dialect.Join(searched, ", ", func(_, at int) string { return "kept." + Quote(table.Columns[at].Name) }),
				dialect.Join(searched, ", ", func(_, at int) string { return "s." + staged[at].Name }))
		}
		return fmt.Sprintf(`DELETE t FROM (SELECT digest, ROW_NUMBER() OVER (PARTITION BY digest ORDER BY digest) AS nth
FROM (SELECT %[1]s AS digest FROM %[2]s) AS hashed WHERE digest IN (SELECT %[3]s FROM %[4]s)) AS t
JOIN %[4]s ON t.digest = %[3]s AND t.nth <= s.copies`, digest("kept", table.Columns), candidates, digest("s", staged), relation)
	})
}

// indexRows indexes a table that is large enough. One that only grows never comes here, and so never pays for an index.
func (s *targetSession) indexRows(ctx context.Context, table dialect.Name, columns []dialect.Column) error {
	if len(columns) == 0 {
		return nil
	}
	return s.execAll(ctx, fmt.Sprintf(`IF NOT EXISTS (SELECT 1 FROM sys.indexes WHERE object_id = OBJECT_ID(%[1]s) AND name = %[2]s)
AND (SELECT SUM(p.rows) FROM sys.partitions AS p WHERE p.object_id = OBJECT_ID(%[1]s) AND p.index_id < 2) > %[3]d
AND HAS_PERMS_BY_NAME(%[1]s, 'OBJECT', 'ALTER') = 1
CREATE INDEX %[4]s ON %[5]s (%[6]s)`, Literal(table.SQL(s)), Literal(rowsIndex), scannedRows, Quote(rowsIndex), table.SQL(s), dialect.Names(s, columns)))
}
