package postgres

import (
	"context"
	"slices"
	"time"

	"tailrace/change"
	pg "tailrace/internal/dialect/postgres"
)

// A new partition may hold rows before it is published. Instead of loading its whole
// table again, the transaction that publishes it writes a marker, and a snapshot
// taken under that transaction's lock supplies the rows when the stream gets there.

const (
	backfillMarker = "backfill"
	// heldSnapshots bounds the connections that wait for their marker.
	heldSnapshots = 4
)

// admission is the publishing of a partition while no writer had it open.
type admission struct {
	// Since is above the commit of all its earlier changes, and not above any later one.
	Since LSN    `json:"since,omitempty"`
	Xid   uint32 `json:"xid,omitempty"`
}

// newcomers returns the partitions that a streamed table has gained, and has the
// plan publish them anew if they came from elsewhere in the publication.
func (s *session) newcomers(found *survey, plan *tablePlan, slotExists bool) []*pg.Relation {
	known := s.tables[plan.table.OID]
	if !slotExists || known == nil || known.table.Unstreamed != "" || !found.publication.owned {
		return nil
	}
	var newcomers []*pg.Relation
	for _, leaf := range plan.table.Leaves {
		if known.origin.leaf(leaf.OID) != nil || !leaf.Owned || s.admissionOf(found, leaf.OID).Xid != 0 {
			continue
		}
		newcomers = append(newcomers, leaf)
		if !slices.Contains(plan.add, leaf) {
			plan.add = append(plan.add, leaf)
		}
	}
	return newcomers
}

// admissionOf is zero unless this session's admission of the leaf is still in force.
func (s *session) admissionOf(found *survey, leaf uint32) admission {
	if m := found.publication.members[leaf]; m != nil && m.Xmin == s.admissions[leaf].Xid {
		return s.admissions[leaf]
	}
	return admission{}
}

// admit runs in the transaction that has locked and published the leaves.
func (s *session) admit(ctx context.Context, leaves []*pg.Relation) error {
	if len(leaves) == 0 {
		return nil
	}
	query := "SELECT pg_current_wal_insert_lsn(), pg_current_xact_id()::xid, false"
	for _, leaf := range leaves {
		query += " OR EXISTS (SELECT FROM " + leaf.Rows() + ")"
	}
	var admitted admission
	var hasRows bool
	if err := s.control.QueryRow(ctx, query).Scan(&admitted.Since, &admitted.Xid, &hasRows); err != nil {
		return err
	}
	if hasRows {
		if _, err := s.emitMarker(ctx, s.control, backfillMarker); err != nil {
			return err
		}
		if err := s.holdSnapshot(ctx, admitted.Xid); err != nil {
			s.options.Logger.Warn("no snapshot of a new partition; its table will be loaded again", "partition", leaves[0].String(), "error", err)
		}
	}
	for _, leaf := range leaves {
		s.admissions[leaf.OID] = admitted
	}
	return nil
}

func (s *session) holdSnapshot(ctx context.Context, xid uint32) error {
	if len(s.backfills) >= heldSnapshots {
		return nil
	}
	snapshot, err := pg.Take(ctx, s.options, "")
	if err == nil {
		s.backfills[xid] = snapshot
	}
	return err
}

// backfill inserts the rows of the partitions that the open transaction admitted.
func (s *session) backfill(ctx context.Context) error {
	snapshot := s.backfills[s.txn.xid]
	if snapshot != nil {
		delete(s.backfills, s.txn.xid)
		defer snapshot.Close()
	}
	for _, known := range s.tables {
		admitted := func(l leaf) bool { return l.Xid == s.txn.xid }
		if !slices.ContainsFunc(known.origin.Leaves, admitted) {
			continue
		}
		if snapshot != nil && s.copyAdmitted(ctx, snapshot, known) == nil {
			continue
		}
		if err := s.out.stale(ctx, known.table.ID, "a new partition had rows before it was published"); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (s *session) copyAdmitted(ctx context.Context, snapshot *pg.Snapshot, known *captured) error {
	relation, err := relationIn(ctx, snapshot, known.table)
	if err != nil {
		return err
	}
	leaves := slices.DeleteFunc(slices.Clone(relation.Leaves), func(r *pg.Relation) bool {
		l := known.origin.leaf(r.OID)
		return l == nil || l.Xid != s.txn.xid
	})
	parts, err := snapshot.SplitLeaves(ctx, relation, leaves)
	if err != nil {
		return err
	}
	if err := s.out.drain(ctx); err != nil {
		return err
	}
	insert := func(rows change.Rows) error {
		for row := range rows.All() {
			if err := s.out.add(ctx, &change.Record{Kind: change.Insert, Table: known.table.ID, New: row}, nil); err != nil {
				return err
			}
		}
		return nil
	}
	for _, part := range parts {
		if err := part.Read(ctx, insert); err != nil {
			return err
		}
	}
	return nil
}

// pruneDeparted deletes the rows of the partitions that are gone, whose remaining
// changes are then ignored. No later row within their bounds is in the log yet: a
// new partition has yet to be admitted, and a default one has a new stamp. A crash
// before the new definitions are committed only has this done again.
func (s *session) pruneDeparted(tables []*captured) error {
	for _, known := range tables {
		for _, pruning := range known.departed {
			if err := s.feed.Prune(known.table.ID, pruning); err != nil {
				return err
			}
			if err := s.feed.Commit(s.at.appendTo(nil), time.Now()); err != nil {
				return err
			}
		}
	}
	return nil
}
