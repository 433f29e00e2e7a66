package client

import (
	"context"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tailrace/change"
	"tailrace/internal/dialect/mysql"
	"tailrace/internal/dialect/mysql/schema"
)

const (
	leastPartRows = 10_000
	// mostPartRows bounds the work that an interrupted load repeats, and how long DDL waits.
	mostPartRows   = 1_000_000
	partsPerReader = 4
	rangeVersion   = 1
)

// keyRange selects rows by the key's first column. As JSON it is [capture.Part.Range].
type keyRange struct {
	Version int `json:"version"`
	// Order is what the bounds' meaning depends on.
	Order string `json:"order,omitempty"`
	// Above and Through are literals, or empty for no bound.
	Above   string `json:"above,omitempty"`
	Through string `json:"through,omitempty"`
	// Of is the number of ranges in the table.
	Of int `json:"of"`
}

var boundPattern = regexp.MustCompile(`^(|-?\d+|_\w+ x'[0-9A-F]*'|'[0-9a-f :.-]+')$`)

// wellFormed keeps whoever can write at a target from having SQL run at the source.
func (k keyRange) wellFormed() bool {
	bounded := k.Above+k.Through != ""
	return k.Version == rangeVersion && boundPattern.MatchString(k.Above) && boundPattern.MatchString(k.Through) && (k.Order != "" || !bounded)
}

func orderOf(table *schema.Table) string {
	if table.Key() == nil {
		return ""
	}
	first := &table.Columns[table.Key()[0]]
	return strings.Join([]string{first.Name, first.Base, first.Charset, first.Collation}, " ")
}

func (k keyRange) condition(table *schema.Table) string {
	condition := "TRUE"
	for _, limit := range [][2]string{{" > ", k.Above}, {" <= ", k.Through}} {
		if operator, bound := limit[0], limit[1]; bound != "" {
			condition += " AND " + mysql.Quote(table.Columns[table.Key()[0]].Name) + operator + bound
		}
	}
	return condition
}

func (c *Conn) estimateRows(name schema.Name, rows *int64) Step {
	explain, rowsColumn := "EXPLAIN FORMAT=TRADITIONAL", 9
	if c.Server.MariaDB {
		explain, rowsColumn = "EXPLAIN", 8
	}
	return Step{SQL: explain + " SELECT 1 FROM " + Qualified(name), Row: func(plan [][]byte) error {
		*rows, _ = strconv.ParseInt(string(plan[rowsColumn]), 10, 64) // It is NULL for a table that is known to be empty.
		return nil
	}}
}

// rangesOf returns ranges that together select each row once.
func rangesOf(table *schema.Table, bounds []string) (ranges []keyRange) {
	above := ""
	for _, through := range append(bounds, "") {
		ranges, above = append(ranges, keyRange{rangeVersion, orderOf(table), above, through, len(bounds) + 1}), through
	}
	return ranges
}

// bounds cut a table that has a key into about count ranges.
func (c *Conn) bounds(ctx context.Context, table *schema.Table, rows, count int64) ([]string, error) {
	first := &table.Columns[table.Key()[0]]
	column, from := mysql.Quote(first.Name), Qualified(table.Name)
	switch {
	case first.IntegerBytes() > 0:
		return c.evenBounds(ctx, column, from, count)
	case slices.Contains([]string{"char", "varchar", "binary", "varbinary"}, first.Base):
		literal := fmt.Sprintf("CONCAT('_', CHARSET(%[1]s), ' x''', HEX(%[1]s), '''')", column)
		return c.walkedBounds(ctx, column, literal, from, rows/count)
	case slices.Contains([]string{"date", "datetime", "uuid"}, first.Base):
		return c.walkedBounds(ctx, column, "CONCAT('''', "+column+", '''')", from, rows/count)
	default:
		return nil, nil
	}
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
		if err != nil || len(rows) == 0 || namesNoDay(rows[0][0]) {
			return bounds, err
		}
		bounds, above = append(bounds, rows[0][0]), column+" > "+rows[0][0]
	}
}

// namesNoDay reports whether a literal is a date that the server stores but cannot compare with.
func namesNoDay(literal string) bool {
	day, _, _ := strings.Cut(strings.Trim(literal, "'"), " ")
	cell, err := change.AppendParsed(nil, change.Date, []byte(day))
	return err == nil && change.Date.OffCalendar(change.Cell(cell).Value())
}
