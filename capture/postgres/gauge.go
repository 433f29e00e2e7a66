package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"tailrace/capture"
	pg "tailrace/internal/dialect/postgres"
)

const walPageSize = 8192

// gauge is a [capture.Gauge] whose marks are LSNs.
type gauge struct {
	source *Source
	conn   *pgx.Conn
}

// OpenGauge implements [capture.Gauged].
func (src *Source) OpenGauge(ctx context.Context) (capture.Gauge, error) {
	conn, err := pg.Connect(ctx, src.options.URL, nil)
	return gauge{src, conn}, err
}

func (g gauge) Close() { pg.Close(g.conn) }

func (g gauge) Read(ctx context.Context, reached uint64) (capture.Reading, error) {
	slot, err := g.source.readSlot(ctx, g.conn)
	if err != nil || slot.head == 0 {
		return capture.Reading{}, err
	}
	reading := capture.Reading{End: uint64(slot.head)}
	// The server flushes whole pages of an open transaction, and the stream cannot pass the record that this cuts in two.
	if reading.End%walPageSize == 0 {
		reading.End -= walPageSize
	}
	if slot.restart != 0 {
		read := min(max(LSN(reached), slot.confirmed), slot.head)
		reading.Unread, reading.Retained = new(int64(slot.head-read)), new(int64(slot.head-min(slot.restart, slot.head)))
	}
	return reading, nil
}
