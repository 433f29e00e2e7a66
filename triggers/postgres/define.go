package postgres

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/dialect/postgres"
	"tailrace/triggers"
)

// origin is what the log remembers of a table.
type origin struct {
	OID           uint32                                   `json:"oid"`
	LastAttribute int16                                    `json:"last_attribute"`
	Leaves        map[uint32]leafOrigin                    `json:"leaves"`
	Columns       map[change.ColumnID]postgres.Fingerprint `json:"columns"`
	// AddedAfter is the mark from which on change rows may lack columns, and DroppedAfter
	// that from which on they may hold some that are gone.
	AddedAfter   string `json:"added_after,omitempty"`
	DroppedAfter string `json:"dropped_after,omitempty"`
}

type leafOrigin struct {
	FileNode uint32 `json:"file_node"`
	// Continuity changes if the leaf may have had a write, or lost rows, with no trigger firing.
	Continuity string `json:"continuity"`
	Bounds     string `json:"bounds,omitempty"`
	// Fields are the ids of the columns in the text of its rows.
	Fields []change.ColumnID `json:"fields"`
}

func originOf(table *change.Table) (o origin) {
	_ = json.Unmarshal(table.Origin, &o) // Without its OID the table is reloaded.
	return o
}

func knownRelations(table *change.Table) []uint32 {
	known := originOf(table)
	oids := []uint32{known.OID}
	for oid := range known.Leaves {
		oids = append(oids, oid)
	}
	return oids
}

func rootsOfLeaves(catalog change.Catalog) map[uint32]*change.Table {
	roots := make(map[uint32]*change.Table)
	for _, table := range catalog.Tables {
		for oid := range originOf(table).Leaves {
			roots[oid] = table
		}
	}
	return roots
}

// revision is a table beside what the log knows of it.
type revision struct {
	*postgres.Relation
	found *survey
	// known is nil for a new table.
	table, known *change.Table
	was, now     origin
	departed     []triggers.Departure
}

func (s *session) define(ctx context.Context, v *view, catalog change.Catalog) ([]capture.Definition, error) {
	sighted := make([]capture.Sighting, len(v.found.tables))
	for i, table := range v.found.tables {
		sighted[i] = capture.Sighting{Schema: table.Schema, Name: table.Name, Object: strconv.Itoa(int(table.OID))}
	}
	canary, err := s.readCanary(ctx, v.found)
	if err != nil {
		return nil, err
	}
	s.layouts = map[uint32]*layout{}
	roots := sync.OnceValue(func() map[uint32]*change.Table { return rootsOfLeaves(catalog) })
	var definitions []capture.Definition
	for i, id := range capture.AssignIDs(catalog, sighted, func(t *change.Table) string { return strconv.Itoa(int(originOf(t).OID)) }) {
		relation := v.found.tables[i]
		r := revision{Relation: relation, found: v.found, table: relation.Table(id), known: catalog.Tables[id]}
		r.describe(canary)
		if r.table.Unstreamed = v.found.unfit(relation); r.table.Unstreamed == "" && len(v.found.bareLeaves(relation)) > 0 {
			r.table.Unstreamed = cmp.Or(s.obstacles[relation.OID], relation.String()+" is waiting for its triggers")
			s.noteObstacle(relation.OID, r.table.Unstreamed)
		}
		definition := capture.Definition{Table: r.table}
		if r.known == nil {
			for _, leaf := range relation.Leaves {
				definition.PartOf = cmp.Or(definition.PartOf, roots()[leaf.OID])
			}
		} else {
			r.was = originOf(r.known)
			if definition.Stale = r.whyStale(); definition.Stale == "" {
				if definition.Stale, err = s.checkDrops(ctx, v, &r); err != nil {
					return nil, fmt.Errorf("examine table %s: %w", relation, err)
				}
			}
		}
		if definition.Stale == "" {
			v.departed = append(v.departed, r.departed...)
		}
		if r.table.Origin, err = json.Marshal(r.now); err != nil {
			return nil, err
		}
		if r.table.Unstreamed == "" {
			r.addLayouts(s.layouts)
		}
		definitions = append(definitions, definition)
	}
	return definitions, nil
}

func (s *session) noteObstacle(table uint32, reason string) {
	if s.obstacles == nil {
		s.obstacles = map[uint32]string{}
	}
	s.obstacles[table] = reason
}

// readCanary returns a token that is new after each crash, if any table is unlogged.
func (s *session) readCanary(ctx context.Context, found *survey) (token string, err error) {
	if !slices.ContainsFunc(found.tables, func(table *postgres.Relation) bool {
		return slices.ContainsFunc(table.Leaves, func(leaf *postgres.Relation) bool { return leaf.Unlogged })
	}) {
		return "", nil
	}
	if err := run(ctx, s.writer, fmt.Sprintf("INSERT INTO %[1]s SELECT WHERE NOT EXISTS (SELECT FROM %[1]s)", s.canary())); err != nil {
		return "", err
	}
	err = s.writer.QueryRow(ctx, "SELECT min(token::text) FROM "+s.canary()).Scan(&token)
	return token, postgres.Classify(err)
}

