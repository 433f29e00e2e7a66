package postgres

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pglogrepl"

	"tailrace/capture"
	"tailrace/change"
	pg "tailrace/internal/dialect/postgres"
)

// cut is a snapshot that sees exactly the transactions that end at or below lsn.
type cut struct {
	*pg.Snapshot
	source *Source
	epoch  uint32
	lsn    LSN
}

// Snapshot takes the one that a temporary slot exports: an ordinary snapshot is no prefix of the WAL.
func (src *Source) Snapshot(ctx context.Context) (capture.Snapshot, error) {
	select {
	case <-src.started:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	src.mu.Lock()
	taken := &cut{source: src, epoch: src.epoch}
	src.mu.Unlock()
	sender, err := pg.Connect(ctx, src.options.URL, replicationSettings)
	if err != nil {
		return nil, fmt.Errorf("open a replication connection: %w", err)
	}
	// The slot goes with its connection, so it retains no WAL during the load.
	defer pg.Close(sender)
	var slot pglogrepl.CreateReplicationSlotResult
	err = src.namingBlockers(ctx, sender, func() (err error) {
		options := pglogrepl.CreateReplicationSlotOptions{Temporary: true, SnapshotAction: "EXPORT_SNAPSHOT"}
		slot, err = pglogrepl.CreateReplicationSlot(ctx, sender.PgConn(), src.temporarySlotName(), "pgoutput", options)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("create a temporary replication slot: %w", pg.Classify(err))
	}
	if taken.lsn, err = pglogrepl.ParseLSN(slot.ConsistentPoint); err != nil {
		return nil, err
	}
	if taken.Snapshot, err = pg.Take(ctx, src.options, slot.SnapshotName); err != nil {
		return nil, err
	}
	if err := src.raiseDoubts(ctx, taken.Snapshot); err != nil {
		taken.Close()
		return nil, err
	}
	return taken, nil
}

func (src *Source) temporarySlotName() string {
	return src.name + "_" + strings.ToLower(rand.Text()[:8])
}

func (c *cut) Contains(encoded change.Position) bool {
	p, err := decodePosition(encoded)
	return err == nil && (p.epoch < c.epoch || p.epoch == c.epoch && p.lsn <= c.lsn)
}

func (c *cut) Split(ctx context.Context, table *change.Table) ([]capture.Part, error) {
	if err := c.vouchFor(ctx, table); err != nil {
		return nil, err
	}
	return c.Snapshot.Split(ctx, table)
}

func (c *cut) Resplit(ctx context.Context, table *change.Table, ranges []string) ([]capture.Part, error) {
	if err := c.vouchFor(ctx, table); err != nil {
		return nil, err
	}
	return c.Snapshot.Resplit(ctx, table, ranges)
}

// vouchFor refuses a table that DDL made stale after the cut: that is put in the log
// when it is noticed, which can be at a position that the cut contains. It also
// refuses a partition that is not published yet, whose rows a backfill would repeat.
func (c *cut) vouchFor(ctx context.Context, table *change.Table) error {
	known, err := decodeCaptured(table)
	if err != nil {
		return err
	}
	relation, err := relationIn(ctx, c.Snapshot, table)
	if err != nil {
		return err
	}
	c.source.mu.Lock()
	overtaken := c.source.staleBy[table.ID] > c.lsn
	c.source.mu.Unlock()
	if overtaken || slices.ContainsFunc(relation.Leaves, func(leaf *pg.Relation) bool { return known.origin.leaf(leaf.OID) == nil }) {
		return capture.ErrTableChanged
	}
	return nil
}

// relationIn also tells a column from a dropped one of the same name and type.
func relationIn(ctx context.Context, snapshot *pg.Snapshot, table *change.Table) (*pg.Relation, error) {
	relation, err := snapshot.Relation(ctx, table)
	if err == nil && !slices.EqualFunc(relation.Attributes, table.Columns, func(a *pg.Attribute, c change.Column) bool {
		return change.ColumnID(a.Number) == c.ID
	}) {
		return nil, capture.ErrTableChanged
	}
	return relation, err
}
