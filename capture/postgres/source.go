// Package postgres captures a PostgreSQL database from its write-ahead log,
// through a publication and a logical replication slot.
package postgres

import (
	"context"
	"sync"

	"github.com/jackc/pgx/v5"

	"tailrace/capture"
	"tailrace/change"
	pg "tailrace/internal/dialect/postgres"
)

// Source is a [capture.Source].
type Source struct {
	capture.Meter
	options capture.Options
	// name is that of the publication and of the slot, and the prefix of markers.
	name string

	// started is closed once a slot exists.
	started chan struct{}
	start   sync.Once

	mu sync.Mutex
	// epoch is that of the slot's positions.
	epoch uint32
	// staleBy holds the LSN of the last survey that found each table stale or pruned.
	staleBy map[change.TableID]LSN
	// unstreamed are the tables that are refreshed when their contents change.
	unstreamed []unstreamedTable
	// doubts counts, by table, the snapshots that saw other contents than the log knows of.
	doubts map[uint32]int
}

// New does not connect.
func New(options capture.Options) capture.Source {
	return &Source{
		options: options,
		name:    change.OwnPrefix + "_" + options.Pipeline,
		started: make(chan struct{}),
		staleBy: map[change.TableID]LSN{},
		doubts:  map[uint32]int{},
	}
}

// Export needs no right but to read the tables, and works on a standby.
func (src *Source) Export(ctx context.Context) (capture.Snapshot, change.Catalog, error) {
	return pg.Export(ctx, src.options)
}

// connect opens a session for statements that are seldom repeated, so none takes a round trip to be prepared.
// Nor do they wait for a synchronous standby.
func (src *Source) connect(ctx context.Context) (*pgx.Conn, error) {
	config, err := pg.Config(src.options.URL, map[string]string{"synchronous_commit": "local"})
	if err != nil {
		return nil, err
	}
	config.DefaultQueryExecMode = pgx.QueryExecModeExec
	return pg.ConnectConfig(ctx, config)
}
