package client

import (
	"context"
	"fmt"
	"math/big"
	"slices"
	"strconv"

	"tailrace/internal/dialect/mysql"
	"tailrace/internal/dialect/mysql/schema"
)

const (
	leastPartRows  = 25_000
	partsPerReader = 4
)

// ranges returns conditions on the key's first column that together select each
// row once, and the server's estimate of the rows.
func (c *Conn) ranges(ctx context.Context, table *schema.Table, readers int) (conditions []string, rows int64, err error) {
	estimate, err := c.Query(ctx, "EXPLAIN "+c.traditional()+"SELECT 1 FROM "+Qualified(table.Name))
	if err != nil {
		return nil, 0, err
	}
	rowsColumn := 9
	if c.Server.MariaDB {
		rowsColumn = 8
	}
	rows, _ = strconv.ParseInt(estimate[0][rowsColumn], 10, 64)
	count := min(rows/leastPartRows, int64(partsPerReader*readers))
	if table.Key() == nil || readers == 1 || count < 2 {
		return []string{"TRUE"}, rows, nil
	}
	first := &table.Columns[table.Key()[0]]
	column, from := mysql.Quote(first.Name), Qualified(table.Name)
	var bounds []string
	switch {
	case first.IntegerBytes() > 0:
		bounds, err = c.evenBounds(ctx, column, from, count)
	case slices.Contains([]string{"char", "varchar", "binary", "varbinary"}, first.Base):
		literal := fmt.Sprintf("CONCAT('_', CHARSET(%[1]s), ' x''', HEX(%[1]s), '''')", column)
		bounds, err = c.walkedBounds(ctx, column, literal, from, rows/count)
	case slices.Contains([]string{"date", "datetime", "uuid"}, first.Base):
		bounds, err = c.walkedBounds(ctx, column, "CONCAT('''', "+column+", '''')", from, rows/count)
	}
	above := "TRUE"
	for _, bound := range bounds {
		conditions = append(conditions, above+" AND "+column+" <= "+bound)
		above = column + " > " + bound
	}
	return append(conditions, above), rows, err
}

func (c *Conn) traditional() string {
	if c.Server.MariaDB {
		return ""
	}
	return "FORMAT=TRADITIONAL "
}

func (c *Conn) evenBounds(ctx context.Context, column, from string, count int64) (bounds []string, err error) {
	ends, err := c.QueryRow(ctx, fmt.Sprintf("SELECT MIN(%[1]s), MAX(%[1]s) FROM %[2]s", column, from))
	if err != nil {
		return nil, err
	}
	bound, hasRows := new(big.Int).SetString(ends[0], 10)
	if !hasRows {
		return nil, nil
	}
	step, _ := new(big.Int).SetString(ends[1], 10)
	step.Sub(step, bound).Quo(step, big.NewInt(count))
	for range count - 1 {
		bounds = append(bounds, bound.Add(bound, step).String())
	}
	return slices.Compact(bounds), nil
}

// walkedBounds has the server step through the index, since only it knows the collation.
func (c *Conn) walkedBounds(ctx context.Context, column, literal, from string, stride int64) (bounds []string, err error) {
	for above := "TRUE"; ; {
		rows, err := c.Query(ctx, fmt.Sprintf("SELECT %s FROM %s WHERE %s ORDER BY %s LIMIT 1 OFFSET %d", literal, from, above, column, stride))
		if err != nil || len(rows) == 0 {
			return bounds, err
		}
		bounds, above = append(bounds, rows[0][0]), column+" > "+rows[0][0]
	}
}
