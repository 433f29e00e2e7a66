package demo

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
)

// compareTable reads a table from both databases through their own drivers, and returns its number of rows.
func compareTable(ctx context.Context, shop, warehouse *sql.DB, table string) (int, error) {
	want, err := readTable(ctx, shop, table)
	if err != nil {
		return 0, fmt.Errorf("read %s in the shop: %w", table, err)
	}
	got, err := readTable(ctx, warehouse, table)
	if err != nil {
		return 0, fmt.Errorf("read %s in the warehouse: %w", table, err)
	}
	if !slices.EqualFunc(want, got, slices.Equal) {
		return 0, fmt.Errorf("%s differs between the shop (%d rows) and the warehouse (%d rows)", table, len(want), len(got))
	}
	return len(want), nil
}

func readTable(ctx context.Context, db *sql.DB, table string) ([][]sql.NullString, error) {
	rows, err := db.QueryContext(ctx, "SELECT * FROM "+table+" ORDER BY CAST(id AS BIGINT)")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	var all [][]sql.NullString
	destinations := make([]any, len(columns))
	for rows.Next() {
		row := make([]sql.NullString, len(columns))
		for i := range row {
			destinations[i] = &row[i]
		}
		if err := rows.Scan(destinations...); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}
