package mysql

import (
	"context"
	"regexp"
	"slices"
	"strings"
)

// joinedTable finds the table in a statement of UpdateJoined or DeleteJoined.
var joinedTable = regexp.MustCompile("^(?:UPDATE|DELETE t FROM) \\w+ AS s STRAIGHT_JOIN ((?:`[^`]*`|\\.)+) AS t")

// fewRows may each cost a scan, which spares the question for the indexes.
const fewRows = 3

// forceIndexes keeps a join from reading its table once for each staged row. The
// planner does that while its statistics still say that the table is empty, as after a load.
func (s *targetSession) forceIndexes(ctx context.Context, sql string, rows int) (string, error) {
	found := joinedTable.FindStringSubmatch(sql)
	if found == nil || rows <= fewRows {
		return sql, nil
	}
	parts, err := s.Query(ctx, "SHOW INDEX FROM "+found[1])
	var names []string
	for _, part := range parts {
		// MySQL ends the row with Visible and Expression, and MariaDB with Ignored.
		const visibility = 13
		if len(part) <= visibility || (part[visibility] == "NO") == s.conn.mariaDB {
			names = append(names, Quote(part[2]))
		}
	}
	if len(names) == 0 {
		return sql, err
	}
	return found[0] + " FORCE INDEX (" + strings.Join(slices.Compact(names), ", ") + ")" + sql[len(found[0]):], nil
}
