package postgres

import (
	"context"
	"reflect"
	"time"

	"github.com/jackc/pgx/v5"

	pg "tailrace/internal/dialect/postgres"
)

const (
	shortestSurveyPause = 500 * time.Millisecond
	// idleShare is how many times longer than a periodic job the pause after it lasts.
	idleShare = 30
)

func (s *survey) pause() time.Duration { return max(shortestSurveyPause, idleShare*s.cost) }

// watch notices DDL that no row follows. It has its own connection, so that a
// large catalog delays no change. It leaves errors for the session to meet.
func (s *session) watch(ctx context.Context) {
	var conn *pgx.Conn
	defer func() {
		if conn != nil {
			pg.Close(conn)
		}
	}()
	// confirmed is the last catalog that a survey matched, and confirmedAt a snapshot from just before that.
	var confirmed *survey
	var confirmedAt string
	for pause := shortestSurveyPause; sleep(ctx, pause) == nil; {
		if last := s.defined.Load(); last != nil && last != confirmed {
			// The session's own survey is as good.
			if sleep(ctx, time.Until(last.ended.Add(last.pause()))) != nil {
				return
			}
		}
		var found *survey
		var snapshot string
		var err error
		if conn == nil || conn.IsClosed() {
			conn, err = pg.Connect(ctx, s.options.URL, nil)
		}
		if err == nil {
			snapshot, err = currentSnapshot(ctx, conn)
		}
		if err == nil && snapshot == confirmedAt && confirmed == s.defined.Load() {
			continue // No transaction has ended since.
		} else if err == nil {
			found, err = s.takeSurvey(ctx, conn)
		}
		known := s.defined.Load()
		if err != nil || known == nil || !reflect.DeepEqual(found.tables, known.tables) || !reflect.DeepEqual(found.publication, known.publication) {
			s.outdated.Store(true)
			snapshot = ""
		}
		confirmed, confirmedAt = known, snapshot
		if err == nil {
			pause = found.pause()
		}
	}
}

func currentSnapshot(ctx context.Context, conn *pgx.Conn) (snapshot string, err error) {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	err = conn.QueryRow(ctx, "SELECT pg_current_snapshot()::text").Scan(&snapshot)
	return snapshot, err
}
