package demo

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"tailrace/internal/status"
)

// display redraws a panel on a terminal, and elsewhere prints a line a second.
func (d *Demo) display(ctx context.Context, shop *sql.DB, board *status.Board) error {
	interval := time.Second
	if d.Redraws {
		interval /= 10
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	drawn := 0
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		var orders, cents int64
		if err := shop.QueryRow("SELECT count(*), sum(total_cents) FROM orders").Scan(&orders, &cents); err != nil {
			return err
		}
		lines := panel(orders, cents, board.Report())
		if ctx.Err() != nil {
			return nil
		}
		if !d.Redraws {
			fmt.Fprintln(d.Out, strings.Join(strings.Fields(lines[0]+"; "+lines[1]), " "))
			continue
		}
		const upAndErase = "\x1b[A\x1b[K"
		fmt.Fprint(d.Out, "\r"+strings.Repeat(upAndErase, drawn)+strings.Join(lines, "\n")+"\n")
		drawn = len(lines)
	}
}

// panel has a line for each database, and then the tables.
func panel(orders, cents int64, report status.Report) []string {
	warehouse := status.Subscriber{State: status.Starting}
	if len(report.Subscribers) > 0 {
		warehouse = report.Subscribers[0]
	}
	const row = "  %-10s %-8s %11s %16s"
	var changes int64
	tables := []string{"", fmt.Sprintf(row, "TABLE", "STATE", "ROWS LOADED", "CHANGES APPLIED")}
	for _, table := range warehouse.Tables {
		changes += table.Changes
		tables = append(tables, fmt.Sprintf(row, table.Name, table.State, humanize.Comma(table.RowsLoaded), humanize.Comma(table.Changes)))
	}
	return append([]string{
		fmt.Sprintf("  shop:      %s orders worth $%s.%02d", humanize.Comma(orders), humanize.Comma(cents/100), cents%100),
		fmt.Sprintf("  warehouse: %s, %s changes applied, %.0f ms behind", warehouse.State, humanize.Comma(changes), 1000*warehouse.LagSeconds),
	}, tables...)
}
