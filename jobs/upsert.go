package jobs

import (
	"bytes"
	"context"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/collate"
	"golang.org/x/text/language"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/jobs/formula"
)

// upserter writes the last row of each key in a batch.
type upserter struct {
	*target
	// staged has the table's columns under the names that statements use.
	staged *dialect.Table
	// flagged rows end with a cell that says whether to delete them.
	flagged bool
}

func (u *upserter) write(ctx context.Context, s session, batch change.Rows) error {
	for _, round := range u.rounds(u.lastOfEachKey(batch)) {
		if err := u.writeDistinct(ctx, s, round); err != nil {
			return err
		}
	}
	return nil
}

func (u *upserter) lastOfEachKey(batch change.Rows) []change.Row {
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
	kept := rows[:0]
	for i, row := range rows {
		if last[keys[i]] == i {
			kept = append(kept, row)
		}
	}
	return kept
}

// rounds keeps apart, in their order, the rows whose keys a collation may take for equal: those
// that differ only in case, accents, trailing spaces or, as MySQL's older ones have it, emoji.
func (u *upserter) rounds(rows []change.Row) (rounds [][]change.Row) {
	if !slices.ContainsFunc(u.table.Key, u.mayCollate) {
		return [][]change.Row{rows}
	}
	var cells []change.Cell
	var key []byte
	var buffer collate.Buffer
	loose, seen := collate.New(language.Und, collate.Loose), make(map[string]int, len(rows))
	for _, row := range rows {
		cells, key = row.Cells(cells), key[:0]
		for _, at := range u.table.Key {
			if !u.mayCollate(at) || !cells[at].HasValue() {
				key = formula.AppendKey(key, u.table.Columns[at].Type.Kind, cells[at])
				continue
			}
			buffer.Reset()
			key = change.AppendCell(key, loose.Key(&buffer, bytes.Map(basicPlane, bytes.TrimRight(cells[at].Value(), " "))))
		}
		round := seen[string(key)]
		if seen[string(key)]++; round == len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[round] = append(rounds[round], row)
	}
	return rounds
}

func basicPlane(r rune) rune {
	if r > 0xFFFF {
		return utf8.RuneError
	}
	return r
}

func (u *upserter) writeDistinct(ctx context.Context, s session, rows []change.Row) error {
	var kept, doomed change.Rows
	var cells []change.Cell
	for _, row := range rows {
		if cells = row.Cells(cells); u.flagged && row[len(row)-1] != 0 {
			doomed = change.AppendPicked(doomed, cells, u.table.Key)
			continue
		}
		kept = change.BeginRow(kept, len(u.table.Columns))
		for _, cell := range cells[:len(u.table.Columns)] {
			kept = append(kept, cell...)
		}
	}
	exec := s.ExecStaged
	if seeker, seeks := s.JobSession.(dialect.IndexSeeker); seeks && (u.byPrimaryKey || !u.exists) {
		exec = seeker.ExecSeeking
	}
	over := func(columns []dialect.Column, rows change.Rows) relation {
		if len(rows) == 0 {
			return nil
		}
		return func(statement func(string) string) (int64, error) { return exec(ctx, columns, rows, statement) }
	}
	return u.apply(s, over(u.staged.Columns, kept), over(u.staged.Pick(u.table.Key), doomed))
}

// relation runs a statement over some rows, as [dialect.Bulk.ExecStaged] does. Nil has none.
type relation func(statement func(string) string) (int64, error)

func (u *upserter) apply(s session, kept, doomed relation) (err error) {
	name := u.table.Name.SQL(s)
	on := dialect.Join(u.table.Key, " AND ", func(_, at int) string {
		return "t." + s.Quote(u.table.Columns[at].Name) + " = s." + u.staged.Columns[at].Name
	})
	var set []dialect.Assignment
	for at, column := range u.table.Columns {
		if !slices.Contains(u.table.Key, at) {
			set = append(set, dialect.Assignment{Column: s.Quote(column.Name), Value: "s." + u.staged.Columns[at].Name})
		}
	}
	var counts Counts
	if doomed != nil {
		counts.Deleted, err = doomed(func(relation string) string { return s.DeleteJoined(name, relation, on) })
	}
	if kept != nil && set != nil && err == nil {
		counts.Updated, err = kept(func(relation string) string { return s.UpdateJoined(name, relation, on, set) })
	}
	if kept != nil && err == nil {
		counts.Inserted, err = kept(func(relation string) string {
			return u.insertInto() + "SELECT s.* FROM " + relation + " WHERE NOT EXISTS (SELECT 1 FROM " + name + " AS t WHERE " + on + ")"
		})
	}
	u.count(counts)
	return err
}

// gatherer spares each batch a pass over the table.
func (u *upserter) gatherer() *gatherer {
	g := &gatherer{target: u.target, columns: u.staged.Columns, all: u.applyGathered}
	if u.flagged {
		g.columns = append(slices.Clip(g.columns), dialect.Column{Name: "doomed", Type: change.Type{Kind: change.Bool}, SQL: "BOOLEAN"})
	}
	if !slices.ContainsFunc(u.table.Key, u.mayCollate) {
		g.only = u.write
	}
	return g
}

// mayCollate says that only the database knows which of a column's values are equal.
func (u *upserter) mayCollate(at int) bool {
	return u.exists && u.table.Columns[at].Type.Kind == change.Text
}

// applyGathered keeps the last row of each key, and applies those. The join with no rows lends the key the table's collation.
func (u *upserter) applyGathered(ctx context.Context, s session, table string) error {
	latest := "SELECT max(s.number) FROM " + table + " AS s LEFT JOIN " + u.table.Name.SQL(s) + " AS t ON false GROUP BY " +
		dialect.Join(u.table.Key, ", ", func(_, at int) string {
			if u.mayCollate(at) {
				return "coalesce(t." + s.Quote(u.table.Columns[at].Name) + ", s." + u.staged.Columns[at].Name + ")"
			}
			return "s." + u.staged.Columns[at].Name
		})
	if _, err := s.Exec(ctx, "DELETE FROM "+table+" AS t WHERE NOT EXISTS (SELECT 1 FROM ("+latest+") AS l (number) WHERE l.number = t.number)"); err != nil {
		return err
	}
	over := func(condition string) relation {
		return func(statement func(string) string) (int64, error) {
			return s.Exec(ctx, statement("(SELECT "+dialect.Names(s, u.staged.Columns)+" FROM "+table+condition+") AS s"))
		}
	}
	if u.flagged {
		return u.apply(s, over(" WHERE NOT doomed"), over(" WHERE doomed"))
	}
	return u.apply(s, over(""), nil)
}
