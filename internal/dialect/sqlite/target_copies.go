package sqlite

import (
	"context"
	"crypto/rand"
	"fmt"

	"tailrace/change"
	"tailrace/internal/dialect"
)

func (s *targetSession) RemoveCopies(ctx context.Context, table *dialect.Table, rows change.Rows) (int64, error) {
	// The plus keeps the planner from making a passing index on the table instead of the stage.
	equal := "s.c%[2]d IS +t.%[1]s"
	if indexed, err := s.indexRows(ctx, table); err != nil {
		return 0, err
	} else if indexed {
		equal = "s.c%[2]d IS t.%[1]s"
	}
	conditions := make([]string, len(table.Columns))
	for i, column := range table.Columns {
		format := equal
		switch column.Type.Kind {
		case change.Variant, change.Float32, change.Float64:
			// To SQLite 1 is 1.0, and only atan2 tells 0 from -0.
			format += " AND typeof(s.c%[2]d) = typeof(t.%[1]s) AND atan2(s.c%[2]d, -1) IS atan2(t.%[1]s, -1)"
		}
		conditions[i] = fmt.Sprintf(format, s.Quote(column.Name), i)
	}
	return dialect.CopyRemover{RowID: rowAddress, Equal: balancedAnd(conditions)}.Remove(ctx, s.ExecStaged, s, table, rows)
}

// scannedRows is the size up to which a table is read whole rather than indexed.
const scannedRows = 5000

// indexRows gives a table that is large enough an index on all its columns, since SQLite has no hash
// function. The index goes with any column that is dropped, and does without those that are added.
func (s *targetSession) indexRows(ctx context.Context, table *dialect.Table) (indexed bool, err error) {
	const prefix = change.OwnPrefix + "_rows_"
	name := table.Name.SQL(s)
	found, err := s.query(ctx, "SELECT 1 FROM pragma_index_list(?) WHERE name GLOB ?", textValues(table.Name.Table, prefix+"*"))
	if len(found) > 0 || err != nil {
		return err == nil, err
	}
	if large, err := s.Query(ctx, fmt.Sprintf("SELECT 1 FROM %s LIMIT 1 OFFSET %d", name, scannedRows)); len(large) == 0 {
		return false, err
	}
	// Rows are compared by the stage's collation, whatever an adopted table declares.
	columns := dialect.Join(table.Columns, ", ", func(_ int, c dialect.Column) string { return s.Quote(c.Name) + " COLLATE BINARY" })
	_, err = s.Exec(ctx, "CREATE INDEX "+prefix+rand.Text()+" ON "+name+" ("+columns+")")
	return err == nil, err
}

// balancedAnd stays within SQLite's limit on the depth of an expression.
func balancedAnd(conditions []string) string {
	if len(conditions) == 1 {
		return conditions[0]
	}
	half := len(conditions) / 2
	return "(" + balancedAnd(conditions[:half]) + ") AND (" + balancedAnd(conditions[half:]) + ")"
}
