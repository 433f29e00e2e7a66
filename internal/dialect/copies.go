package dialect

import (
	"context"
	"fmt"
	"strconv"

	"tailrace/change"
)

// StageColumns names columns c0, c1 and so on, which no further staged column can clash with.
func StageColumns(columns []Column) []Column {
	staged := make([]Column, len(columns))
	for i, column := range columns {
		column.Name = "c" + strconv.Itoa(i)
		staged[i] = column
	}
	return staged
}

// CopyRemover implements [Bulk.RemoveCopies] for engines that give each row an address.
type CopyRemover struct {
	// RowID is the pseudo-column with that address.
	RowID string
	// Equal is the condition that row t is exactly row s, whose columns are those of [StageColumns].
	Equal string
}

// StagedExec is [Bulk.ExecStaged].
type StagedExec func(ctx context.Context, columns []Column, rows change.Rows, statement func(relation string) string) (int64, error)

// Remove deletes the copies.
func (r CopyRemover) Remove(ctx context.Context, exec StagedExec, q Quoter, table *Table, rows change.Rows) (int64, error) {
	count := Column{Name: "copies", Type: change.Type{Kind: change.Int64}, SQL: "BIGINT"}
	serial := Column{Name: "serial", Type: count.Type, SQL: count.SQL}
	var numbered []byte
	for row := range rows.All() {
		start := len(numbered)
		numbered = append(change.BeginRow(numbered, row.Count()+1), row.Body()...)
		numbered = change.AppendInt(numbered, change.Int64, int64(start))
	}
	return exec(ctx, append(StageColumns(table.Columns), count, serial), numbered, func(relation string) string {
		return fmt.Sprintf(`DELETE FROM %[1]s WHERE %[2]s IN (SELECT address FROM (
			SELECT t.%[2]s AS address, s.copies, row_number() OVER (PARTITION BY s.serial) AS nth
			FROM %[1]s AS t JOIN %[3]s ON %[4]s) AS found WHERE nth <= copies)`, table.Name.SQL(q), r.RowID, relation, r.Equal)
	})
}
