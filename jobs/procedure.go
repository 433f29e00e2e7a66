package jobs

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strconv"

	"tailrace/internal/dialect"
)

// callMark is a row that a transaction writes before each procedure. If other sessions see it, a procedure has committed.
type callMark struct {
	// row is nil if it cannot be written.
	row   *progressRow
	token string
	calls int
}

func (m *callMark) value() string { return m.token + strconv.Itoa(m.calls) }

var errRolledBack = errors.New("a procedure has ended the transaction, and may have rolled back what came before: " +
	"take its ROLLBACK and COMMIT out, or call it from a step with `autocommit: true`")

// runWatching runs a user's statement, and minds that in MySQL a procedure can end the transaction that it is in.
// First says that the step has done nothing yet that a rollback would undo.
func (f *frame) runWatching(ctx context.Context, s session, next *statement, bound dialect.Statement, receive dialect.Receiver, first bool) (dialect.Outcome, error) {
	t := f.transactionIn(s.database)
	if t == nil || !s.Traits().CommitsDDL || !slices.Contains([]string{"CALL", "EXECUTE", "BEGIN"}, next.verb()) {
		return s.Run(ctx, bound, receive)
	} else if err := f.markCall(ctx, s, t); err != nil {
		return dialect.Outcome{}, err
	}
	bound.MayCommit = true
	outcome, err := s.Run(ctx, bound, receive)
	switch {
	case outcome.SameTransaction && t.mark.row == nil:
		err = errors.Join(err, f.expectEarly(&commitment{})) // The doubt is over.
	case outcome.SameTransaction, err != nil:
	default:
		if !first || t == f.shared {
			err = t.mark.requireCommitted(ctx, s)
		}
		if err != nil { // It may have committed after its rollback, and no mark tells.
			return outcome, errors.Join(err, f.expectEarly(&commitment{Call: &receipt{Database: s.endpoint.String()}}))
		}
		err = f.expectPart(s.endpoint.String())
	}
	return outcome, err
}

// markCall tells the journal how to find out, after a failure or kill, whether the coming procedure has committed.
func (f *frame) markCall(ctx context.Context, s session, t *transaction) error {
	if t.mark == nil || t.mark.row == nil || s.redirected.Load() {
		owner, c := f.committer(), &commitment{Call: &receipt{Database: s.endpoint.String()}}
		if f.shared != nil && t != f.shared { // The group has one commitment, and its rollback does not reach this database.
			owner, c.Part = f, c.Call.Database
		}
		t.mark = &callMark{row: owner.clearedReceipt(ctx, s, callReceipt)}
		if t.mark.row != nil {
			t.mark.token = rand.Text()
		}
		c.Call.Token = t.mark.token
		if err := f.expectEarly(c); err != nil || t.mark.row == nil {
			return err
		}
	}
	t.mark.calls++
	return t.mark.row.store(ctx, s, t.mark.value())
}

// requireCommitted follows a procedure that has ended the transaction.
func (m *callMark) requireCommitted(ctx context.Context, s session) error {
	if m.row == nil {
		return errRolledBack
	}
	var stored string
	if err := m.row.load(ctx, s, &stored); err != nil || stored == m.value() {
		return err
	}
	return errRolledBack
}
