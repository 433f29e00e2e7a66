package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	pg "tailrace/internal/dialect/postgres"
)

const shortestScanPause = time.Minute

// unstreamedTable is a table and the digest of its rows that the log has.
type unstreamedTable struct {
	relation *pg.Relation
	contents string
}

// scan holds digests, by table, from before its marker was written. A snapshot
// that contains the marker therefore sees all the changes that they show.
type scan struct {
	contents map[uint32]string
	doubts   map[uint32]int
	marker   LSN
	cost     time.Duration
	err      error
}

func (src *Source) unstreamedTables() []unstreamedTable {
	src.mu.Lock()
	defer src.mu.Unlock()
	return src.unstreamed
}

// scanTables has its own connection, so that it holds up no other table.
func (src *Source) scanTables(ctx context.Context, tables []unstreamedTable, doubts map[uint32]int) *scan {
	started := time.Now()
	conn, err := src.connect(ctx)
	if err != nil {
		return &scan{err: err}
	}
	defer pg.Close(conn)
	scanned := &scan{contents: map[uint32]string{}, doubts: doubts}
	for _, table := range tables {
		if scanned.contents[table.relation.OID], err = digestOr(digest(ctx, conn, table.relation)); err != nil {
			return &scan{err: err}
		}
	}
	scanned.marker, scanned.err = src.emitMarker(ctx, conn, "")
	scanned.cost = time.Since(started)
	return scanned
}

// digest reads which row versions the table has. The statistics would be cheaper, but lag.
func digest(ctx context.Context, conn *pgx.Conn, table *pg.Relation) (string, error) {
	version := "concat(t.tableoid, t.ctid, t.xmin)"
	if slices.ContainsFunc(table.Leaves, func(leaf *pg.Relation) bool { return leaf.Foreign }) {
		version = "ROW(t.*)::text"
	}
	query := fmt.Sprintf("SET LOCAL lock_timeout = '2s'; SELECT concat(count(*), ':', sum(hashtextextended(%s, 0))) FROM %s t", version, table.Rows())
	results, err := conn.PgConn().Exec(ctx, query).ReadAll()
	if err != nil {
		return "", fmt.Errorf("look for changes to %s: %w", table, pg.Classify(err))
	}
	return string(results[1].Rows[0][0]), nil
}

// digestOr lets the server's refusal stand for the digest. The load that follows reports it.
func digestOr(digest string, err error) (string, error) {
	if refusal, refused := errors.AsType[*pg.ServerError](err); refused {
		return refusal.Code, nil
	}
	return digest, err
}

// update notes the table's digest, and says why it is stale if it is.
func (s *scan) update(now *captured) (stale string) {
	if s == nil || now.table.Unstreamed == "" {
		return ""
	}
	contents, scanned := s.contents[now.origin.OID]
	if !scanned || contents == now.origin.Contents && s.doubts[now.origin.OID] == 0 {
		return ""
	}
	now.origin.Contents = contents
	return "it is not streamed, and its rows have changed"
}

// raiseDoubts covers a row that comes before a snapshot and goes after it, which
// leaves the scans on both sides alike.
func (src *Source) raiseDoubts(ctx context.Context, snapshot *pg.Snapshot) error {
	for _, table := range src.unstreamedTables() {
		var contents string
		err := snapshot.Use(ctx, func(conn *pgx.Conn) (err error) {
			contents, err = digest(ctx, conn, table.relation)
			return err
		})
		if contents, err = digestOr(contents, err); err != nil {
			return err
		}
		if contents != table.contents {
			src.mu.Lock()
			src.doubts[table.relation.OID]++
			src.mu.Unlock()
		}
	}
	return nil
}

func (src *Source) settleDoubts(settled map[uint32]int) {
	src.mu.Lock()
	defer src.mu.Unlock()
	maps.DeleteFunc(src.doubts, func(table uint32, count int) bool { return settled[table] == count })
}
