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

// execSoon is Exec in a transaction. The verdict may come from a later call on the session, Commit at the latest.
func (s *Session) execSoon(ctx context.Context, sql string, check func(matched int64) error) error {
	if queuer, queues := s.Session.(dialect.Queuer); queues {
		return queuer.QueueExec(ctx, sql, s.verdict(check))
	}
	return s.verdict(check)(s.Exec(ctx, sql))
}

// appendSoon is to Append what execSoon is to Exec.
func (s *Session) appendSoon(ctx context.Context, table *dialect.Table, rows change.Rows) error {
	if queuer, queues := s.Session.(dialect.Queuer); queues && len(rows) <= smallInsert {
		return queuer.QueueAppend(ctx, table, rows, s.verdict(expect(int64(rows.Count()), "inserted")))
	}
	return s.Append(ctx, table, rows.Reader())
}

// insert is Append, which [Session.Ahead] need not wait for.
func (s *Session) insert(ctx context.Context, table *dialect.Table, rows change.Rows) error {
	if s.blame == nil {
		return s.Append(ctx, table, rows.Reader())
	}
	return s.appendSoon(ctx, table, rows)
}
