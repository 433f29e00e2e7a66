package clickhouse

import (
	"context"
	"fmt"
	"strings"
)

// existing has no columns if there is no such table.
type existing struct {
	Name, UUID, Comment string
	MayHoldRows         bool
	// ShedsRows says that its users have given it a TTL, or let merges remove the deleted rows.
	ShedsRows bool
	// Columns are pairs of name and type, less those that users have it compute.
	Columns [][2]string
}

func (c *client) describe(ctx context.Context, names ...string) (map[string]existing, error) {
	literals := []string{"''"}
	for _, name := range names {
		literals = append(literals, literal(name))
	}
	rows, err := query[existing](ctx, c, fmt.Sprintf(`SELECT name, uuid, comment, toBool(ifNull(total_rows, 1) > 0) AS MayHoldRows,
			toBool(match(engine_full, ' TTL |_with_cleanup = (1|true)')) AS ShedsRows, columns
		FROM (SELECT name, uuid, comment, total_rows, engine_full FROM system.tables WHERE database = currentDatabase() AND name IN (%[1]s)) AS found
		LEFT JOIN (SELECT table, groupArray([name, type]) AS columns FROM system.columns
			WHERE database = currentDatabase() AND table IN (%[1]s) AND default_kind NOT IN ('MATERIALIZED', 'ALIAS') GROUP BY table) AS listed
		ON name = table`, strings.Join(literals, ", ")))
	if err != nil {
		return nil, fmt.Errorf("describe tables: %w", err)
	}
	found := make(map[string]existing, len(rows))
	for _, row := range rows {
		found[row.Name] = row
	}
	return found, nil
}

// mayExist spares a first load its questions. If a table has come since it asked, the statement that takes its name fails.
func (s *sink) mayExist(ctx context.Context, name string) (bool, error) {
	if s.names == nil {
		rows, err := query[existing](ctx, s.client, "SELECT name FROM system.tables WHERE database = currentDatabase()")
		if err != nil {
			return false, fmt.Errorf("list the tables: %w", err)
		}
		s.names = make(map[string]bool, len(rows))
		for _, row := range rows {
			s.names[row.Name] = true
		}
	}
	return s.names[name], nil
}
