package staged

import (
	"context"

	"tailrace/change"
	"tailrace/internal/dialect"
)

// smallInsert is the size up to which the round trips of a bulk load cost more than it saves.
const smallInsert = 128 << 10

// Queues reports whether [Session.Ahead] has any effect.
func (s *Session) Queues() bool {
	_, queues := s.Session.(dialect.Queuer)
	return queues
}

// Ahead runs write without waiting for its statements, where the engine can. Their errors go through
// blame, and come from this or any later call on the session, [Session.Drain] at the latest.
func (s *Session) Ahead(blame func(error) error, write func() error) error {
	if s.Queues() {
		s.blame = blame
		defer func() { s.blame = nil }()
	}
	if err := write(); err != nil {
		return blame(err)
	}
	return nil
}

// Drain waits for all statements.
func (s *Session) Drain() error {
	if queuer, queues := s.Session.(dialect.Queuer); queues {
		return queuer.Drain()
	}
	return nil
}

// verdict is what check, unless nil, says of the rows that a statement matched.
func (s *Session) verdict(check func(matched int64) error) dialect.Verdict {
	blame := s.blame
	return func(matched int64, err error) error {
		if err == nil && check != nil {
			err = check(matched)
		}
		if err != nil && blame != nil {
			return blame(err)
		}
		return err
	}
}

// submit is ExecStaged for a statement whose only result is its verdict.
func (s *Session) submit(ctx context.Context, columns []dialect.Column, rows change.Rows, statement func(relation string) string, check func(matched int64) error) error {
	if s.blame == nil {
		return s.verdict(check)(s.ExecStaged(ctx, columns, rows, statement))
	}
	return s.Session.(dialect.Queuer).QueueStaged(ctx, columns, rows, statement, s.verdict(check))
}

// appendQueuer is a [dialect.Queuer] whose stage would cost more than the insertion itself. It passes on only a failure.
type appendQueuer interface {
	QueueAppend(ctx context.Context, table *dialect.Table, rows change.Rows, outcome dialect.Verdict) error
}

// insert is Append, or a statement that need not be waited for.
func (s *Session) insert(ctx context.Context, table *dialect.Table, rows change.Rows) error {
	if s.blame == nil || len(rows) > smallInsert {
		return s.Append(ctx, table, rows.Reader())
	} else if queuer, queues := s.Session.(appendQueuer); queues {
		return queuer.QueueAppend(ctx, table, rows, s.verdict(nil))
	}
	return s.submit(ctx, dialect.StageColumns(table.Columns), rows, func(relation string) string {
		return s.insertSelect(table, "*", relation)
	}, expect(int64(rows.Count()), "inserted"))
}
