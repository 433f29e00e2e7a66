package postgres

import (
	"context"
	"fmt"
	"maps"
	"slices"

	pg "tailrace/internal/dialect/postgres"
)

// Installed lists the slot, the publication and the replica identities that were replaced.
func (src *Source) Installed(ctx context.Context) ([]string, error) {
	conn, err := src.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer pg.Close(conn)
	slot, err := src.readSlot(ctx, conn)
	if err != nil {
		return nil, err
	}
	known, err := src.readPublication(ctx, conn)
	if err != nil {
		return nil, fmt.Errorf("look up the publication: %w", err)
	}
	var lines []string
	if slot.exists {
		lines = append(lines, "replication slot "+src.name+", which retains WAL while Tailrace is stopped")
	}
	if known.exists {
		lines = append(lines, "publication "+src.name)
	}
	if len(known.priors) == 0 {
		return lines, nil
	}
	widened, err := pg.Collect[struct{ Line string }](ctx, conn,
		"SELECT 'REPLICA IDENTITY FULL on ' || oid::regclass FROM pg_class WHERE oid = ANY ($1) AND relreplident = 'f' ORDER BY 1",
		slices.Collect(maps.Keys(known.priors)))
	if err != nil {
		return nil, fmt.Errorf("look up the replica identities: %w", err)
	}
	for _, table := range widened {
		lines = append(lines, table.Line)
	}
	return lines, nil
}

// Teardown drops the publication last, since its comment says what to put back.
func (src *Source) Teardown(ctx context.Context) error {
	conn, err := src.connect(ctx)
	if err != nil {
		return err
	}
	defer pg.Close(conn)
	slot, err := src.awaitIdleSlot(ctx, conn)
	if err == nil && slot.exists {
		err = src.dropSlot(ctx, conn)
	}
	if err != nil {
		return err
	}
	known, err := src.readPublication(ctx, conn)
	if err != nil || !known.exists {
		return err
	}
	for _, relation := range slices.Sorted(maps.Keys(known.priors)) {
		err := src.release(ctx, conn, known, relation)
		for pause := firstRetry; pg.IsBusy(err) && pause < longestRetry/4 && sleep(ctx, pause) == nil; pause *= 2 {
			err = src.release(ctx, conn, known, relation)
		}
		if err != nil {
			return fmt.Errorf("%w; teardown can be run again, also by the table's owner", pg.Classify(err))
		}
	}
	if _, err := conn.Exec(ctx, "DROP PUBLICATION "+pg.Quote(src.name)); err != nil {
		return fmt.Errorf("drop the publication %s: %w", src.name, pg.Classify(err))
	}
	return nil
}
