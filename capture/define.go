package capture

import (
	"bytes"
	"encoding/json"
	"time"

	"tailrace/change"
)

// Definition is a table as the source has it now.
type Definition struct {
	// Table has the id that the catalog gives it, or one above Catalog.LastID if it is new.
	Table *change.Table
	// Stale, if set, says why the rows that subscribers hold may no longer be right.
	Stale string
	// PartOf is the table of the catalog that a new one was a partition of. Its rules go on guarding those rows.
	PartOf *change.Table
	// Origin, if set, makes the table's Origin once it is known which columns are withheld.
	// A source whose memory of a table has values, such as defaults, leaves theirs out.
	Origin func(*change.Table) (json.RawMessage, error)
}

// Define commits, between two transactions, whatever makes the catalog hold
// exactly these tables, and reports whether anything did. The source's stream is
// then at position.
func (f *Feed) Define(definitions []Definition, position change.Position) (changed bool, err error) {
	records, err := f.catalogRecords(definitions)
	if err != nil || len(records) == 0 {
		return false, err
	}
	for i := range records {
		if err := f.log.Append(&records[i]); err != nil {
			return false, err
		}
	}
	clear(f.withholder.positions)
	return true, f.Commit(position, time.Now())
}

// Differs reports whether [Feed.Define] would commit anything.
func (f *Feed) Differs(definitions []Definition) (bool, error) {
	records, err := f.catalogRecords(definitions)
	return len(records) > 0, err
}

func (f *Feed) catalogRecords(definitions []Definition) ([]change.Record, error) {
	catalog := f.Catalog()
	var records []change.Record
	var dropped []*change.Table
	present := make(map[change.TableID]bool, len(definitions))
	for _, definition := range definitions {
		present[definition.Table.ID] = true
	}
	for _, table := range catalog.Sorted() {
		if !present[table.ID] {
			records = append(records, change.Record{Kind: change.Drop, Table: table.ID})
			dropped = append(dropped, table)
		}
	}
	for _, definition := range definitions {
		known := catalog.Tables[definition.Table.ID]
		evidence := change.Continuous
		if definition.Stale != "" {
			evidence = change.Guessed
		}
		table := definition.Table.After(known, evidence).After(definition.PartOf, change.Guessed)
		for _, gone := range dropped {
			if known == nil && gone.Resembles(table) {
				table = table.After(gone, change.Guessed)
			}
		}
		if known == nil || definition.Stale != "" {
			table = afterOriginals(table, catalog, definitions)
		}
		table = f.withholder.mark(table)
		if definition.Origin != nil {
			var err error
			if table.Origin, err = definition.Origin(table); err != nil {
				return nil, err
			}
		}
		if known != nil && definition.Stale == "" && releases(known, table) {
			definition.Stale = "a column is no longer excluded at the source"
		}
		record, err := change.SchemaRecord(table)
		if err != nil {
			return nil, err
		}
		var before change.Record
		if known != nil {
			if before, err = change.SchemaRecord(known); err != nil {
				return nil, err
			}
		}
		// Stale comes first, so that no target alters a table that it will load anyway.
		if known != nil && definition.Stale != "" {
			records = append(records, change.Record{Kind: change.Stale, Table: record.Table, New: []byte(definition.Stale)})
		}
		if !bytes.Equal(before.New, record.New) {
			records = append(records, record)
		}
	}
	return records, nil
}

// afterOriginals has a table's rules guard the working copy that an online schema change makes of it.
func afterOriginals(table *change.Table, catalog change.Catalog, definitions []Definition) *change.Table {
	stems := change.StemsOf(table.Name)
	if stems.Names == nil {
		return table
	}
	candidates := catalog.Sorted()
	for _, definition := range definitions {
		if known := catalog.Tables[definition.Table.ID]; known == nil || known.Name != definition.Table.Name {
			candidates = append(candidates, definition.Table.After(known, change.Guessed))
		}
	}
	for _, original := range candidates {
		if original.ID != table.ID && original.Schema == table.Schema && stems.Fit(original.Name) {
			table = table.After(original, change.Guessed)
		}
	}
	return table
}

// Sighting is a table in the source's own catalog.
type Sighting struct {
	Schema, Name string
	// Object is what stays the same when the engine renames a table, if it has such a thing.
	Object string
}

// AssignIDs gives each sighted table its id. A name keeps its id even if another
// table now bears it, so that a swap refills the target table that users' views
// read. Otherwise a renamed table keeps its id, and the rest get new ones.
func AssignIDs(catalog change.Catalog, sighted []Sighting, objectOf func(*change.Table) string) []change.TableID {
	byName := make(map[Sighting]*change.Table, len(catalog.Tables))
	for _, table := range catalog.Tables {
		byName[Sighting{Schema: table.Schema, Name: table.Name}] = table
	}
	ids := make([]change.TableID, len(sighted))
	for i, s := range sighted {
		name := Sighting{Schema: s.Schema, Name: s.Name}
		if table := byName[name]; table != nil {
			ids[i] = table.ID
			delete(byName, name)
		}
	}
	byObject := make(map[string]change.TableID, len(byName))
	for _, table := range byName {
		byObject[objectOf(table)] = table.ID
	}
	last := catalog.LastID
	for i, s := range sighted {
		if ids[i] == 0 && s.Object != "" {
			ids[i] = byObject[s.Object]
		}
		if ids[i] == 0 {
			last++
			ids[i] = last
		}
	}
	return ids
}
