package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"tailrace/change"
	pg "tailrace/internal/dialect/postgres"
)

// transaction is the one that is being received.
type transaction struct {
	open   bool
	xid    uint32
	commit commitMark
	// replayed says that the log has it already.
	replayed bool
	// matters says that it has changes or a marker. Some servers send the others too.
	matters bool
}

// described is a relation as the stream last described it.
type described struct {
	layout *layout
	// checked says that the log's catalog is known to be no older than the layout.
	checked bool
	bound   bool
	// source is zero if the relation's changes are not wanted.
	source carried
	// If trouble is set there is no binding, for the transaction that commits at tried.
	binding *binding
	trouble error
	tried   LSN
}

const otherHistory = "the source was restored, or failed over to a server that lacked some of its changes"

// receive handles one pgoutput message. Its LSN is needed only if rows are marked.
func (s *session) receive(ctx context.Context, data []byte, lsn LSN) error {
	m := &s.message
	s.out.mark = s.out.mark[:0]
	if err := m.decode(data); err != nil {
		return err
	}
	switch m.kind {
	case beginMessage:
		s.txn = transaction{open: true, xid: m.xid, commit: m.commit, replayed: m.commit.lsn < s.at.lsn}
		s.witnessed = s.witnessed || m.commit == s.at.witness
		return s.reach(m.commit.lsn)
	case commitMessage:
		return s.commit(ctx, m.end)
	case relationMessage:
		s.described[m.relation] = &described{layout: m.layout}
		return nil
	case logicalMessage:
		if !m.transactional || string(m.prefix) != s.name {
			return nil
		}
	case insertMessage, updateMessage, deleteMessage, truncateMessage:
	default:
		return nil
	}
	if s.txn.matters = true; s.out.marks && lsn != 0 {
		s.out.mark = appendMark(s.out.mark, lsn, s.txn.xid)
	}
	switch {
	case !s.txn.open:
		return errMalformed
	case s.txn.replayed && s.txn.commit.lsn > s.at.witness.lsn:
		return lostHistory(otherHistory)
	case s.txn.replayed:
		return nil
	case m.kind == truncateMessage:
		return s.truncate(ctx)
	case m.kind != logicalMessage:
		return s.row(ctx)
	case string(m.content) == backfillMarker:
		return s.backfill(ctx)
	default:
		return nil
	}
}

// reach notes that every transaction that commits below lsn has been received.
func (s *session) reach(lsn LSN) error {
	if !s.witnessed && lsn > s.at.witness.lsn {
		return lostHistory(otherHistory)
	}
	if lsn >= s.at.lsn {
		if s.reached == 0 {
			s.proven.Store(true)
		}
		s.reached = max(s.reached, lsn)
		s.Reach(uint64(s.reached))
	}
	return nil
}

func (s *session) commit(ctx context.Context, end LSN) error {
	s.txn.open = false
	if s.txn.matters && !s.txn.replayed {
		s.at.lsn, s.at.witness = end, s.txn.commit
		s.transactions++
		committed := time.UnixMicro(s.txn.commit.time + change.EpochMicros)
		if err := s.commitPosition(ctx, committed); err != nil {
			return err
		}
		s.Confirm(committed)
	}
	if err := s.reach(end); err != nil || !s.due {
		return err
	}
	return s.betweenTransactions(ctx)
}

func (s *session) commitPosition(ctx context.Context, at time.Time) error {
	s.encoded = s.at.appendTo(s.encoded[:0])
	record := change.CommitRecord(s.encoded, at, &s.timeCell)
	return s.out.add(ctx, &record, nil)
}

// commitProgress records how far the stream has come without a change, so that the slot can follow.
func (s *session) commitProgress(ctx context.Context) error {
	s.progressDue = time.Now().Add(progressPause)
	if s.reached <= s.at.lsn {
		return nil
	}
	s.at.lsn = s.reached
	return s.commitPosition(ctx, time.Now())
}

func (s *session) row(ctx context.Context) error {
	relation, err := s.resolve(ctx, s.message.relation)
	if err != nil || !s.wants(relation) {
		return err
	}
	trouble := relation.trouble
	if trouble == nil {
		trouble = relation.binding.convert(&s.record, &s.message)
	}
	if trouble == nil {
		return s.out.add(ctx, &s.record, relation.binding.generated)
	}
	if errors.Is(trouble, errLabel) && !s.survey.visible.sees(s.txn.xid) { // The label may just be new.
		if _, err := s.awaitStamp(ctx, s.message.relation); err != nil {
			return err
		}
		if err := s.refresh(ctx, false); err != nil {
			return err
		}
		return s.row(ctx)
	}
	return s.out.stale(ctx, relation.source.table.ID, trouble.Error())
}

// wants is false for a relation that is not streamed, and for one whose changes
// so far a backfill will supply.
func (s *session) wants(relation *described) bool {
	return relation.source.captured != nil && s.txn.commit.lsn >= relation.source.leaf.Since
}

// resolve returns a relation that is bound for the open transaction.
func (s *session) resolve(ctx context.Context, oid uint32) (*described, error) {
	relation := s.described[oid]
	if relation == nil {
		return nil, errMalformed
	}
	if relation.bound && (relation.trouble == nil || relation.tried == s.txn.commit.lsn) {
		return relation, nil
	}
	// Any DDL is followed by a Relation message, even if it looks like the last.
	if !relation.checked && !s.survey.visible.sees(s.txn.xid) {
		stamp, err := s.awaitStamp(ctx, oid)
		if err != nil {
			return nil, err
		}
		if source := s.leaves[oid]; source.captured == nil || source.leafRelation.Stamp != stamp {
			if err := s.refresh(ctx, false); err != nil {
				return nil, err
			}
		}
	}
	*relation = described{layout: relation.layout, checked: true, bound: true, tried: s.txn.commit.lsn}
	if source := s.leaves[oid]; source.captured != nil && source.table.Unstreamed == "" {
		relation.source = source
		relation.binding, relation.trouble = bind(relation.layout, source.captured, source.leaf, source.relation, relation.tried)
		if relation.trouble == nil {
			relation.binding.generated, relation.trouble = generatorsOf(source.captured, source.leafRelation)
		}
	}
	return relation, nil
}

// awaitStamp returns a relation's stamp once other sessions see the open
// transaction. Its commit is in the WAL a moment before, or much longer if it waits
// for a synchronous standby.
func (s *session) awaitStamp(ctx context.Context, oid uint32) (string, error) {
	const query = "SELECT coalesce((SELECT " + pg.StampSQL + " FROM pg_class c WHERE c.oid = $1), ''), " + visibilitySQL
	for pause := time.Millisecond / 4; ; pause = min(2*pause, time.Second) {
		var stamp string
		var visible visibility
		if err := s.control.QueryRow(ctx, query, oid).Scan(&stamp, &visible.next, &visible.running); err != nil {
			return "", fmt.Errorf("look for a change to a table's definition: %w", pg.Classify(err))
		}
		if pause == time.Second {
			s.options.Wait(fmt.Sprintf("transaction %d is waiting for a synchronous standby", s.txn.xid))
		}
		if visible.sees(s.txn.xid) {
			if pause == time.Second {
				s.options.Wait("")
			}
			return stamp, nil
		}
		if err := sleep(ctx, pause); err != nil {
			return "", err
		}
	}
}
