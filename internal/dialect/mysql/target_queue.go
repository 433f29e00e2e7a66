package mysql

import (
	"context"
	"slices"
	"strings"

	"tailrace/change"
	"tailrace/internal/dialect"
)

const (
	maxStages = 64
	// maxMemoryStage is half of the session's max_heap_table_size.
	maxMemoryStage = 128 << 20
	// stageLife is how many rows an InnoDB stage serves. Temporary tables are never purged, so their scans slow down.
	stageLife = 256
)

// queue holds the steps that have not been sent.
type queue struct {
	ctx   context.Context
	steps []step
	bytes int
	// blame is for the steps that are being added. It is nil unless the caller does not wait for them.
	blame func(error) error
}

// push adds steps, and sends them all once they fill a script.
func (s *targetSession) push(ctx context.Context, steps ...step) error {
	for _, step := range steps {
		step.blame = s.queue.blame
		s.queue.steps, s.queue.bytes = append(s.queue.steps, step), s.queue.bytes+len(step.sql)
	}
	if s.queue.ctx = ctx; s.queue.bytes < scriptBytes*3/4 {
		return nil
	}
	return s.flush()
}

func (s *targetSession) flush() error {
	steps := s.queue.steps
	s.queue.steps, s.queue.bytes = nil, 0
	if err := s.conn.forceIndexes(s.queue.ctx, steps); err != nil {
		return err
	}
	return s.conn.play(s.queue.ctx, steps...)
}

// Drain implements [dialect.Queuer].
func (s *targetSession) Drain() error {
	if len(s.queue.steps) == 0 {
		return s.failed
	}
	return s.use(s.queue.ctx, func() error { return nil })
}

// later runs work, which pushes steps and passes their count to matched, without waiting for them.
func (s *targetSession) later(ctx context.Context, outcome dialect.Verdict, work func(matched func(int64) error) error) error {
	var refused error
	s.queue.blame = func(err error) error {
		if refused != nil {
			return refused
		}
		return outcome(0, err)
	}
	defer func() { s.queue.blame = nil }()
	return s.attempt(ctx, func() error {
		return work(func(matched int64) error {
			refused = outcome(matched, nil)
			return refused
		})
	})
}

// QueueStaged implements [dialect.Queuer].
func (s *targetSession) QueueStaged(ctx context.Context, columns []dialect.Column, rows change.Rows, statement func(string) string, outcome dialect.Verdict) error {
	return s.later(ctx, outcome, func(matched func(int64) error) error { return s.pushStaged(ctx, columns, rows, statement, matched) })
}

// QueueAppend implements [dialect.Queuer].
func (s *targetSession) QueueAppend(ctx context.Context, table *dialect.Table, rows change.Rows, outcome dialect.Verdict) error {
	return s.later(ctx, outcome, func(func(int64) error) error { return s.store(ctx, table.Name.SQL(s), table.Columns, rows, false) })
}

// QueueExec implements [dialect.Queuer].
func (s *targetSession) QueueExec(ctx context.Context, sql string, outcome dialect.Verdict) error {
	return s.later(ctx, outcome, func(matched func(int64) error) error {
		return s.push(ctx, counted(step{sql: sql}, storesValues(sql), matched)...)
	})
}

func (s *targetSession) ExecStaged(ctx context.Context, columns []dialect.Column, rows change.Rows, statement func(string) string) (matched int64, err error) {
	err = s.atomically(ctx, func() error { return s.pushStaged(ctx, columns, rows, statement, into(&matched)) })
	return matched, err
}

func into(count *int64) func(int64) error {
	return func(matched int64) error {
		*count = matched
		return nil
	}
}

// pushStaged keeps an empty temporary table for each shape.
func (s *targetSession) pushStaged(ctx context.Context, columns []dialect.Column, rows change.Rows, statement func(string) string, matched func(int64) error) error {
	count, width := rows.Count(), 0
	for _, column := range columns {
		width += parseSQLType(column.SQL).width() + 8
	}
	engine := "MEMORY"
	if s.conn.lacksMemoryEngine || count*width > maxMemoryStage || slices.ContainsFunc(columns, func(c dialect.Column) bool { return parseSQLType(c.SQL).large() }) {
		engine = "InnoDB"
	}
	definitions := targetDefinitions(nil, columns...)
	stage := dialect.OwnName("stage", engine, definitions)
	drop := step{sql: s.DropTemporary(stage)}
	served, exists := s.conn.stages[stage]
	if delete(s.conn.stages, stage); !exists {
		if err := s.push(ctx, drop, step{sql: "CREATE TEMPORARY TABLE " + stage + " (" + definitions + ") ENGINE = " + engine}); err != nil {
			return err
		}
	}
	if err := s.store(ctx, stage, columns, rows, true); err != nil {
		return err
	}
	tidy := drop
	if served += count; served <= stageLife && len(s.conn.stages) < maxStages {
		s.conn.stages[stage], tidy = served, step{sql: "DELETE FROM " + stage}
	}
	sql := statement(stage + " AS s")
	return s.push(ctx, counted(joining(sql, count), storesValues(sql), matched, tidy)...)
}

func storesValues(sql string) bool {
	return strings.HasPrefix(sql, "INSERT") || strings.HasPrefix(sql, "UPDATE")
}
