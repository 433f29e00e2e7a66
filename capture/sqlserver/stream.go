package sqlserver

import (
	"cmp"
	"context"
	"errors"
	"time"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/triggers"
)

const (
	// The pause between polls doubles, from the first to the second, while nothing changes.
	shortestPause, longestPause = 20 * time.Millisecond, 250 * time.Millisecond
	// heartbeat is the time between marks, which show how far behind the capture job is.
	heartbeat = 10 * time.Second
	// maxResurveys in a row end a Stream that gets nowhere, so that status says why.
	maxResurveys = 20
	// A mark is overdue if nothing at all is captured for so long. The job pauses for 5 s by default.
	overdue       = 30 * time.Second
	agentInterval = 10 * time.Second

	reasonLost = "the server's clean-up removed changes that had not been read, the database was restored from a backup, " +
		"or CDC was turned off for a time"
	reasonStalled = "the CDC capture job has captured nothing for 30 s, and the transaction log grows meanwhile: " +
		"start SQL Server Agent, run EXEC sys.sp_cdc_start_job, and look in sys.dm_cdc_errors"
	reasonBusy = "a transaction at the source holds a lock on the catalog or a change table"
)

// stream is the state of one call of Stream.
type stream struct {
	*cdc
	installer installer
	session   *session
	feed      *capture.Feed
	at        position
	encoded   change.Position

	// spoiled says, by object, why a table has to be loaded again.
	spoiled map[int32]string
	// asked have no mark yet. marked are answered when the stream reaches theirs.
	asked  []capture.CatchUp
	marked []markedRequest
	// awaited is the last mark that the stream wrote.
	awaited                                int64
	lastMark, moved, agentAsked, refreshed time.Time
	holdUp                                 string
}

type markedRequest struct {
	capture.CatchUp
	mark int64
}

// errResurvey says that the catalog is no longer as surveyed.
var errResurvey = errors.New("the catalog keeps changing")

func (c *cdc) Stream(ctx context.Context, feed *capture.Feed) (err error) {
	s := &stream{cdc: c, installer: installer{database: &c.database}, feed: feed, spoiled: map[int32]string{}}
	if s.at, err = decodePosition(feed.Position()); err != nil {
		return err
	}
	c.noteMark(s.at.mark)
	for _, known := range feed.Catalog().Tables {
		c.noteMark(originOf(known).Since)
	}
	if s.session, err = connect(ctx, c.options); err != nil {
		return err
	}
	defer s.session.close()
	defer s.report("")
	server, err := c.readServer(ctx, s.session)
	if err != nil {
		return err
	}
	if err := feed.Identify(server.identity()); err != nil {
		return err
	}
	for pause, resurveys := shortestPause, 0; ; {
		before := s.at
		switch err := s.step(ctx); {
		case err == nil:
			resurveys = 0
		case isBusy(err):
			s.report(reasonBusy)
		case errors.Is(err, errResurvey) && resurveys < maxResurveys:
			s.installer.expire()
			resurveys++
		default:
			return cmp.Or(ctx.Err(), err)
		}
		if pause = min(max(2*pause, shortestPause), longestPause); s.at != before || len(s.asked) > 0 {
			pause = 0
		}
		if err := s.wait(ctx, pause); err != nil {
			return err
		}
	}
}

