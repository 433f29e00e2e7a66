package postgres

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"tailrace/change"
	"tailrace/internal/dialect"
)

const (
	// maxPrepared bounds the statements that a session keeps at the server. Others are parsed each
	// time, until so many have been that the kept ones are likely to be the wrong ones.
	maxPrepared, maxUnprepared = 3000, 50_000
	// Keeping a plan costs half as much again as making it, so a statement first runs plainRuns times without.
	plainRuns = 2
	// The queue is sent at sendBytes, so that the server works while it grows, and is drained at maxQueued.
	sendBytes, maxQueued = 16 << 10, 20_000
	maxKeptBuffer        = 32 << 20
	// pieceBytes of rows fit the processor's cache at both ends while they are turned into columns and back.
	pieceBytes = 512 << 10
)

// queue holds the statements whose answers have not been read.
type queue struct {
	pipeline *pgconn.Pipeline
	queued   []queued
	unsent   int
	// refused is an outcome's error for a statement that the server took, and so would commit.
	refused error

	// prepared has the names of statements, and named counts all that there have been.
	prepared          map[string]string
	named, unprepared int
	// runs counts, for statements that are not yet prepared, how often they have run.
	runs map[string]int
	// arrays are reused from one statement to the next.
	arrays [][]byte
}

type queued struct {
	outcome dialect.Verdict
	// prepares is set if this only prepares the statement of that key.
	prepares string
}

// ExecStaged implements [dialect.Session].
func (s *targetSession) ExecStaged(ctx context.Context, columns []dialect.Column, rows change.Rows, statement func(string) string) (int64, error) {
	return s.execStaged(ctx, columns, rows, statement, nil)
}

type setting struct{ name, value string }

func (s *targetSession) execStaged(ctx context.Context, columns []dialect.Column, rows change.Rows, statement func(string) string, settings []setting) (matched int64, err error) {
	if err := s.makeRoom(ctx); err != nil {
		return 0, err
	}
	for _, setting := range settings {
		s.queuePlain("SET "+setting.name+" = "+setting.value, nil)
	}
	packed := byColumn(columns)
	err = s.send(statement(packed.relation), packed, rows, func(count int64, err error) error {
		matched = count
		return err
	})
	for _, setting := range settings {
		s.queuePlain("RESET "+setting.name, nil) // After an error, the rollback does this.
	}
	err = cmp.Or(err, s.Drain())
	return matched, err
}

// QueueStaged implements [dialect.Queuer].
func (s *targetSession) QueueStaged(ctx context.Context, columns []dialect.Column, rows change.Rows, statement func(string) string, outcome dialect.Verdict) error {
	packed, err := s.packingOf(ctx, columns, rows)
	if err != nil {
		return err
	} else if err := s.makeRoom(ctx); err != nil {
		return err
	}
	sql := statement(packed.relation)
	var total int64
	start, end := 0, 0
	for row := range rows.All() {
		if end += len(row); end-start < pieceBytes || end == len(rows) {
			continue
		}
		if err := s.send(sql, packed, rows[start:end], func(matched int64, err error) error {
			if total += matched; err != nil {
				return outcome(total, err)
			}
			return nil
		}); err != nil {
			return err
		}
		start = end
	}
	return s.send(sql, packed, rows[start:], func(matched int64, err error) error { return outcome(total+matched, err) })
}

// QueueAppend implements [dialect.Queuer]. COPY would have to wait for the server.
func (s *targetSession) QueueAppend(ctx context.Context, table *dialect.Table, rows change.Rows, outcome dialect.Verdict) error {
	return s.QueueStaged(ctx, dialect.StageColumns(table.Columns), rows, func(relation string) string {
		return dialect.InsertSelect(s.target, table, "*", relation)
	}, outcome)
}

// QueueExec implements [dialect.Queuer].
func (s *targetSession) QueueExec(ctx context.Context, sql string, outcome dialect.Verdict) error {
	err := s.makeRoom(ctx)
	if err == nil {
		s.queuePlain(sql, outcome)
	}
	return err
}

