package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
	"tailrace/jobs/spec"
)

const progressVersion = 1

// progressRow is a row of a table at the target, in which a step notes how far it is. It commits with the step's rows.
type progressRow struct {
	table    *dialect.Table
	id, step string
	// absent says that it was not there when last read, and has not been stored since.
	absent bool
}

func (s session) ensureProgress(ctx context.Context) (*dialect.Table, error) {
	columns := []change.Column{column("id", change.Text), column("step", change.Text), column("progress", change.Text), column("version", change.Int64)}
	columns[0].Type.Length = 64
	table, err := s.plan(ctx, &change.Table{Columns: columns, Key: []int{0}}, dialect.Name{Table: change.OwnPrefix + "_jobs"})
	if err != nil {
		return nil, err
	}
	return table, s.ensure(ctx, table)
}

// progressTable makes the table outside any transaction, since those of parallel steps would conflict over it.
func (db *database) progressTable(ctx context.Context) (table *dialect.Table, err error) {
	db.creating.Lock()
	defer db.creating.Unlock()
	err = db.use(ctx, nil, func(s session) error {
		table, err = s.ensureProgress(ctx)
		return err
	})
	return table, err
}

// openProgress decodes the row into value, if it exists.
func (f *frame) openProgress(ctx context.Context, s session, value any, subject ...string) (*progressRow, error) {
	ensure := s.progressTable
	if s.syntax.OneSession {
		ensure = s.ensureProgress
	}
	table, err := ensure(ctx)
	if err != nil {
		return nil, err
	}
	row := &progressRow{table: table, id: dialect.OwnName("step", append(subject, f.spec.Name())...), step: f.spec.Name() + "/" + f.path}
	if err := row.await(ctx, s); err != nil {
		return nil, err
	}
	return row, row.load(ctx, s, value)
}

func (p *progressRow) load(ctx context.Context, s session, value any) error {
	stored, err := s.Query(ctx, "SELECT version, progress FROM "+p.where(s))
	if p.absent = len(stored) == 0; !p.absent && (stored[0][0] != strconv.Itoa(progressVersion) || json.Unmarshal([]byte(stored[0][1]), value) != nil) {
		err = fmt.Errorf("the row %s of %s is damaged, or a newer Tailrace wrote it", p.id, p.table.Name)
	}
	return err
}

func (p *progressRow) where(s session) string {
	return p.table.Name.SQL(s) + " WHERE id = '" + p.id + "'"
}

// await waits for a server that is still committing the row for a connection that was lost.
func (p *progressRow) await(ctx context.Context, s session) error {
	if s.endpoint.Path() != "" {
		return nil
	}
	_, err := s.Exec(ctx, "UPDATE "+p.table.Name.SQL(s)+" SET version = version WHERE id = '"+p.id+"'")
	return err
}

func (p *progressRow) clear(ctx context.Context, s session) error {
	_, err := s.Exec(ctx, "DELETE FROM "+p.where(s))
	return err
}

// store lets the key refuse a row that has appeared unread, since PostgreSQL cannot await one that is new.
func (p *progressRow) store(ctx context.Context, s session, value any) error {
	encoded, err := json.Marshal(value)
	if err == nil && !p.absent {
		err = p.clear(ctx, s)
	}
	if err != nil {
		return err
	}
	row := change.AppendCell(change.AppendCell(change.AppendCell(change.BeginRow(nil, len(p.table.Columns)), p.id), p.step), encoded)
	err = s.Append(ctx, p.table, change.Rows(change.AppendInt(row, change.Int64, progressVersion)).Reader())
	if p.absent && fault.IsTable(err) {
		return fmt.Errorf("%w: if an earlier try has committed late, run the job again to go on after it", err)
	}
	p.absent = false
	return err
}

// prefix is the first rows of an output.
type prefix struct {
	Rows int64 `json:"rows"`
	// Digest does not depend on their order.
	Digest uint64 `json:"digest"`
}

// checkpoint commits every so many rows. In a rerun it passes over those that are committed, and proves that they are the same.
type checkpoint struct {
	*target
	row             *progressRow
	committed, seen prefix
	uncommitted     int64
}

func (t *target) loadCheckpoint(ctx context.Context, s session, w *spec.Write) (c *checkpoint, err error) {
	if t.shared.covers(t.db) {
		return nil, errors.New("commit_every cannot stand within the transaction of a parent job")
	}
	c = &checkpoint{target: t}
	which := strconv.Itoa(slices.Index(t.step.Write, w))
	if t.step.Copy != nil && w == t.step.Rejects { // All of a copy's tables may share it.
		which += t.items["table"].String()
	}
	c.row, err = t.openProgress(ctx, s, &c.committed, t.path, t.table.Name.String(), which)
	t.publishers = append(t.publishers, publisher{t.db, rankRows, func(s session) error { return c.row.clear(ctx, s) }})
	if c.committed.Rows > 0 {
		t.Logger.Info("going on after the committed rows", "step", t.path, "table", t.table.Name.String(), "rows", c.committed.Rows)
	}
	return c, err
}

func (c *checkpoint) write(ctx context.Context, s session, batch change.Rows, write func(context.Context, session, change.Rows) error) error {
	skipped := 0
	for row := range batch.All() {
		c.seen = prefix{c.seen.Rows + 1, c.seen.Digest + xxhash.Sum64(row)}
		if c.seen.Rows > c.committed.Rows {
			c.uncommitted++
		} else if skipped += len(row); c.seen.Rows == c.committed.Rows && c.seen != c.committed {
			return c.differs()
		}
	}
	if skipped == len(batch) {
		return nil
	}
	// Another output may commit the transaction, so the row is kept current.
	if err := write(ctx, s, batch[skipped:]); err != nil {
		return err
	}
	if err := c.row.store(ctx, s, c.seen); err != nil || c.uncommitted < int64(c.step.CommitEvery) {
		return err
	}
	if err := s.Commit(ctx); err != nil {
		return err
	}
	c.uncommitted = 0
	return s.Begin(ctx)
}

func (c *checkpoint) finish(context.Context) error {
	if c.seen.Rows < c.committed.Rows {
		return c.differs()
	}
	if c.mode != spec.Upsert {
		c.count(Counts{Inserted: -c.committed.Rows}) // They were given to the sink, but not written.
	}
	return nil
}

func (c *checkpoint) differs() error {
	return fmt.Errorf("an earlier run committed %d rows to %s, and this run does not begin with the same: restore the input and give it a fixed order, "+
		"or take those rows out and run DELETE FROM %s", c.committed.Rows, c.table.Name, c.row.where(session{database: c.db}))
}
