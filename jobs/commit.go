package jobs

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
	"tailrace/jobs/spec"
)

// commitment is written to the journal before a step commits. If no success follows
// it there, the next try asks the databases what has happened.
type commitment struct {
	Path string `json:"step"`
	// Steps are the step itself, or those of a shared transaction, as they are if it has committed.
	Steps    []*StepRecord `json:"steps"`
	Receipts []receipt     `json:"receipts"`
	// More says that files or caches follow the commit.
	More bool `json:"more,omitempty"`
	// Part names a database or file that keeps a part of the rows even if the commit is never reached.
	Part string `json:"part,omitempty"`
	// Call is that of a [callMark], while a procedure may commit a part.
	Call *receipt `json:"call,omitempty"`
	// repeat says that the step is better repeated than asked about.
	repeat bool
}

// receipt finds out whether a transaction has committed, or a file is in place.
type receipt struct {
	Database string `json:"database"`
	// Token is the engine's own id of the transaction, or else a value that commits with it in
	// the table of progress. It is empty if neither can be had.
	Token string `json:"token,omitempty"`
	// Piecemeal says that DDL may have committed a part of it before the token.
	Piecemeal bool `json:"piecemeal,omitempty"`
	// Replaced is set for a file, whose path is in Database. It is the old one's [stampWithSchema], and Token the new one's [stamp].
	Replaced string `json:"replaced,omitempty"`
}

// commit ends the transactions. The late publishers are DDL, or files, that commit by themselves.
func (f *frame) commit(ctx context.Context, c *commitment, transactions []*transaction, late []publisher) error {
	c.Path = f.path
	var last []publisher
	for _, t := range transactions {
		if f.shared != nil || c.repeat { // A step runs again with the transaction that it is in.
			break
		}
		r, store, err := f.receiptOf(ctx, t.session)
		if err != nil {
			return err
		} else if r != nil {
			r.Piecemeal = slices.ContainsFunc(late, func(p publisher) bool { return t.covers(p.db) && p.rank == rankDDL })
			c.Receipts, last = append(c.Receipts, *r), append(last, store...)
		}
	}
	if len(c.Receipts) > 0 {
		if err := f.journal.expect(c, f.handler); err != nil {
			return err
		}
		fault.Reach(fault.StepCommitting)
	}
	for _, t := range transactions {
		for _, p := range slices.Concat(late, last) {
			if !t.covers(p.db) {
				continue
			} else if err := p.run(t.session); err != nil {
				return err
			}
		}
		if err := t.session.Commit(ctx); err != nil && len(c.Receipts) > 0 && !fault.IsTable(err) {
			return fmt.Errorf("%w; it may have committed all the same: --resume finds that out, while a run from the start can write its rows again", err)
		} else if err != nil {
			return err
		}
		fault.Reach(fault.StepCommitted)
	}
	return nil
}

// expectPart comes before a commit that the step, or its shared transaction, does not end with.
func (f *frame) expectPart(keeper string) error { return f.expectEarly(&commitment{Part: keeper}) }

// expectEarly writes a commitment that holds until the last one, or until the step is done.
func (f *frame) expectEarly(c *commitment) error {
	if f.handler != f.committer().handler { // A handler within a transaction runs again with each failure of that.
		return nil
	}
	c.Path, c.Steps = f.committer().path, []*StepRecord{{Path: f.path, Done: true}}
	return f.journal.expect(c, f.handler)
}

// committer is the group of the shared transaction, or else the step itself.
func (f *frame) committer() *frame {
	if f.shared != nil {
		return f.shared.group
	}
	return f
}

// receiptOf returns nil for a transaction that is known to have written nothing.
func (f *frame) receiptOf(ctx context.Context, s session) (_ *receipt, store []publisher, err error) {
	r := &receipt{Database: s.endpoint.String()}
	if s.syntax.TransactionID != "" {
		id, err := s.Query(ctx, s.syntax.TransactionID)
		if err != nil || id[0][0] == "" {
			return nil, nil, err
		}
		r.Token = id[0][0]
		return r, nil, nil
	}
	var row *progressRow
	if s.Traits().CommitsDDL {
		row = f.clearedReceipt(ctx, s, commitReceipt)
	} else if !s.redirected.Load() {
		if row, err = f.openReceipt(ctx, s, commitReceipt, new(string)); err != nil {
			return nil, nil, err
		}
	}
	if row == nil {
		return r, nil, nil
	}
	r.Token = rand.Text()
	return r, []publisher{{db: s.database, run: func(s session) error { return row.store(ctx, s, r.Token) }}}, nil
}

