package mysql

import (
	"context"
	"regexp"
	"strings"
)

// joinedTable finds the table in a statement of UpdateJoined or DeleteJoined.
var joinedTable = regexp.MustCompile("^(?:UPDATE|DELETE t FROM) \\w+ AS s STRAIGHT_JOIN ((?:`[^`]*`|\\.)+) AS t")

// fewRows may each cost a scan, which spares the question for the indexes.
const fewRows = 3

// joining is the step for a statement on so many staged rows.
func joining(sql string, rows int) step {
	if found := joinedTable.FindStringSubmatch(sql); found != nil && rows > fewRows {
		return step{sql: sql, joined: found[1]}
	}
	return step{sql: sql}
}

// forceIndexes keeps each join from reading its table once for each staged row. The
// planner does that while its statistics still say that the table is empty, as after a load.
func (c *targetConn) forceIndexes(ctx context.Context, steps []step) error {
	var questions []step
	indexes := map[string][]string{}
	for _, s := range steps {
		if _, asked := indexes[s.joined]; asked || s.joined == "" {
			continue
		}
		indexes[s.joined] = nil
		questions = append(questions, step{sql: "SHOW INDEX FROM " + s.joined, blame: s.blame, result: func(parts [][]string) error {
			for _, index := range c.parseIndexes(parts) {
				if index.usable {
					indexes[s.joined] = append(indexes[s.joined], Quote(index.name))
				}
			}
			return nil
		}})
	}
	if err := c.play(ctx, questions...); err != nil {
		return err
	}
	for i, s := range steps {
		if names := indexes[s.joined]; len(names) > 0 {
			head := joinedTable.FindString(s.sql)
			steps[i].sql = head + " FORCE INDEX (" + strings.Join(names, ", ") + ")" + s.sql[len(head):]
		}
	}
	return nil
}
