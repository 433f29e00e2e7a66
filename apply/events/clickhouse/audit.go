package clickhouse

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"tailrace/change"
	"tailrace/internal/fault"
)

const (
	// tablesPerQuery keeps a query well under the server's max_query_size.
	tablesPerQuery = 100
	// trustedFor is too short for a server to be restored and started again.
	trustedFor = 5 * time.Second
)

// receipt is covered by the version of the progress that holds it.
type receipt struct {
	Versions map[change.TableID]*versions `json:"versions"`
}

// versions are those that a table's rows should have.
type versions struct {
	// Floor is the offset at which the table was last emptied, and Newest that of the last row since, or 0.
	Floor  change.Offset `json:"floor"`
	Newest change.Offset `json:"newest"`
	// Altered is the offset of the last change of columns since the load, or 0.
	Altered change.Offset `json:"altered,omitempty"`
	// Flaw stays until the table's next load.
	Flaw string `json:"flaw,omitempty"`
}

func (s *sink) Receipt() (json.RawMessage, error) { return json.Marshal(s.receipt) }

func (s *sink) Audit(ctx context.Context, sources []*change.Table) (map[change.TableID]string, error) {
	flaws := make(map[change.TableID]string)
	s.names = nil
	for chunk := range slices.Chunk(sources, tablesPerQuery) {
		var tables []*table
		var names []string
		for _, source := range chunk {
			t, err := s.tableOf(source)
			if err != nil {
				flaws[source.ID] = err.Error()
				continue
			}
			tables, names = append(tables, t), append(names, t.name)
		}
		found, err := s.describe(ctx, names...)
		if err != nil {
			return flaws, err
		}
		for _, t := range tables {
			t.recognize(found[t.name], s.mark())
		}
		if err := s.checkVersions(ctx, tables); err != nil {
			return flaws, err
		}
		for _, t := range tables {
			if t.Flaw != "" {
				flaws[t.source.ID] = t.Flaw
			}
		}
	}
	return flaws, nil
}

// tableOf returns a live table, which at first is as the last session left it.
func (s *sink) tableOf(source *change.Table) (*table, error) {
	if t := s.tables[source.ID]; t != nil {
		return t, nil
	} else if s.Versions[source.ID] == nil {
		s.Versions[source.ID] = new(versions)
	}
	t, err := newTable(source, s.Name(source), s.Versions[source.ID])
	if err == nil {
		s.tables[source.ID] = t
	}
	return t, err
}

func (t *table) recognize(found existing, mark string) {
	wanted := t.declarations()
	switch {
	case found.Comment != t.comment(mark) || len(found.Columns) != len(wanted) ||
		slices.ContainsFunc(wanted, func(d declaration) bool { return !slices.Contains(found.Columns, [2]string{d.name, d.declared}) }):
		t.Flaw = "the table is missing at the target, or has other columns"
	case t.uuid != "" && t.uuid != found.UUID:
		t.Flaw = "another table took its name at the target, as after a restore"
	}
	t.uuid = found.UUID
}

// checkUnseen precedes inserts, which would hide that rows are missing.
func (s *sink) checkUnseen(ctx context.Context, tables []*table) error {
	unseen := slices.DeleteFunc(slices.Clone(tables), func(t *table) bool { return time.Since(t.seenAt) < fault.Patience(trustedFor) })
	for chunk := range slices.Chunk(unseen, tablesPerQuery) {
		if err := s.checkVersions(ctx, chunk); err != nil {
			return err
		}
	}
	return nil
}

// checkVersions reads no rows, since ClickHouse keeps the range of a partition key's columns for each part.
func (s *sink) checkVersions(ctx context.Context, tables []*table) error {
	var queries []string
	for i, t := range tables {
		if t.Flaw == "" {
			queries = append(queries, fmt.Sprintf("SELECT %d AS At, min(_version) AS Lowest, max(_version) AS Highest FROM %s", i, quote(t.name)))
		}
	}
	if len(queries) == 0 {
		return nil
	}
	ranges, err := query[struct {
		At              int
		Lowest, Highest change.Offset
	}](ctx, s.client, "SELECT * FROM ("+strings.Join(queries, " UNION ALL ")+")")
	if err != nil {
		return fmt.Errorf("read the versions of tables: %w", err)
	}
	for _, found := range ranges {
		t := tables[found.At]
		if t.seenAt = time.Now(); found.Highest > 0 && found.Lowest < t.Floor {
			t.Flaw = "the table has rows from before it was emptied, as after a restore or from a stale daemon"
		} else if found.Highest >= t.Newest {
			continue
		} else if described, err := s.describe(ctx, t.name); err != nil {
			return err
		} else if described[t.name].ShedsRows {
			t.Newest = found.Highest
		} else {
			t.Flaw = "the table lacks rows that it had taken, as after a restore"
		}
	}
	return nil
}
