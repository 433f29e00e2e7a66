package sqlserver

import (
	"encoding/json"
	"slices"
	"strconv"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/dialect/sqlserver"
	"tailrace/triggers"
)

// The reasons for a reload.
const (
	reasonInterrupted = "the table was replaced or truncated, or its changes were not recorded for a time"
	reasonCleaned     = "the server's clean-up removed changes that had not been read: raise the retention"
	reasonSwitched    = "rows were switched into or out of the table, or it was rebuilt"
)

// origin is what the log remembers of a table.
type origin struct {
	Object     int32  `json:"object"`
	Record     string `json:"record,omitempty"`
	Partitions string `json:"partitions,omitempty"`
	// Since is the CDC mark after which the table's changes are read.
	Since int64 `json:"since,omitempty"`
}

func originOf(table *change.Table) (o origin) {
	_ = json.Unmarshal(table.Origin, &o) // Without an origin the table is reloaded.
	return o
}

func columnsOf(t *sqlserver.Table) []change.Column {
	columns := make([]change.Column, len(t.Columns))
	for i, c := range t.Columns {
		columns[i] = change.Column{ID: change.ColumnID(c.ID), Name: c.Name, Type: c.Type()}
	}
	return columns
}

// define gives each table its definition, in the order of the tables, and says which are stale.
func (v *survey) define(catalog change.Catalog) []capture.Definition {
	sighted := make([]capture.Sighting, len(v.tables))
	for i, t := range v.tables {
		sighted[i] = capture.Sighting{Schema: t.Schema, Name: t.Name, Object: strconv.Itoa(int(t.Object))}
	}
	ids := capture.AssignIDs(catalog, sighted, func(t *change.Table) string { return strconv.Itoa(int(originOf(t).Object)) })
	definitions := make([]capture.Definition, len(v.tables))
	for i, t := range v.tables {
		t.defined = &change.Table{
			ID: ids[i], Schema: t.Schema, InDefaultSchema: t.Schema == v.defaultSchema, Name: t.Name,
			Columns: columnsOf(t.Table), Key: t.Key, Identity: t.Key, Unstreamed: t.unstreamed,
		}
		definitions[i].Table = t.defined
		var since int64
		if known := catalog.Tables[ids[i]]; known != nil {
			definitions[i].Stale, since = t.staleSince(known), originOf(known).Since
		}
		t.readAfter(since)
	}
	return definitions
}

// readAfter completes the definition's origin.
func (t *table) readAfter(mark int64) {
	t.since = mark
	t.defined.Origin, _ = json.Marshal(origin{t.Object, t.record, t.partitions, mark}) // Numbers and strings always encode.
}

// staleSince says why rows that were right under the known definition may not be now.
// Dropping and renaming keep them right. Nothing records what an added column was filled with.
func (t *table) staleSince(known *change.Table) string {
	was, now := originOf(known), t.defined
	differs := func(c change.Column) bool {
		at := known.Position(c.ID)
		return at < 0 || known.Columns[at].Type != c.Type
	}
	sameColumn := func(before, after int) bool { return known.Columns[before].ID == now.Columns[after].ID }
	switch {
	case was.Object != t.Object:
		return reasonInterrupted
	case slices.ContainsFunc(now.Columns, differs) || !slices.EqualFunc(known.Key, now.Key, sameColumn):
		return triggers.ReasonAltered
	case was.Record != t.record:
		return reasonInterrupted
	case was.Partitions != t.partitions:
		return reasonSwitched
	default:
		return ""
	}
}

// defineAfresh defines tables of which nothing is known.
func (v *survey) defineAfresh() (tables []*change.Table) {
	for _, definition := range v.define(change.Catalog{}) {
		tables = append(tables, definition.Table)
	}
	return tables
}
