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

// watch notices DDL that no row follows. It has its own connection, so that a
// large catalog delays no change. It leaves errors for the session to meet.
func (s *session) watch(ctx context.Context) {
	var conn *pgx.Conn
	defer func() {
		if conn != nil {
			pg.Close(conn)
		}
	}()
	for pause := shortestSurveyPause; sleep(ctx, pause) == nil; {
		var found *survey
		var err error
		if conn == nil || conn.IsClosed() {
			conn, err = pg.Connect(ctx, s.options.URL, nil)
		}
		if err == nil {
			found, err = s.takeSurvey(ctx, conn)
		}
		known := s.defined.Load()
		if err != nil || known == nil || !reflect.DeepEqual(found.tables, known.tables) || !reflect.DeepEqual(found.publication, known.publication) {
			s.outdated.Store(true)
		}
		if err == nil {
			pause = max(shortestSurveyPause, idleShare*found.cost)
		}
	}
}
