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
	for _, table := range found.tables {
		if found.unfit(table) != "" {
			continue
		}
		for _, leaf := range found.bareLeaves(table) {
			err := s.equip(ctx, leaf, known[table.OID] && !known[leaf.OID] && len(found.triggersOn[leaf.OID]) == 0)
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
		}
	}
	for _, trigger := range found.unwanted() {
		// One that stays only costs time: its rows are purged unread.
		if err := run(ctx, s.writer, trigger.drop()); err != nil && postgres.Code(err) == "" {
			return err
		}
	}
	return nil
}

func (s *session) equip(ctx context.Context, leaf *postgres.Relation, isNewPartition bool) error {
	seed := isNewPartition && leaf.Readable && !leaf.RowSecurity
	if seed {
		if err := s.writer.QueryRow(ctx, "SELECT coalesce(pg_table_size($1::oid), 0) <= $2", leaf.OID, seedLimit).Scan(&seed); err != nil {
			return postgres.Classify(err)
		}
	}
	return run(ctx, s.writer, s.leafSetup(leaf, seed)...)
}
