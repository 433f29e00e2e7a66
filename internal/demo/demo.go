// Package demo streams a small SQLite shop into a warehouse while the shop takes orders.
package demo

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"tailrace/config"
	"tailrace/internal/daemon"
	"tailrace/internal/dialect/sqlite"
	"tailrace/internal/fault"
	"tailrace/internal/status"
	"tailrace/internal/web"
)

// Demo is one showing.
type Demo struct {
	// Dir gets both databases and the state. It must be new or empty.
	Dir      string
	Duration time.Duration
	Engines  daemon.Engines
	// Warehouse is config.DuckDB or config.SQLite, and names a database/sql driver too.
	Warehouse string
	Logger    *slog.Logger
	Out       io.Writer
	// Redraws says that Out is a terminal.
	Redraws bool
}

// Run ends by comparing the two databases. Ending ctx only closes the shop early.
func (d *Demo) Run(ctx context.Context) error {
	if entries, _ := os.ReadDir(d.Dir); len(entries) > 0 {
		return fault.Usage("%s is not empty: name a new directory", d.Dir)
	}
	if err := os.MkdirAll(d.Dir, 0o750); err != nil {
		return err
	}
	cfg, err := config.ForPair("sqlite:"+filepath.Join(d.Dir, "shop.db"), d.Warehouse+":"+filepath.Join(d.Dir, "warehouse."+d.Warehouse),
		config.PairOptions{StateDir: filepath.Join(d.Dir, "state")})
	if err != nil {
		return err
	}
	shop, err := sqlite.Open(cfg.Sources[0].Path(), sqlite.OpenOptions{
		Create: true, BusyTimeout: time.Minute, Pragmas: []string{"journal_mode(WAL)", "synchronous(NORMAL)"},
	})
	if err != nil {
		return err
	}
	defer shop.Close()
	if _, err := shop.Exec(shopSQL); err != nil {
		return fmt.Errorf("create the shop: %w", err)
	}
	fmt.Fprintf(d.Out, "A shop takes orders for %s, and Tailrace keeps its warehouse current, as with:\n\n", d.Duration)
	fmt.Fprintf(d.Out, "  tailrace sync sqlite:shop.db %s:warehouse.%[1]s\n\n", d.Warehouse)
	if err := d.stream(ctx, cfg, shop); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	if err := d.daemon(cfg).Once(ctx); err != nil {
		return err
	}
	if err := d.compare(ctx, shop, cfg.Subscribers[0].Path()); err != nil {
		return err
	}
	fmt.Fprintf(d.Out, "\nNow with a database of your own (postgres://, mysql:// or sqlite:):\n\n")
	fmt.Fprintf(d.Out, "  tailrace sync postgres://USER@HOST/DATABASE %s:warehouse.%[1]s\n", d.Warehouse)
	return nil
}

func (d *Demo) daemon(cfg *config.Config) *daemon.Daemon {
	return &daemon.Daemon{Config: cfg, Engines: d.Engines, Logger: d.Logger, Board: new(status.Board)}
}

// stream runs the shop, the daemon and the display side by side.
func (d *Demo) stream(ctx context.Context, cfg *config.Config, shop *sql.DB) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer time.AfterFunc(d.Duration, stop).Stop()
	group, ctx := errgroup.WithContext(ctx)
	running := d.daemon(cfg)
	console, err := web.Listen(running.Board, func() *config.Config { return cfg }, d.Logger)
	if err != nil {
		return err
	}
	defer console.Start()()
	fmt.Fprintf(d.Out, "Watch it at %s (for longer with --duration 5m).\n\n", console.URL())
	group.Go(func() error { return running.Run(ctx) })
	group.Go(func() error { return trade(ctx, shop) })
	group.Go(func() error { return d.display(ctx, shop, running.Board) })
	if err := group.Wait(); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

func (d *Demo) compare(ctx context.Context, shop *sql.DB, warehousePath string) error {
	warehouse, err := sql.Open(d.Warehouse, warehousePath)
	if err != nil {
		return err
	}
	defer warehouse.Close()
	fmt.Fprint(d.Out, "\nThe shop has closed. Comparing every cell of both databases:\n\n")
	for _, table := range shopTables {
		rows, err := compareTable(ctx, shop, warehouse, table)
		if err != nil {
			return err
		}
		fmt.Fprintf(d.Out, "  %-10s %7s rows  equal\n", table, humanize.Comma(int64(rows)))
	}
	return nil
}
