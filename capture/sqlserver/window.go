package sqlserver

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"tailrace/internal/dialect/sqlserver"
	"tailrace/internal/fault"
	"tailrace/internal/spool"
	"tailrace/triggers"
)

const (
	commitsPerWindow = 10_000
	inWindow         = " AS c WHERE c.[__$start_lsn] > @p1 AND c.[__$start_lsn] <= @p2"

	commitsQuery    = "SELECT TOP (@p2) m.start_lsn, m.tran_end_time FROM cdc.lsn_time_mapping AS m WHERE m.start_lsn >= @p1 ORDER BY m.start_lsn"
	lastCommitQuery = "SELECT TOP (1) m.start_lsn, m.tran_end_time FROM cdc.lsn_time_mapping AS m ORDER BY m.start_lsn DESC"
	// rewritesQuery finds the DDL that changes rows and may leave no trace in the catalog.
	rewritesQuery = `SELECT h.source_object_id FROM cdc.ddl_history AS h WHERE h.ddl_lsn > @p1 AND h.ddl_lsn <= @p2
 AND (h.required_column_update = 1 OR h.ddl_command COLLATE Latin1_General_CI_AS LIKE N'%SWITCH%'
  OR h.ddl_command COLLATE Latin1_General_CI_AS LIKE N'%TRUNCATE%')`
)

func scanCommits(ctx context.Context, s *session, query string, args ...any) (commits []commit, err error) {
	var at lsn
	var ended sql.NullTime
	err = sqlserver.Each(ctx, s, query, []any{&at, &ended}, func() error {
		commits = append(commits, commit{at, ended.Time.UnixMicro()})
		return nil
	}, args...)
	if err != nil {
		return nil, fmt.Errorf("read the captured transactions: %w", err)
	}
	return commits, nil
}

// readCommits returns those that follow one, and whether the server still has that one.
func readCommits(ctx context.Context, s *session, after commit, limit int) (_ []commit, found bool, err error) {
	commits, err := scanCommits(ctx, s, commitsQuery, after.lsn[:], limit)
	if len(commits) > 0 && commits[0] == after {
		return commits[1:], true, nil
	}
	return commits, after == commit{}, err
}

func lastCommit(ctx context.Context, s *session) (commit, error) {
	commits, err := scanCommits(ctx, s, lastCommitQuery)
	if len(commits) == 0 {
		return commit{}, err
	}
	return commits[0], nil
}

// window is a run of whole transactions. It is read in one snapshot, so no clean-up can come between its checks and its rows.
type window struct {
	from    lsn
	commits []commit
	marks   []position
	// zone is how far the server's clock is ahead of UTC.
	zone time.Duration
	// changes holds the entries of all tables, which it sorts into the order of the log.
	changes spool.Tally
	tables  []*table
}

func (w *window) bounds() []any { return []any{w.from[:], w.commits[len(w.commits)-1].lsn[:]} }

func (w *window) timeOf(c commit) time.Time { return time.UnixMicro(c.clock).Add(-w.zone) }

// advance moves the stream on by one window, if there is one. It commits
// even a window with no rows, or an idle database would fall behind the clean-up.
func (s *stream) advance(ctx context.Context) error {
	w := &window{from: s.at.lsn}
	defer w.changes.Close()
	if err := s.session.begin(ctx, ""); err != nil {
		return err
	}
	err := s.read(ctx, w)
	if ended := s.session.end(ctx); isGone(err) && ended == nil {
		return fmt.Errorf("%w: %s", errResurvey, err.Error())
	} else if err != nil || ended != nil || len(w.commits) == 0 {
		return cmp.Or(err, ended)
	}
	return s.write(ctx, w)
}

