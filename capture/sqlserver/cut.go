package sqlserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/dialect/sqlserver"
	"tailrace/internal/fault"
)

const (
	// longestLock bounds one try at a cut, during which the application's writes wait.
	longestLock = 2 * time.Second
	// The pause between tries doubles.
	firstCutPause, lastCutPause = 250 * time.Millisecond, 10 * time.Second
)

// mark raises the counter. Its row's lock makes marks commit in the order of their numbers.
func (c *cdc) mark(ctx context.Context, s *session) (serial int64, err error) {
	statement := "UPDATE " + c.marksTable() + " SET serial = CASE WHEN serial > @p1 THEN serial ELSE @p1 END + 1 OUTPUT inserted.serial"
	if err := s.row(ctx, statement, []any{&serial}, c.highestMark.Load()); err != nil {
		return 0, fmt.Errorf("write a mark: %w", err)
	}
	if serial == 0 {
		return 0, fault.Setting("the row of %s was deleted: insert (1, 0) into it", c.marksTable())
	}
	c.noteMark(serial)
	return serial, nil
}

func (c *cdc) noteMark(serial int64) {
	for known := c.highestMark.Load(); known < serial && !c.highestMark.CompareAndSwap(known, serial); {
		known = c.highestMark.Load()
	}
}

// cut is a snapshot that sees exactly the transactions before a mark.
type cut struct {
	*reader
	mark int64
}

func (c cut) Contains(encoded change.Position) bool {
	p, err := decodePosition(encoded)
	return err == nil && p.mark < c.mark
}

// Snapshot holds a shared lock on every captured table while its readers begin and a
// mark commits. So no writer is under way then, and none need wait for the capture job.
func (c *cdc) Snapshot(ctx context.Context) (_ capture.Snapshot, err error) {
	streamed := c.streamed.Load()
	if streamed == nil {
		return nil, errors.New("capture has not started")
	}
	sessions := make([]*session, max(c.options.Connections, 1))
	defer func() {
		for _, s := range sessions {
			s.close()
		}
	}()
	for i := range sessions {
		if sessions[i], err = connect(ctx, c.options); err != nil {
			return nil, err
		}
	}
	tables, mark, err := c.persistAtCut(ctx, slices.Clone(*streamed), sessions)
	if err != nil {
		return nil, err
	}
	r := newReader(tables, len(sessions))
	// The stream may mark a table stale before it reaches this mark, for what happened after it.
	r.outdated = func(was *table) bool {
		return !slices.ContainsFunc(*c.streamed.Load(), func(t *table) bool { return t.Object == was.Object && t.since == was.since })
	}
	for _, s := range sessions {
		r.put(s)
	}
	sessions = nil
	return cut{r, mark}, nil
}

// persistAtCut returns the tables for which the cut holds.
func (c *cdc) persistAtCut(ctx context.Context, tables []*table, readers []*session) ([]*table, int64, error) {
	var blocked string
	defer func() {
		if blocked != "" {
			c.options.Wait("")
		}
	}()
	for pause := firstCutPause; ; {
		mark, failed, err := c.tryCut(ctx, tables, readers)
		others := slices.DeleteFunc(slices.Clone(tables), func(t *table) bool { return t == failed })
		switch {
		case err == nil || ctx.Err() != nil:
			return tables, mark, cmp.Or(ctx.Err(), err)
		case isBusy(err) || errors.Is(err, context.DeadlineExceeded):
			if blocked = "the captured tables"; failed != nil {
				// Locking it first follows the order in which the application takes its own locks.
				tables, blocked = append([]*table{failed}, others...), failed.String()
			}
			c.options.Wait("a snapshot waits for the transactions that write " + blocked)
		case failed != nil && (fault.IsTable(err) || fault.IsSetting(err)):
			tables = others
			continue
		default:
			return nil, 0, fmt.Errorf("place a snapshot in the stream: %w", err)
		}
		select {
		case <-time.After(pause):
			pause = min(2*pause, lastCutPause)
		case <-ctx.Done():
		}
	}
}

// tryCut returns the table that could not be locked, if that is what failed.
func (c *cdc) tryCut(ctx context.Context, tables []*table, readers []*session) (mark int64, failed *table, err error) {
	for _, s := range readers {
		if err := s.end(ctx); err != nil {
			return 0, nil, err
		}
	}
	locker, err := connect(ctx, c.options)
	if err != nil {
		return 0, nil, err
	}
	defer locker.close()
	if err := locker.exec(ctx, "SET XACT_ABORT ON; BEGIN TRANSACTION"); err != nil {
		return 0, nil, err
	}
	brief, cancel := context.WithTimeout(ctx, longestLock)
	defer cancel()
	captured := slices.DeleteFunc(slices.Clone(tables), func(t *table) bool { return t.instance == nil })
	if locked, err := locker.lock(brief, captured); err != nil {
		return 0, captured[min(locked, len(captured)-1)], err
	}
	for _, s := range readers {
		if err := s.begin(brief, c.marksTable()); err != nil {
			return 0, nil, err
		}
	}
	if mark, err = c.mark(brief, locker); err != nil {
		return 0, nil, err
	}
	return mark, nil, locker.exec(ctx, "COMMIT TRANSACTION")
}

// lock takes all locks in one round trip. Each yields a result, which tells how far it got.
func (s *session) lock(ctx context.Context, tables []*table) (locked int, err error) {
	if len(tables) == 0 {
		return 0, nil
	}
	rows, err := s.QueryContext(ctx, dialect.Join(tables, ";\n", func(_ int, t *table) string { return touch(t.SQL() + " WITH (TABLOCK, HOLDLOCK)") }))
	if err != nil {
		return 0, sqlserver.Classify(err)
	}
	defer rows.Close()
	for more := true; more; more = rows.NextResultSet() {
		for rows.Next() {
			locked++
		}
	}
	if err = sqlserver.Classify(rows.Err()); err == nil && locked != len(tables) {
		err = fmt.Errorf("the server locked %d of %d tables", locked, len(tables))
	}
	return locked, err
}
