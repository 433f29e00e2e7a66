package jobs

import (
	"context"
	"slices"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/jobs/formula"
)

// upserter writes the last row of each key in a batch.
type upserter struct {
	*target
	// flagged rows end with a cell that says whether to delete them.
	flagged bool
}

func (u *upserter) write(ctx context.Context, s session, batch change.Rows) error {
	var kept, doomed change.Rows
	var cells []change.Cell
	var key []byte
	rows := slices.Collect(batch.All())
	last, keys := make(map[string]int, len(rows)), make([]string, len(rows))
	for i, row := range rows {
		cells, key = row.Cells(cells), key[:0]
		for _, at := range u.table.Key {
			key = formula.AppendKey(key, u.table.Columns[at].Type.Kind, cells[at])
		}
		keys[i] = string(key)
		last[keys[i]] = i
	}
	for i, row := range rows {
		switch cells = row.Cells(cells); {
		case last[keys[i]] != i:
		case u.flagged && row[len(row)-1] != 0:
			doomed = change.AppendPicked(doomed, cells, u.table.Key)
		default:
			kept = change.BeginRow(kept, len(u.table.Columns))
			for _, cell := range cells[:len(u.table.Columns)] {
				kept = append(kept, cell...)
			}
		}
	}
	return u.apply(ctx, s, kept, doomed)
}

func (u *upserter) apply(ctx context.Context, s session, kept, doomed change.Rows) (err error) {
	name, key, staged := u.table.Name.SQL(s), u.table.Pick(u.table.Key), &dialect.Table{Columns: dialect.StageColumns(u.table.Columns)}
	stagedKey := staged.Pick(u.table.Key)
	on := dialect.Join(key, " AND ", func(i int, c dialect.Column) string { return "t." + s.Quote(c.Name) + " = s." + stagedKey[i].Name })
	var set []dialect.Assignment
	for at, column := range u.table.Columns {
		if !slices.Contains(u.table.Key, at) {
			set = append(set, dialect.Assignment{Column: s.Quote(column.Name), Value: "s." + staged.Columns[at].Name})
		}
	}
	exec := s.ExecStaged
	if seeker, seeks := s.JobSession.(dialect.IndexSeeker); seeks && (u.byPrimaryKey || !u.exists) {
		exec = seeker.ExecSeeking
	}
	var counts Counts
	if len(doomed) > 0 {
		counts.Deleted, err = exec(ctx, stagedKey, doomed, func(relation string) string { return s.DeleteJoined(name, relation, on) })
	}
	if len(kept) > 0 && set != nil && err == nil {
		counts.Updated, err = exec(ctx, staged.Columns, kept, func(relation string) string { return s.UpdateJoined(name, relation, on, set) })
	}
	if len(kept) > 0 && err == nil {
		counts.Inserted, err = exec(ctx, staged.Columns, kept, func(relation string) string {
			return u.insertInto() + "SELECT s.* FROM " + relation + " WHERE NOT EXISTS (SELECT 1 FROM " + name + " AS t WHERE " + on + ")"
		})
	}
	u.count(counts)
	return err
}
