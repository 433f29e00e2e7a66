package mysql

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/dialect/mysql/schema"
	"tailrace/internal/fault"
)

const originVersion = 1

// origin is [change.Table.Origin]: the definitions by which events are read after a restart.
type origin struct {
	Version int           `json:"version"`
	Table   *schema.Table `json:"table"`
	// Ancestors cascade into the table, but are not captured.
	Ancestors []*schema.Table `json:"ancestors,omitempty"`
}

// recall takes the definitions from the log.
func (s *stream) recall() error {
	s.schema, s.published = schema.Schema{}, map[change.TableID]*schema.Table{}
	for id, table := range s.feed.Catalog().Tables {
		var stored origin
		if json.Unmarshal(table.Origin, &stored) != nil || stored.Version != originVersion || stored.Table == nil {
			return errForeignLog
		}
		s.published[id] = stored.Table.Clone()
		for _, known := range append(stored.Ancestors, stored.Table) {
			s.schema[known.Name] = known
		}
	}
	return nil
}

var errForeignLog = fault.Setting("the log was not written by this version's binlog capture: use another state directory")

func (s *stream) wants(name schema.Name) bool {
	return name.Database == s.control.Server.Database && !change.IsOwn(name.Table) && s.source.options.Wants("", name.Table)
}

// define makes the log's catalog match the schema.
func (s *stream) define(stale map[change.TableID]string) error {
	captured := s.assignIDs()
	definitions := make([]capture.Definition, len(captured))
	clear(s.published)
	for i, table := range captured {
		definitions[i] = capture.Definition{
			Table: s.definition(table), Stale: cmp.Or(table.Lost, table.Rewritten, stale[table.ID]),
			Origin: func(marked *change.Table) (json.RawMessage, error) { return s.originOf(table, marked) },
		}
		table.Rewritten = ""
		s.published[table.ID] = table.Clone()
	}
	clear(s.bindings)
	_, err := s.feed.Define(definitions, s.position())
	return err
}

// assignIDs returns the captured tables. One that has taken the name of another takes its id too.
func (s *stream) assignIDs() (captured []*schema.Table) {
	objectOf := func(id change.TableID) string { return strconv.Itoa(int(id)) }
	catalog := s.feed.Catalog()
	names := make(map[string]bool, len(catalog.Tables))
	for _, table := range catalog.Tables {
		names[table.Name] = true
	}
	var sighted []capture.Sighting
	for _, table := range s.schema.Sorted() {
		if !s.wants(table.Name) || table.Columns == nil && !names[table.Name.Table] {
			table.ID = 0
			continue
		}
		captured, sighted = append(captured, table), append(sighted, capture.Sighting{Name: table.Name.Table, Object: objectOf(table.ID)})
	}
	for i, id := range capture.AssignIDs(catalog, sighted, func(t *change.Table) string { return objectOf(t.ID) }) {
		table := captured[i]
		if earlier := s.published[id]; earlier != nil && table.ID != id {
			if table.Columns == nil {
				table.Columns, table.Indexes, table.Engine = slices.Clone(earlier.Columns), slices.Clone(earlier.Indexes), earlier.Engine
			}
			table.Succeed(earlier)
			table.Rewritten = "another table took its name"
		}
		table.ID = id
	}
	return captured
}

func (s *stream) definition(table *schema.Table) *change.Table {
	definition := table.Canonical()
	if definition.Unstreamed = unstreamed(table); s.followsCascades() {
		definition.References = s.schema.References(table)
	}
	return definition
}

func (s *stream) originOf(table *schema.Table, marked *change.Table) (json.RawMessage, error) {
	stored := origin{Version: originVersion, Table: without(table, func(at int) bool { return marked.Columns[at].Withheld })}
	for _, name := range s.schema.Ancestors(table) {
		if ancestor := s.schema[name]; ancestor != nil && ancestor.ID == 0 {
			stored.Ancestors = append(stored.Ancestors, without(ancestor, func(int) bool { return true }))
		}
	}
	return json.Marshal(stored)
}

// without forgets the values that some columns' definitions hold. After a restart, an
// insert that needs such a default makes its table stale until an audit has read it again.
func without(table *schema.Table, hides func(position int) bool) *schema.Table {
	table = table.Clone()
	for at := range table.Columns {
		if column := &table.Columns[at]; hides(at) {
			column.Default, column.Fill, column.Inputs = nil, nil, nil
		}
	}
	return table
}

func unstreamed(table *schema.Table) string {
	if table.Transactional() {
		return ""
	}
	return "its engine, " + table.Engine + ", has no snapshots, so it is loaded again after each change: convert it with ALTER TABLE … ENGINE=InnoDB"
}
