package postgres

import (
	"context"
	"fmt"
	"slices"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/dialect/postgres"
	"tailrace/internal/fault"
)

// seedLimit is the size in bytes of the largest new partition whose rows are copied
// to the change table. Writes to it wait meanwhile.
const seedLimit = 16 << 20

func (s *session) needsSetup(found *survey) bool {
	if len(s.baseSetup(found)) > 0 {
		return true
	}
	if s.retry.Waiting() {
		return false
	}
	s.obstacles = nil
	return len(found.unwanted()) > 0 || slices.ContainsFunc(found.tables, func(table *postgres.Relation) bool {
		return found.unfit(table) == "" && len(found.bareLeaves(table)) > 0
	})
}

// install makes what is missing. A table that is locked or not the user's holds up no other.
func (s *session) install(ctx context.Context, found *survey, catalog change.Catalog) error {
	if err := run(ctx, s.writer, s.baseSetup(found)...); postgres.Code(err) == postgres.NoPrivilege {
		return fault.Setting("make the change table: %w, or %s", err, capture.RemedySetup)
	} else if err != nil {
		return fmt.Errorf("make the change table: %w", err)
	}
	s.obstacles = map[uint32]string{}
	defer func() { s.retry.Tried(len(s.obstacles) == 0) }()
	known := map[uint32]bool{}
	for _, table := range catalog.Tables {
		for _, oid := range knownRelations(table) {
			known[oid] = true
		}
	}
	var leaves, roots []*postgres.Relation
	var setups [][]string
	for _, table := range found.tables {
		if found.unfit(table) != "" {
			continue
		}
		for _, leaf := range found.bareLeaves(table) {
			seed, err := s.maySeed(ctx, leaf, known[table.OID] && !known[leaf.OID] && len(found.triggersOn[leaf.OID]) == 0)
			if err == nil {
				leaves, roots, setups = append(leaves, leaf), append(roots, table), append(setups, s.leafSetup(leaf, seed))
			} else if err := s.noteFailure(table, leaf, err); err != nil {
				return err
			}
		}
	}
	if err := runEach(ctx, s.writer, setups, func(i int, err error) error { return s.noteFailure(roots[i], leaves[i], err) }); err != nil {
		return err
	}
	var drops [][]string
	for _, trigger := range found.unwanted() {
		drops = append(drops, []string{trigger.drop()})
	}
	return runEach(ctx, s.writer, drops, func(_ int, err error) error {
		if postgres.Code(err) != "" {
			return nil // One that stays only costs time: its rows are purged unread.
		}
		return err
	})
}

// noteFailure keeps an error that concerns only this table, and returns any other.
func (s *session) noteFailure(table, leaf *postgres.Relation, err error) error {
	switch {
	case postgres.IsBusy(err):
		s.obstacles[table.OID] = fmt.Sprintf("%s gets its triggers once the transactions that write to it have ended", leaf)
	case postgres.Code(err) == postgres.NoPrivilege:
		s.obstacles[table.OID] = fmt.Sprintf("%s has no triggers: %s", leaf, capture.RemedySetup)
	case fault.IsTable(err):
		s.obstacles[table.OID] = fmt.Sprintf("%s has no triggers: %v", leaf, err)
	case err != nil:
		return fmt.Errorf("give %s its triggers: %w", leaf, err)
	}
	return nil
}

func (s *session) maySeed(ctx context.Context, leaf *postgres.Relation, isNewPartition bool) (seed bool, err error) {
	if isNewPartition && leaf.Readable && !leaf.RowSecurity {
		err = s.writer.QueryRow(ctx, "SELECT coalesce(pg_table_size($1::oid), 0) <= $2", leaf.OID, seedLimit).Scan(&seed)
	}
	return seed, postgres.Classify(err)
}
