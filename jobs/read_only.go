package jobs

import (
	"context"
	"errors"

	"tailrace/internal/dialect"
)

// runReadOnly runs a query that no transaction covers. Where the engine cannot refuse a change, the query's words do.
func (s session) runReadOnly(ctx context.Context, query *statement, bound dialect.Statement, receive dialect.Receiver) error {
	if !s.syntax.GuardsReads && query.takesRows() {
		return explainWrites(dialect.ErrWrites)
	}
	bound.OnlyReads = true
	_, err := s.Run(ctx, bound, receive)
	return explainWrites(err)
}

// explainWrites does not wrap, or the read that feeds a lookup would explain it again.
func explainWrites(err error) error {
	if !errors.Is(err, dialect.ErrWrites) {
		return err
	}
	return errors.New(err.Error() + ", and would commit by itself, so that a failure would lose its rows: " +
		"put the step among the `steps` of a `transaction` in that database")
}