func (s *stream) read(ctx context.Context, w *window) (err error) {
	var found bool
	if w.commits, found, err = readCommits(ctx, s.session, s.at.commit, commitsPerWindow); err != nil {
		return err
	}
	var pulse string
	var minutes int
	if err := s.session.row(ctx, "SELECT "+s.pulse()+", DATEPART(TZOFFSET, SYSDATETIMEOFFSET())", []any{&pulse, &minutes}); err != nil {
		return fmt.Errorf("read the catalog: %w", err)
	}
	if !found || pulse != s.installer.found.pulse {
		return errResurvey
	}
	if w.zone = time.Duration(minutes) * time.Minute; len(w.commits) == 0 {
		return nil
	}
	var active, pending []*table
	for _, t := range s.installer.found.tables {
		if t.instance != nil && t.since <= s.at.mark {
			active = append(active, t)
		} else if t.instance != nil {
			pending = append(pending, t)
		}
	}
	if err := s.readMarks(ctx, w, pending); err != nil {
		return fmt.Errorf("read the marks: %w", err)
	}
	if err := s.checkComplete(ctx, w, active); err != nil {
		return err
	}
	w.tables, err = s.session.changed(ctx, active, func(t *table) string { return changeTable(t.instance.name) + inWindow }, w.bounds()...)
	if err != nil {
		return err
	}
	for i, t := range w.tables {
		if err := s.readChanges(ctx, w, i); fault.IsTable(err) {
			s.spoiled[t.Object] = "its change table could not be read: " + err.Error()
			return errResurvey
		} else if err != nil {
			return fmt.Errorf("read the changes of %s: %w", t, err)
		}
	}
	return nil
}

// readMarks ends the window at the first mark after which a pending table is read.
func (s *stream) readMarks(ctx context.Context, w *window, pending []*table) error {
	query := "SELECT c.[__$start_lsn], c.serial FROM " + changeTable(s.marksInstance()) + inWindow + " AND c.[__$operation] IN (2, 4) ORDER BY c.[__$start_lsn]"
	var next position
	note := func() error { w.marks = append(w.marks, next); return nil }
	if err := sqlserver.Each(ctx, s.session, query, []any{&next.lsn, &next.mark}, note, w.bounds()...); err != nil {
		return err
	}
	for _, m := range w.marks {
		if slices.ContainsFunc(pending, func(t *table) bool { return t.since <= m.mark }) {
			w.commits = slices.DeleteFunc(w.commits, func(c commit) bool { return m.lsn.before(c.lsn) })
			break
		}
	}
	if len(w.commits) == 0 {
		return errors.New("cdc.lsn_time_mapping lacks the transaction of a mark")
	}
	return nil
}

// checkComplete spoils the tables whose change tables do not tell all that happened. Reading them would raise no error.
func (s *stream) checkComplete(ctx context.Context, w *window, active []*table) error {
	instances, err := readInstances(ctx, s.session, false)
	if err != nil {
		return err
	}
	starts, rewritten := map[string]lsn{}, map[int32]bool{}
	for _, i := range instances {
		starts[i.record] = i.start
	}
	var object int32
	note := func() error { rewritten[object] = true; return nil }
	if err := sqlserver.Each(ctx, s.session, rewritesQuery, []any{&object}, note, w.bounds()...); err != nil {
		return fmt.Errorf("read the history of DDL: %w", err)
	}
	for _, t := range active {
		switch start := starts[t.record]; {
		case start == lsn{}:
			s.spoiled[t.Object] = reasonInterrupted
		case w.from.before(start):
			s.spoiled[t.Object] = reasonCleaned
		case rewritten[t.Object]:
			s.spoiled[t.Object] = triggers.ReasonAltered
		}
	}
	if len(s.spoiled) > 0 {
		return errResurvey
	}
	return nil
}

// write commits each transaction that has rows, and the window's last.
func (s *stream) write(ctx context.Context, w *window) error {
	next, open := s.at, false
	// pass goes through the commits before an LSN, or through all.
	pass := func(limit *lsn) error {
		for len(w.commits) > 0 && (limit == nil || w.commits[0].lsn.before(*limit)) {
			next.commit, w.commits = w.commits[0], w.commits[1:]
			for ; len(w.marks) > 0 && !next.lsn.before(w.marks[0].lsn); w.marks = w.marks[1:] {
				next.mark = max(next.mark, w.marks[0].mark)
			}
			if !open && len(w.commits) > 0 {
				continue
			}
			s.encoded = next.appendTo(s.encoded[:0])
			if err := s.feed.Commit(s.encoded, w.timeOf(next.commit)); err != nil {
				return err
			}
			s.at, open = next, false
		}
		return nil
	}
	err := w.changes.Each(func(raw []byte, _ int64) error {
		e := entry(raw)
		if err := pass(new(e.commit())); err != nil {
			return err
		}
		open = true
		return cmp.Or(ctx.Err(), e.writeTo(s.feed, w.tables[e.table()].defined.ID))
	})
	if err == nil {
		err = pass(nil)
	}
	if err == nil {
		s.Confirm(w.timeOf(s.at.commit))
	}
	return err
}