func (s *stream) wait(ctx context.Context, pause time.Duration) error {
	if err := s.feed.Flush(); err != nil {
		return err
	}
	select {
	case request := <-s.feed.CatchUps():
		s.asked = append(s.asked, request)
	case <-time.After(pause):
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (s *stream) step(ctx context.Context) error {
	if len(s.asked) > 0 || len(s.spoiled) > 0 || s.installer.due() {
		if err := s.redefine(ctx); err != nil {
			s.installer.expire()
			return err
		}
	}
	if len(s.asked) > 0 || s.awaited <= s.at.mark && time.Since(s.lastMark) > heartbeat {
		if err := s.writeMark(ctx); err != nil {
			return err
		}
		for _, request := range s.asked {
			s.marked = append(s.marked, markedRequest{request, s.awaited})
		}
		s.asked = nil
	}
	before := s.at
	if err := s.advance(ctx); err != nil {
		return err
	}
	for ; len(s.marked) > 0 && s.marked[0].mark <= s.at.mark; s.marked = s.marked[1:] {
		if err := s.feed.CaughtUp(s.marked[0].CatchUp); err != nil {
			return err
		}
	}
	if s.awaited <= s.at.mark {
		s.Confirm(s.lastMark)
	}
	return s.watchJob(ctx, s.at != before)
}

func (s *stream) writeMark(ctx context.Context) error {
	now := time.Now()
	mark, err := s.mark(ctx, s.session)
	if err != nil {
		return err
	}
	if s.awaited <= s.at.mark {
		s.moved = now
	}
	s.awaited, s.lastMark = mark, now
	return nil
}

// watchJob reports a capture job that does not bring a mark.
func (s *stream) watchJob(ctx context.Context, moved bool) error {
	if moved || s.awaited <= s.at.mark {
		s.moved = time.Now()
	} else if time.Since(s.agentAsked) > agentInterval {
		if s.agentAsked = time.Now(); agentStopped(ctx, s.session) {
			return errAgentStopped
		}
	}
	if time.Since(s.moved) > overdue {
		s.report(reasonStalled)
	} else {
		s.report("")
	}
	return nil
}

func (s *stream) report(holdUp string) {
	if holdUp == s.holdUp {
		return
	}
	s.options.Wait(holdUp)
	if s.holdUp = holdUp; holdUp != "" {
		s.options.Logger.Warn(holdUp)
	}
}

// redefine brings the log's tables up to the catalog. A table that is new or stale
// is read again from a new mark on, by when its change table has its present shape.
func (s *stream) redefine(ctx context.Context) error {
	if err := s.installer.refresh(ctx, s.session); err != nil {
		return err
	}
	if err := s.findPlace(ctx); err != nil {
		return err
	}
	found, catalog, marked := s.installer.found, s.feed.Catalog(), false
	definitions := found.define(catalog)
	for i, t := range found.tables {
		definitions[i].Stale = cmp.Or(definitions[i].Stale, s.spoiled[t.Object])
		if definitions[i].Stale == "" && catalog.Tables[t.defined.ID] != nil {
			if time.Since(s.refreshed) > triggers.RefreshInterval {
				definitions[i].Stale = t.unstreamed
			}
			if definitions[i].Stale == "" {
				continue
			}
		}
		if !marked {
			if err := s.writeMark(ctx); err != nil {
				return err
			}
		}
		marked = true
		t.readAfter(s.awaited)
	}
	if _, err := s.feed.Define(definitions, s.at.appendTo(nil)); err != nil {
		return err
	}
	if time.Since(s.refreshed) > triggers.RefreshInterval {
		s.refreshed = time.Now()
	}
	clear(s.spoiled)
	s.streamed.Store(&found.tables)
	return nil
}

// findPlace starts a new log at the last commit captured. An older log jumps there if the server no
// longer has the commit at which it stands, and then no snapshot taken so far may count as being later.
func (s *stream) findPlace(ctx context.Context) error {
	isNew := len(s.feed.Position()) == 0
	if !isNew {
		if _, found, err := readCommits(ctx, s.session, s.at.commit, 1); found || err != nil {
			return err
		}
	}
	last, err := lastCommit(ctx, s.session)
	if err != nil {
		return err
	}
	if isNew {
		s.at.commit = last
		return s.feed.Commit(s.at.appendTo(nil), time.Now())
	}
	if err := s.writeMark(ctx); err != nil {
		return err
	}
	s.at = position{last, s.awaited}
	return s.feed.Gap(s.at.appendTo(nil), reasonLost)
}
