package postgres

import (
	"context"
	"slices"

	"tailrace/change"
)

func (s *session) truncate(ctx context.Context) error {
	// Resolving one may define the tables anew, so that comes first for all.
	for _, oid := range s.message.relations {
		if _, err := s.resolve(ctx, oid); err != nil {
			return err
		}
	}
	var emptied []carried
	for _, oid := range s.message.relations {
		relation, err := s.resolve(ctx, oid)
		if err != nil {
			return err
		}
		if s.wants(relation) {
			emptied = append(emptied, relation.source)
		}
	}
	for len(emptied) > 0 {
		first := emptied[0]
		for _, record := range s.truncation(first) {
			if err := s.out.add(ctx, &record, nil); err != nil {
				return err
			}
		}
		emptied = slices.DeleteFunc(emptied, func(other carried) bool { return other.table.ID == first.table.ID })
	}
	return nil
}

// truncation returns what the message does to one table.
func (s *session) truncation(source carried) (records []change.Record) {
	id, whole, prunable := source.table.ID, true, true
	for _, l := range source.origin.Leaves {
		switch {
		case s.txn.commit.lsn < l.Since: // Its rows are still to come.
		case !slices.Contains(s.message.relations, l.OID):
			whole = false
		default:
			pruning, ok := source.relation.Pruning(l.Bounds)
			if prunable = prunable && ok; ok {
				records = append(records, pruning.Record(id))
			}
		}
	}
	switch {
	case whole:
		return []change.Record{{Kind: change.Truncate, Table: id}}
	case prunable:
		return records
	default:
		return []change.Record{{Kind: change.Stale, Table: id, New: []byte("a partition was truncated")}}
	}
}