func (r *revision) describe(canary string) {
	r.now = origin{OID: r.OID, LastAttribute: r.LastAttribute, Leaves: map[uint32]leafOrigin{}, Columns: map[change.ColumnID]postgres.Fingerprint{}}
	for _, a := range r.Attributes {
		r.now.Columns[change.ColumnID(a.Number)] = a.Fingerprint()
	}
	for _, leaf := range r.Leaves {
		described := leafOrigin{FileNode: leaf.FileNode, Continuity: leaf.Attachment}
		for _, trigger := range r.found.triggersOn[leaf.OID] {
			described.Continuity += " " + trigger.Stamp
		}
		if leaf.Parent == r.OID {
			described.Bounds = leaf.Bounds
		}
		if leaf.Unlogged {
			described.Continuity += " " + canary
		}
		for _, a := range leaf.Attributes {
			described.Fields = append(described.Fields, change.ColumnID(r.Named(a.Name).Number))
		}
		r.now.Leaves[leaf.OID] = described
	}
}

// whyStale compares the table with its origin, and gives its columns their fills.
func (r *revision) whyStale() string {
	switch {
	case r.table.Unstreamed != "" && r.known.Unstreamed != "" && r.known.SameShape(r.table):
		return ""
	case r.table.Unstreamed != "":
		return r.table.Unstreamed
	case r.was.OID != r.OID || r.known.Unstreamed != "":
		return triggers.ReasonInterrupted
	case !r.known.SameKeys(r.table):
		return "the primary key was changed"
	}
	for _, leaf := range r.Leaves {
		was, known := r.was.Leaves[leaf.OID]
		switch {
		case !known && r.found.triggersOn[leaf.OID][0].Argument != leaf.Attachment:
			return "a partition was added"
		case !known:
		case was.Continuity != r.now.Leaves[leaf.OID].Continuity:
			return triggers.ReasonInterrupted
		}
	}
	for oid, was := range r.was.Leaves {
		if _, kept := r.now.Leaves[oid]; kept {
			continue
		}
		rows, ok := r.Pruning(was.Bounds)
		if !ok {
			return "a partition was detached or dropped"
		}
		r.departed = append(r.departed, triggers.Departure{Table: r.table.ID, Rows: rows})
	}
	return r.Evolve(r.table, postgres.Past{
		Table:  r.known,
		Column: func(id change.ColumnID) postgres.Fingerprint { return r.was.Columns[id] },
		FileNode: func(leaf uint32) (uint32, bool) {
			was, had := r.was.Leaves[leaf]
			return was.FileNode, had
		},
	})
}

// checkDrops returns why the table is stale if its change rows cannot be read. Only
// their number of fields tells when they were logged, which is not enough if columns
// were both dropped and added. A poll that saw the one may have ended before its rows.
func (s *session) checkDrops(ctx context.Context, v *view, r *revision) (stale string, err error) {
	numbered := int(r.LastAttribute - r.was.LastAttribute)
	r.now.AddedAfter, r.now.DroppedAfter = r.was.AddedAfter, r.was.DroppedAfter
	if numbered > 0 {
		r.now.AddedAfter, v.mustAdvance = v.from.Token, true
	}
	if len(r.known.Columns)+numbered > len(r.table.Columns) {
		r.now.DroppedAfter, v.mustAdvance = v.from.Token, true
	}
	if r.now.AddedAfter != v.from.Token || r.now.DroppedAfter != v.from.Token || v.from.Token == "" {
		return "", nil
	}
	var unread bool
	query := "SELECT EXISTS (SELECT FROM " + s.changes() + " WHERE relation = ANY ($2) AND " + unseenBy + ")"
	if err := v.conn.QueryRow(ctx, query, v.from.Snapshot, knownRelations(r.known)).Scan(&unread); err != nil || !unread {
		return "", postgres.Classify(err)
	}
	return triggers.ReasonAltered, nil
}

func (r *revision) addLayouts(layouts map[uint32]*layout) {
	positions := func(fields []change.ColumnID) (positions []int) {
		for _, id := range fields {
			positions = append(positions, r.table.Position(id))
		}
		return positions
	}
	labels := make([]*postgres.LabelSet, len(r.Attributes))
	for i, attribute := range r.Attributes {
		labels[i] = attribute.LabelSet()
	}
	for oid, leaf := range r.now.Leaves {
		layouts[oid] = &layout{table: r.table, relation: r.Relation, labels: labels, positions: positions(leaf.Fields), bounds: leaf.Bounds}
		if earlier := r.was.Leaves[oid].Fields; len(earlier) > len(leaf.Fields) {
			layouts[oid].earlier = positions(earlier)
		}
	}
}