// clearedReceipt tries the row in another session. It returns nil if that fails, as the user may have rights to the step's own tables and no others.
func (f *frame) clearedReceipt(ctx context.Context, s session, kind receiptKind) (row *progressRow) {
	if s.redirected.Load() || s.use(ctx, nil, func(s session) (err error) {
		if row, err = f.openReceipt(ctx, s, kind, new(string)); err != nil {
			return err
		}
		return row.clear(ctx, s)
	}) != nil {
		return nil
	}
	return row
}

// receiptKind tells a step's rows in the table of progress apart.
type receiptKind string

const (
	commitReceipt receiptKind = "receipt"
	callReceipt   receiptKind = "call"
)

var loopRound = regexp.MustCompile(`\[[^]]*\]`)

func (f *frame) openReceipt(ctx context.Context, s session, kind receiptKind, token *string) (*progressRow, error) {
	return f.openProgress(ctx, s, token, string(kind), f.journal.id, loopRound.ReplaceAllString(f.path, ""))
}

// recover reports whether an earlier try has done the step, although the journal does not show its success.
func (a *attempt) recover(ctx context.Context) (done bool, _ error) {
	c := a.journal.expected(a.path)
	if c == nil {
		return false, nil
	}
	if c.Call != nil && c.Part == "" {
		if committed, err := a.hasCommitted(ctx, *c.Call, callReceipt); err != nil {
			return false, fmt.Errorf("the last try ended in a procedure, which may have committed to %s: %w", c.Call.Database, err)
		} else if committed {
			return false, partCommitted(c.Call.Database)
		}
	}
	var found []bool
	for _, r := range c.Receipts {
		committed, err := a.hasCommitted(ctx, r, commitReceipt)
		if err != nil {
			return false, fmt.Errorf("the last try ended while it was committing to %s: %w", r.Database, err)
		}
		found = append(found, committed)
	}
	if !slices.Contains(found, true) && c.Part != "" {
		return false, partCommitted(c.Part)
	} else if !slices.Contains(found, true) {
		return false, nil
	} else if slices.Contains(found, false) || c.More || slices.ContainsFunc(c.Steps, func(s *StepRecord) bool { return s.UsedCaches }) {
		return false, fmt.Errorf("the last try has committed to %s, but not all of its other outputs: %w", c.Receipts[slices.Index(found, true)].Database, errByHand)
	}
	a.Logger.Info("the last try has committed, and is not repeated", "step", a.path)
	if a.step.Transaction.Given() {
		for _, step := range c.Steps {
			if err := a.journal.add(step, a.handler); err != nil {
				return false, err
			}
		}
		return false, nil
	}
	a.result, a.assigned, a.consumed = c.Steps[0].Result, c.Steps[0].Assigned, c.Steps[0].Consumed
	return true, a.assignAll(a.assigned)
}

var errByHand = errors.New("look at what it has written, take that out, and run the job from its start")

func partCommitted(keeper string) error {
	return fmt.Errorf("the last try has committed a part of its rows to %s, and would write them again: %w", keeper, errByHand)
}

func (f *frame) hasCommitted(ctx context.Context, r receipt, kind receiptKind) (committed bool, err error) {
	if r.Replaced != "" {
		return r.isPlaced()
	}
	for _, entry := range f.spec.Databases {
		db, err := f.database(spec.Text{Source: entry.Name})
		if err != nil || db.endpoint.String() != r.Database || r.Token == "" {
			continue
		}
		f.dropLeftStages(ctx, db)
		err = db.use(ctx, nil, func(s session) (err error) {
			committed, err = f.findToken(ctx, s, kind, r.Token)
			return err
		})
		if err != nil || committed || !r.Piecemeal {
			return committed, err
		}
	}
	return false, fmt.Errorf("nothing tells whether it did: %w", errByHand)
}

func (f *frame) findToken(ctx context.Context, s session, kind receiptKind, token string) (bool, error) {
	if s.syntax.TransactionID != "" {
		var status string
		question := dialect.Statement{SQL: s.syntax.TransactionStatus, Values: []dialect.Value{{Kind: change.Text, Cell: change.AppendCell(nil, token)}}}
		_, err := s.Run(ctx, question, func(columns []change.Column, rows change.RowReader) error {
			values, err := onlyRow(columns, rows)
			status = values[0].String()
			return err
		})
		if err == nil && status != "committed" && status != "aborted" {
			err = fmt.Errorf("its transaction %s has not ended, or is too old to tell: try again, or %w", token, errByHand)
		}
		return status == "committed", err
	}
	var stored string
	_, err := f.openReceipt(ctx, s, kind, &stored)
	return strings.HasPrefix(stored, token), err // A call's mark goes on with a count.
}
