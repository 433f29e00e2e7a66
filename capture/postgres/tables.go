package postgres

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"

	"tailrace/capture"
	"tailrace/change"
	pg "tailrace/internal/dialect/postgres"
)

// carried is a leaf of a table in the log's catalog.
type carried struct {
	*captured
	leaf *leaf
	// relation and leafRelation are as the last survey shows them.
	relation, leafRelation *pg.Relation
}

// loadTables reads the log's catalog.
func (s *session) loadTables() error {
	s.tables = map[uint32]*captured{}
	for _, table := range s.feed.Catalog().Tables {
		known, err := decodeCaptured(table)
		if err != nil {
			return err
		}
		s.tables[known.origin.OID] = known
	}
	return nil
}

// refresh makes the publication and the log's catalog match the server's catalog.
// Unless complete is set, a new partition that cannot be locked waits for next time.
func (s *session) refresh(ctx context.Context, complete bool) error {
	s.outdated.Store(false)
	found, err := s.publish(ctx, true)
	if err != nil {
		return err
	}
	if !complete {
		s.postponeBusyPartitions(found)
	}
	s.survey = found
	s.defined.Store(found)
	return s.define(ctx, nil)
}

func (s *session) postponeBusyPartitions(found *survey) {
	for _, table := range found.tables {
		if known := s.tables[table.OID]; known != nil && known.table.Unstreamed == "" && s.setbacks[table.OID].busy {
			table.Leaves = slices.DeleteFunc(table.Leaves, func(leaf *pg.Relation) bool { return known.origin.leaf(leaf.OID) == nil })
		}
	}
}

// define puts the last survey in the log, with what a scan found of unstreamed tables.
// The rows of the open transaction would have the wrong shape, so it starts again.
func (s *session) define(ctx context.Context, scanned *scan) error {
	tables, definitions, err := s.definitions(scanned)
	if err != nil {
		return err
	}
	differs, err := s.feed.Differs(definitions)
	if err != nil {
		return err
	}
	interrupted := differs && s.out.uncommitted
	if differs {
		if err := s.out.rollback(ctx); err != nil {
			return err
		}
		if err := s.pruneDeparted(tables); err != nil {
			return err
		}
		if _, err := s.feed.Define(definitions, s.at.appendTo(nil)); err != nil {
			return err
		}
	}
	wasBinary := s.binary
	s.adopt(tables, differs)
	if interrupted || wasBinary != s.binary && s.reading {
		return errStartAgain
	}
	return nil
}

func (s *session) definitions(scanned *scan) ([]*captured, []capture.Definition, error) {
	byID := make(map[change.TableID]*captured, len(s.tables))
	for _, known := range s.tables {
		byID[known.table.ID] = known
	}
	object := func(oid uint32) string { return strconv.FormatUint(uint64(oid), 10) }
	sightings := make([]capture.Sighting, len(s.survey.tables))
	for i, relation := range s.survey.tables {
		sightings[i] = capture.Sighting{Schema: relation.Schema, Name: relation.Name, Object: object(relation.OID)}
	}
	ids := capture.AssignIDs(s.feed.Catalog(), sightings, func(table *change.Table) string { return object(byID[table.ID].origin.OID) })

	tables, definitions := make([]*captured, len(ids)), make([]capture.Definition, len(ids))
	for i, relation := range s.survey.tables {
		now, stale := s.redefine(relation, ids[i], byID[ids[i]])
		if stale != "" || len(now.departed) > 0 {
			s.mu.Lock()
			s.staleBy[ids[i]] = s.survey.lsn
			s.mu.Unlock()
		}
		if stale != "" {
			now.departed = nil
		}
		stale = cmp.Or(stale, scanned.update(now))
		var err error
		if now.table.Origin, err = json.Marshal(now.origin); err != nil {
			return nil, nil, err
		}
		tables[i], definitions[i] = now, capture.Definition{Table: now.table, Stale: stale}
		if byID[ids[i]] == nil {
			definitions[i].PartOf = s.formerRoot(relation)
		}
	}
	return tables, definitions, nil
}

// formerRoot returns the table that a relation was detached from, or nil.
func (s *session) formerRoot(relation *pg.Relation) *change.Table {
	for _, known := range s.tables {
		if slices.ContainsFunc(relation.Leaves, func(leaf *pg.Relation) bool { return known.origin.leaf(leaf.OID) != nil }) {
			return s.feed.Catalog().Tables[known.table.ID]
		}
	}
	return nil
}

// redefine describes a table, and says why it is stale if it is.
func (s *session) redefine(relation *pg.Relation, id change.TableID, before *captured) (now *captured, stale string) {
	now = describe(s.survey, relation, id)
	now.origin.Epoch = s.at.epoch
	if plan := s.planTable(s.survey, relation); !plan.ready() {
		if plan.obstacle == "" {
			now.table.Unstreamed = "it is yet to be published, which is tried again by itself: " + cmp.Or(s.setbacks[relation.OID].reason, "it keeps changing")
		} else {
			now.table.Unstreamed = s.explain(plan, s.survey.publication)
		}
		if before == nil || before.table.Unstreamed != now.table.Unstreamed {
			// In the message the statement is not escaped, so it can be pasted.
			s.options.Logger.Warn("a table is not streamed, and is loaded again when it has changed: "+now.table.Unstreamed, "table", relation.String())
		}
	}
	// A new epoch has made every table stale, and its LSNs may be lower.
	if before == nil || before.origin.Epoch != s.at.epoch {
		return now, ""
	}
	for i := range now.origin.Leaves {
		l := &now.origin.Leaves[i]
		l.admission = s.admissionOf(s.survey, l.OID)
	}
	stale = now.succeed(before, relation, s.survey.lsn)
	if now.table.Unstreamed == "" && before.table.Unstreamed != "" {
		now.origin.Contents, stale = "", "it is streamed from now on"
	}
	return now, stale
}

// adopt makes the definitions, which are in the survey's order, those that the stream uses.
func (s *session) adopt(tables []*captured, changed bool) {
	s.tables, s.leaves, s.binary = make(map[uint32]*captured, len(tables)), map[uint32]carried{}, true
	clear(s.admissions)
	s.out.marks = slices.ContainsFunc(tables, func(c *captured) bool { return s.options.WantsWholeRows(c.table.Schema, c.table.Name) })
	var unstreamed []unstreamedTable
	for i, known := range tables {
		relation := s.survey.tables[i]
		s.tables[relation.OID] = known
		for j, leaf := range relation.Leaves {
			s.leaves[leaf.OID] = carried{captured: known, leaf: &known.origin.Leaves[j], relation: relation, leafRelation: leaf}
		}
		if known.table.Unstreamed != "" {
			unstreamed = append(unstreamed, unstreamedTable{relation: relation, contents: known.origin.Contents})
		} else if slices.ContainsFunc(known.table.Columns, func(c change.Column) bool { return c.Type.Kind == change.Native }) {
			s.binary = false
		}
	}
	if changed {
		for _, described := range s.described {
			described.bound = false
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unstreamed = unstreamed
}
