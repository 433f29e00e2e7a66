package sqlserver

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/dialect/sqlserver"
	"tailrace/internal/fault"
)

const reasonUnknownPast = "a row came and went while Tailrace was not polling, and Change Tracking does not say whether it had existed before"

func trackedChanges(t *table) string { return "CHANGETABLE(CHANGES " + t.SQL() + ", @p1) AS c" }

// drain writes the way from a version to the latest view.
func (p *poller) drain(ctx context.Context, feed *capture.Feed, active []*table, from int64) error {
	tables, err := p.latest.changed(ctx, active, trackedChanges, from)
	if err != nil {
		return err
	}
	for _, t := range tables {
		d := &drainer{poller: p, table: t, feed: feed, from: from}
		if err = d.run(ctx); fault.IsTable(err) && !isGone(err) {
			err = d.giveUp(ctx, err)
		}
		if err != nil {
			return fmt.Errorf("read the changes of %s: %w", t, err)
		}
	}
	return nil
}

// drainer writes the net changes of one table.
type drainer struct {
	*poller
	table *table
	feed  *capture.Feed
	from  int64
	// doubts wait to be looked up in the base.
	doubts     []doubt
	doubtBytes int
}

// doubt is a key that changed. Its row is empty if it has none now.
type doubt struct {
	key, row change.Row
	// reborn says that the key was inserted since the last poll.
	reborn bool
}

// giveUp marks the table stale, and goes on with the others if the error has left the snapshot open.
func (d *drainer) giveUp(ctx context.Context, cause error) error {
	var open bool
	if err := d.latest.row(ctx, "SELECT @@TRANCOUNT", []any{&open}); err != nil || !open {
		return errors.Join(cause, err)
	}
	return d.feed.Stale(d.table.defined.ID, cause.Error())
}

func (d *drainer) run(ctx context.Context) error {
	t := d.table
	keyColumns := make([]sqlserver.Column, len(t.Key))
	for i, at := range t.Key {
		keyColumns[i] = t.Columns[at]
	}
	query := fmt.Sprintf("SELECT c.SYS_CHANGE_OPERATION, c.SYS_CHANGE_CREATION_VERSION, CASE WHEN t.%s IS NULL THEN 0 ELSE 1 END, %s, %s FROM %s LEFT JOIN %s AS t ON %s",
		sqlserver.Quote(keyColumns[0].Name), sqlserver.SelectList("c", keyColumns), sqlserver.SelectList("t", t.Columns), trackedChanges(t), t.SQL(),
		dialect.Join(keyColumns, " AND ", func(_ int, c sqlserver.Column) string {
			return fmt.Sprintf("t.%[1]s = c.%[1]s", sqlserver.Quote(c.Name))
		}))
	// A collation lets a key change its spelling and stay the same key.
	needsOld := d.options.WantsWholeRows(t.Schema, t.Name) || slices.ContainsFunc(keyColumns, func(c sqlserver.Column) bool { return c.Collation != "" })
	var (
		operation string
		created   sql.NullInt64
		exists    int64
		key, row  []byte
	)
	fields := slices.Concat([]any{&operation, &created, &exists}, sqlserver.Fields(keyColumns, &key), sqlserver.Fields(t.Columns, &row))
	err := sqlserver.Each(ctx, d.latest, query, fields, func() error {
		defer func() { key, row = key[:0], row[:0] }()
		switch {
		case exists == 0:
			row = row[:0]
		case operation == "I":
			return d.feed.Insert(t.defined.ID, row)
		case !needsOld:
			return d.feed.Update(t.defined.ID, nil, row)
		}
		d.doubts = append(d.doubts, doubt{bytes.Clone(key), bytes.Clone(row), created.Int64 > d.from})
		if d.doubtBytes += len(row); len(d.doubts) < keysPerLookup && d.doubtBytes < dialect.ReadChunk {
			return nil
		}
		return d.resolve(ctx)
	}, d.from)
	if err != nil {
		return err
	}
	return d.resolve(ctx)
}

func (d *drainer) resolve(ctx context.Context) error {
	doubts, id := d.doubts, d.table.defined.ID
	if d.doubts, d.doubtBytes = doubts[:0], 0; len(doubts) == 0 {
		return nil
	}
	if d.base == nil {
		return d.guess(doubts)
	}
	keys := make([]change.Row, len(doubts))
	for i := range doubts {
		keys[i] = doubts[i].key
	}
	err := d.base.find(ctx, d.table.Table, keys, func(i int, old change.Row) error {
		row := doubts[i].row
		if doubts[i].row = nil; len(row) == 0 {
			return d.feed.Delete(id, old)
		}
		return d.feed.Update(id, old, row)
	})
	if errors.Is(err, capture.ErrTableChanged) {
		return d.guess(doubts)
	}
	if sqlserver.ErrorNumber(err) != 0 {
		// The error may have ended the base's snapshot, so the poll is repeated without it.
		d.retire(ctx, d.base)
		d.base = nil
		return errResurvey
	}
	for i := 0; i < len(doubts) && err == nil; i++ {
		if len(doubts[i].row) > 0 {
			err = d.feed.Insert(id, doubts[i].row)
		}
	}
	return err
}

// guess does without old rows. A target that does not find a key has the table reloaded.
func (d *drainer) guess(doubts []doubt) (err error) {
	t := d.table
	for i := 0; i < len(doubts) && err == nil; i++ {
		switch doubt := doubts[i]; {
		case len(doubt.row) > 0:
			err = d.feed.Update(t.defined.ID, nil, doubt.row)
		case doubt.reborn:
			err = fault.Table(reasonUnknownPast)
		default:
			cells := slices.Repeat([]change.Cell{change.Absent}, len(t.Columns))
			for i, cell := range doubt.key.Cells(nil) {
				cells[t.Key[i]] = cell
			}
			err = d.feed.Delete(t.defined.ID, appendRow(nil, cells))
		}
	}
	return err
}