func (q *queue) send(sql string, packed packing, rows change.Rows, outcome dialect.Verdict) error {
	q.arrays = slices.Grow(q.arrays[:0], len(packed.oids))[:len(packed.oids)]
	packed.fill(q.arrays, rows)
	if name, binary := q.nameOf(sql, packed.oids, outcome), []int16{pgx.BinaryFormatCode}; name == "" {
		q.pipeline.SendQueryParams(sql, q.arrays, packed.oids, binary, nil)
	} else {
		q.pipeline.SendQueryPrepared(name, q.arrays, binary, nil)
	}
	q.queued = append(q.queued, queued{outcome: outcome})
	if len(rows) > maxKeptBuffer {
		q.arrays = nil
	}
	if q.unsent += len(sql) + len(rows); q.unsent < sendBytes {
		return nil
	}
	q.unsent = 0
	return Classify(q.pipeline.Flush())
}

func (s *targetSession) makeRoom(ctx context.Context) error {
	if len(s.queued) >= maxQueued || s.unprepared >= maxUnprepared {
		if err := s.Drain(); err != nil {
			return err
		}
	}
	if s.unprepared >= maxUnprepared {
		if err := s.conn.DeallocateAll(ctx); err != nil {
			return Classify(err)
		}
		s.prepared, s.runs, s.unprepared = nil, nil, 0
	}
	if s.pipeline == nil {
		s.pipeline = s.conn.PgConn().StartPipeline(ctx)
	}
	return nil
}

func (s *targetSession) queuePlain(sql string, outcome dialect.Verdict) {
	s.pipeline.SendQueryParams(sql, nil, nil, nil, nil)
	s.queued = append(s.queued, queued{outcome: outcome})
}

// nameOf returns the name of a statement, which it has prepared if need be, or "" if that is not worth while.
func (q *queue) nameOf(sql string, oids []uint32, outcome dialect.Verdict) string {
	key := fmt.Sprint(oids, sql)
	if name, known := q.prepared[key]; known {
		return name
	} else if len(q.prepared) >= maxPrepared {
		q.unprepared++
		return ""
	} else if q.prepared == nil {
		q.prepared, q.runs = make(map[string]string), make(map[string]int)
	}
	if q.runs[key] < plainRuns {
		if len(q.runs) >= 4*maxPrepared {
			clear(q.runs)
		}
		q.runs[key]++
		return ""
	}
	delete(q.runs, key)
	q.named++
	q.prepared[key] = "staged" + strconv.Itoa(q.named)
	q.pipeline.SendPrepare(q.prepared[key], sql, oids)
	q.queued = append(q.queued, queued{outcome: outcome, prepares: key})
	return q.prepared[key]
}

// Drain implements [dialect.Queuer].
func (q *queue) Drain() error {
	if q.pipeline == nil {
		return nil
	}
	failure := Classify(q.pipeline.Sync())
	for _, statement := range q.queued {
		if failure == nil {
			failure = q.judge(statement)
		}
		if failure != nil {
			delete(q.prepared, statement.prepares) // The server may have skipped it.
		}
	}
	failure = cmp.Or(failure, Classify(q.pipeline.Close()))
	clear(q.queued)
	q.pipeline, q.queued, q.unsent = nil, q.queued[:0], 0
	return failure
}

func (q *queue) judge(statement queued) error {
	var tag pgconn.CommandTag
	result, err := q.pipeline.GetResults()
	if reader, ran := result.(*pgconn.ResultReader); ran && err == nil {
		tag, err = reader.Close()
	}
	if statement.outcome == nil || statement.prepares != "" && err == nil {
		return Classify(err)
	}
	verdict := statement.outcome(tag.RowsAffected(), Classify(err))
	if err == nil {
		q.refused = cmp.Or(q.refused, verdict)
	}
	return verdict
}
