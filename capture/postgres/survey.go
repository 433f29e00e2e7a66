package postgres

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	pg "tailrace/internal/dialect/postgres"
)

// The versions from which the server has failover slots, and publishes stored generated columns.
const (
	failoverVersion  = 17
	generatedVersion = 18
)

// surveyTimeout is how a server that has gone silent is noticed.
const surveyTimeout = 2 * time.Minute

// survey is the server's catalog at one moment, which is ahead of the stream.
type survey struct {
	tables      []*pg.Relation
	publication *publication
	visible     visibility
	// lsn is above the commit of every change that the survey shows.
	lsn     LSN
	version int
	cost    time.Duration
	ended   time.Time
}

// visibility says which transactions had ended when a snapshot was taken.
type visibility struct {
	next    uint32
	running []uint32
}

const visibilitySQL = `pg_snapshot_xmax(pg_current_snapshot())::xid, ARRAY(SELECT pg_snapshot_xip(pg_current_snapshot())::xid)`

// Check also surveys a standby, which has no place to insert WAL at.
const surveySQL = "SELECT CASE WHEN pg_is_in_recovery() THEN '0/0' ELSE pg_current_wal_insert_lsn() END, " + visibilitySQL

func (v visibility) sees(xid uint32) bool {
	return int32(xid-v.next) < 0 && !slices.Contains(v.running, xid)
}

// takeSurvey runs in a transaction of its own.
func (src *Source) takeSurvey(ctx context.Context, conn *pgx.Conn) (*survey, error) {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	started, taken := time.Now(), &survey{version: pg.MajorVersion(conn)}
	batch := new(pgx.Batch)
	batch.Queue(pg.BeginSnapshot)
	batch.Queue(surveySQL).QueryRow(func(row pgx.Row) error { return row.Scan(&taken.lsn, &taken.visible.next, &taken.visible.running) })
	publications := src.askPublications(batch)
	tables, err := pg.ReadCatalogAfter(ctx, conn, batch, src.options.Wants)
	if _, ended := conn.Exec(ctx, "ROLLBACK"); err == nil {
		err = ended
	}
	if err == nil {
		taken.publication, err = src.publicationOf(publications)
	}
	if err != nil {
		return nil, fmt.Errorf("read the source's catalog: %w", pg.Classify(err))
	}
	taken.tables, taken.ended = tables, time.Now()
	taken.cost = taken.ended.Sub(started)
	return taken, nil
}

// unsent reports whether the stream leaves the column out.
func (s *survey) unsent(attribute *pg.Attribute) bool {
	return attribute.Generated == "v" || attribute.Generated != "" && s.version < generatedVersion
}
